"""Takes the pictures of the page that the docs show, from a made-up market town.

    python -m scripts.screenshots [FOLDER]

It needs Chromium, and the font Inter to look the same.
"""

import math
import random
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import chronograph as cg
from tests.ui.browsing import answered, chromium, served

graph = cg.Graph("market", partitions=1)

SUPPLIERS = {
    "bakery": ["mill", "dairy"],
    "cafe": ["roastery", "dairy"],
    "grocer": ["orchard", "dairy", "mill"],
    "books": ["press"],
    "florist": ["nursery"],
}
NAMES = """
    ada amir anya ben bo cara chen dev dina eli emma eva finn gia hana hugo ida ivan jo jude kai kira lars lea leo lina
    mae max mia nia nils noor olga omar otto pia raj rosa sam sara sol tess theo uma vera wen yara zoe
""".split()  # noqa: SIM905
VIEW = (
    "open=shop/bakery&open=shop/cafe&open=shop/grocer&open=shop/books&open=shop/florist&vertex=shop/bakery"
    "&clock=event&at=2024-09-14T11:30:00Z&size=/turnover&field=/stock"
)


class Customer(cg.State):
    turnover: int = 0


class Shop(cg.State):
    stock: int = 120
    turnover: int = 0


class Buy(cg.Message):
    shop: str
    items: int


class Sell(cg.Message):
    items: int


class Order(cg.Message):
    items: int


class Deliver(cg.Message):
    items: int


@graph.behavior
def customer(v: cg.Vertex[Customer], msg: Buy) -> None:
    v.state.turnover += 4 * msg.items
    v.link(msg.shop, "buys at")
    v.send(msg.shop, Sell(msg.items))


@graph.behavior
def shop(v: cg.Vertex[Shop], msg: Sell | Deliver) -> None:
    match msg:
        case Sell(items):
            v.state.stock -= items
            v.state.turnover += 4 * items
            if v.state.stock < 20 <= v.state.stock + items:
                supplier = f"supplier/{v.random.choice(SUPPLIERS[v.key])}"
                v.link(supplier, "orders from")
                v.send(supplier, Order(v.random.randrange(150, 420, 10)))
        case Deliver(items):
            v.state.stock += items


@graph.behavior
def supplier(v: cg.Vertex[Customer], msg: Order) -> None:
    v.state.turnover += 3 * msg.items
    v.reply(Deliver(msg.items))


def trade(g) -> None:
    """A year in which the town grows, and is busiest in summer and before the new year."""
    rng = random.Random(4)
    habits = {name: rng.sample(list(SUPPLIERS), rng.choice([1, 1, 1, 2]), counts=[3, 3, 3, 2, 2]) for name in NAMES}
    people = rng.sample(NAMES, len(NAMES))
    for day in range(366):
        busy = 5 + day / 45 + 7 * math.exp(-(((day - 190) / 40) ** 2)) + 12 * math.exp(-(((day - 350) / 12) ** 2))
        for minute in sorted(rng.sample(range(480, 1080), round(busy * rng.uniform(0.8, 1.2)))):
            name, time = (
                rng.choice(people[: 8 + day // 5]),
                datetime(2024, 1, 1, tzinfo=UTC) + timedelta(day, 60 * minute),
            )
            g.send(f"customer/{name}", Buy(f"shop/{rng.choice(habits[name])}", rng.randint(1, 5)), time=time)
        g.settle()


def main() -> None:
    folder = Path(sys.argv[1] if sys.argv[1:] else "docs")
    with tempfile.TemporaryDirectory() as scratch:
        url = f"{scratch}/market.chronograph"
        with graph.connect(url) as g:
            trade(g)
        with served(graph.name, url) as address, chromium(shutil.which("chromium")) as browser:
            for scheme in "light", "dark":
                size = {"width": 1320, "height": 820}
                page = browser.new_page(viewport=size, device_scale_factor=2, color_scheme=scheme)
                page.goto(f"{address}#{VIEW}")
                answered(page)
                page.screenshot(path=folder / f"ui-{scheme}.png")


if __name__ == "__main__":
    main()
