"""A user's program that stores a bit of everything. It keeps to what the earliest release has."""

import asyncio
import threading
import time
from collections import Counter
from datetime import datetime

import chronograph as cg

ORDERS = "depot-orders"
STOCK = "from,to,at,crates\n" + "".join(f"{n % 7},{n % 5},2024-04-{n % 28 + 1:02}T00:00:00Z,{n}\n" for n in range(60))

held = threading.Event()
"""While it is set, calls stay pending and relayed messages stay in flight."""
recalled = []

first = cg.Graph("depot", partitions=2, epoch_every=None)
graph = cg.Graph("depot", partitions=2, epoch_every=None, params={"fee": 1}, change_feed=True, snapshot_every=3600)


def load(g, path, label):
    path.write_text(STOCK)
    return g.load(path, source="from", target="to", time="at", kind="bay", label=label)


class Account(cg.State):
    cents: int = 0
    seen: datetime | None = None
    tags: list[str] = []  # noqa: RUF012


class Deposit(cg.Message):
    cents: int


class Transfer(cg.Message):
    to: str
    cents: int


@first.behavior(kind="account")
def in_dollars(v, msg):
    v.state["dollars"] = msg


@graph.migration("account", 1)
def to_cents(state):
    return {"cents": 100 * state["dollars"]}


@graph.behavior
def account(v: cg.Vertex[Account], msg: Deposit | Transfer) -> None:
    match msg:
        case Deposit(cents):
            v.state.cents += cents
            v.state.seen = v.time
            v.state.tags.append(f"ü{v.random.randrange(1000)}")
            if v.sender is None:
                v.reply(v.state.cents)
        case Transfer(to, cents):
            if cents > v.state.cents:
                raise ValueError("too little")
            v.state.cents -= cents
            v.link(to, "paid", {"cents": cents})
            v.send(to, Deposit(cents))


@graph.behavior
def puppet(v, script):
    """Each line of the script is a verb and its arguments."""
    for verb, *args in script:
        match verb:
            case "set":
                v.state[args[0]] = args[1]
            case "add":
                v.state[args[0]] = v.state.get(args[0], 0) + 1
            case "store":
                v.table("shelf")[args[0]] = args[1]
            case "drop":
                del v.table("shelf")[args[0]]
            case "retire":
                v.become(retired)
            case _:
                getattr(v, verb)(*args)


@graph.behavior
def retired(v, msg):
    v.state["ignored"] = v.state.get("ignored", 0) + 1


@graph.behavior
def till(v, amount):
    v.state["sum"] = v.state.get("sum", 0) + amount - v.params["fee"]


@graph.behavior(kind="till", version=2)
def generous_till(v, amount):
    v.state["sum"] = v.state.get("sum", 0) + amount + v.params["fee"]


@graph.behavior
def relay(v, other):
    if held.is_set():
        time.sleep(0.1)
        v.send(other, v.id)
    else:
        v.send("puppet/goal", [["add", "arrived"]])


@graph.io(timeout=None)
async def courier(io, msg):
    while held.is_set():
        await asyncio.sleep(0.01)
    io.reply([["add", msg]])


@graph.source
async def backlog(io):
    for number in range(io.cursor or 0, 3):
        io.send("puppet/backlog", [["add", "taken"]])
        io.cursor = number + 1


@graph.ingress(ORDERS)
def orders(record):
    yield "puppet/orders", [["add", record.value]]


@graph.trigger("crate", field="weight", edges=True)
def weigh(v, old, new):
    for edge in v.edges:
        v.contribute(edge.target, "load", new)


@graph.accumulator("truck", "load", sync=True)
def carry(v, parts):
    v.state["load"] = sum(parts.values())


@graph.program
class Shop:
    baskets = cg.Partitioned(dict[int, int])
    sold = cg.Partial(Counter[int])

    def buy(self, customer, item):
        basket = self.baskets[customer]
        basket[item] = basket.get(item, 0) + 1
        self.sold[item] += 1

    def fetch(self, customer, item):
        mine = self.baskets[customer][item]
        parts = cg.everywhere(self._sales, item)
        return [mine, sum(parts), len(parts)]

    def _sales(self, item):
        return self.sold[item]


@graph.controller(every=0.05)
def keeper(g, metrics):
    if (known := g.recall()) is None:
        g.decide("open the depot", "it is new")
        g.remember("open")
    else:
        recalled.append(known)
