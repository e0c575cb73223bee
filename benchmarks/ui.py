"""The page of `chronograph ui`, in Chromium: the time to open it, and to answer a move of the slider.

    python -m benchmarks.ui [--events 1000000] [--kafka]

Each payment is two steps and a link. One payment in five is made by a hub, to another account each time.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

import chronograph as cg
from benchmarks.figures import spread
from chronograph.broker import LocalKafka
from tests.support.workers import Workers
from tests.ui.browsing import answered, chromium

graph = cg.Graph("payments")

_START = datetime(2024, 1, 1, tzinfo=UTC)
_HUB_EVERY = 5
_OPENINGS = 3
_MOVES = 20

_MOVE = """async (value) => {
    const began = performance.now();
    const slider = document.getElementById("slider");
    slider.value = value;
    slider.dispatchEvent(new Event("input"));
    await new Promise((resolve) => {
        const look = () => document.body.ariaBusy === "false" && (watcher.disconnect(), resolve());
        const watcher = new MutationObserver(look);
        watcher.observe(document.body, { attributes: true });
    });
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - began;
}"""
"""The milliseconds from a move until the drawing and the panel are answered, and the next frame is painted."""


class Account(cg.State):
    balance: int = 0
    payments: int = 0


class Pay(cg.Message):
    to: str
    amount: int


class Receive(cg.Message):
    amount: int


@graph.behavior
def account(v: cg.Vertex[Account], msg: Pay | Receive) -> None:
    v.state.payments += 1
    match msg:
        case Pay(to, amount):
            v.state.balance -= amount
            v.link(to, "paid", {"amount": amount})
            v.send(to, Receive(amount))
        case Receive(amount):
            v.state.balance += amount


def write_history(url: str, folder: Path, payments: int) -> None:
    rng, accounts = random.Random(1), payments // _HUB_EVERY
    with graph.connect(url, timeout=120) as g, Workers(folder) as workers:
        if not g.runs_here:
            workers.thread(graph, url)
        for first in track(range(0, payments, 10_000), "Writing the history", transient=True):
            for number in range(first, min(payments, first + 10_000)):
                payer, payee = "hub", number // _HUB_EVERY
                if number % _HUB_EVERY:
                    payer, payee = rng.randrange(accounts), int(accounts * rng.random() ** 2)
                pay = Pay(f"account/{payee}", rng.randrange(100))
                g.send(f"account/{payer}", pay, _START + timedelta(minutes=number))
            g.settle()


@contextmanager
def opened(browser, url: str, cache: Path, hub: int) -> Iterator[tuple[object, float]]:
    """Yields the page, and the seconds from starting the command until it shows the hub with its panel."""
    command = [sys.executable, "-m", "chronograph", "ui", graph.name, "--url", url, "--no-open", "--port", "0"]
    environment = os.environ | {"CHRONOGRAPH_CACHE": str(cache)}
    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as server:
            try:
                page.goto(server.stdout.readline().decode().strip() or sys.exit(server.stderr.read().decode()))
                page.wait_for_function("() => document.body.ariaBusy === 'false'", timeout=120_000)
                took = time.perf_counter() - began
                expect(page.text_content("#labels .root"), f"hub +{hub - 40:,}")
                yield page, took
            finally:
                server.terminate()


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise SystemExit(f"the page shows {found!r}, not {wanted!r}")


def moves(page, view: str) -> list[float]:
    """No moment is shown twice. Each answer is checked: an account has made as many payments as it has taken steps."""
    page.evaluate("(view) => { location.hash = view }", view)
    page.reload()
    answered(page)
    times = []
    for value in random.Random(view).sample(range(500, 1000), _MOVES):
        times.append(page.evaluate(_MOVE, value))
        version = page.text_content("#version").split()[-1].replace(",", "")
        expect(page.text_content("#state [value='/payments'] code"), version)
        expect(page.text_content("#problem"), "")
        page.wait_for_timeout(300)
    return times


def measure(browser, url: str, folder: Path, hub: int, table: Table) -> None:
    def add(title: str, times: list[float], target: int) -> None:
        table.add_row(title, spread(times), f"{target:,}", "yes" if statistics.median(times) <= target else "NO")

    for title in "Opening, with an empty cache", "Opening, with a warm cache":
        times = []
        for repeat in range(_OPENINGS):
            with opened(browser, url, folder / f"cache{repeat}", hub) as (_, took):
                times.append(took * 1000)
        add(title, times, 2000)
    with opened(browser, url, folder / "cache0", hub) as (page, _):
        for title, key in ("an account", "40"), (f"a hub with {hub:,} edges", "hub"):
            for clock, name in ("recorded", "recording time"), ("event", "event time"):
                add(
                    f"A move at {title}, by {name}",
                    moves(page, f"vertex=account/{key}&size=/balance&clock={clock}"),
                    300,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000, help="steps in the history; at least 100,000")
    parser.add_argument("--kafka", action="store_true", help="on a local broker, not in a file")
    arguments = parser.parse_args()
    hub = max(arguments.events, 100_000) // (2 * _HUB_EVERY)
    program = shutil.which("chromium") or sys.exit("this needs Chromium: apt-get install chromium")
    title, caption = f"{hub * 2 * _HUB_EVERY:,} events", "The median (lowest to highest)."
    table = Table("Measure", "ms", "Target", "Met", box=box.MARKDOWN, title=title, caption=caption)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(LocalKafka(folder / "kafka")).url if arguments.kafka else str(folder / "log")
        write_history(url, folder, hub * _HUB_EVERY)
        with Console(stderr=True).status("Measuring"), chromium(program) as browser:
            measure(browser, url, folder, hub, table)
    Console(width=140).print(table)


if __name__ == "__main__":
    main()
