"""The simulated graph, and what its commands must add up to in whatever order they run.

Money is passed along a route of accounts. Each message names the command it stems from, and is numbered for its pair.
Bulk commands link the same accounts meanwhile.
"""

from collections import Counter

import chronograph as cg
from tests.loading.bulks import bulk

ACCOUNTS = [f"account/{number}" for number in range(9)]
RECEIPTS = "receipts"

graph = cg.Graph("simulated")


class Account(cg.State):
    balance: int = 0
    diary: list[str] = []  # noqa: RUF012


class Pay(cg.Message):
    root: int
    amount: int
    route: list[str]
    """The accounts still to come. "fan" pays every account, "wait" goes on after a timer, "fail" raises."""
    number: int = 0
    timed: bool = False


@graph.behavior
def account(v: cg.Vertex[Account], msg: Pay) -> None:
    def pay(target, route):
        numbers = v.table("numbers", int)
        numbers[target] = numbers.get(target, 0) + 1
        v.state.balance -= msg.amount
        v.link(target, "paid", {"root": msg.root})
        v.send(target, Pay(msg.root, msg.amount, route, numbers[target], msg.timed))

    if v.sender is not None and msg.number:
        v.state.balance += msg.amount
    if v.key == "0":  # This state grows large, and is then logged as patches.
        v.state.diary = [*v.state.diary[-11:], f"{msg.root:0100}"]
    match msg.route:
        case []:
            v.unlink(v.sender or v.id, "paid")
            v.emit(RECEIPTS, msg.root)
        case ["fail", *_]:
            pay(ACCOUNTS[0], [])
            raise ValueError("as planned")
        case ["fan", *_]:
            for target in ACCOUNTS:
                pay(target, [])
        case ["wait", *rest]:
            v.timer(str(msg.root), Pay(msg.root, msg.amount, rest, timed=True), after=v.random.random())
        case [target, *rest]:
            pay(target, rest)


def draw_route(rng):
    if rng.random() < 0.08:
        return ["fail"]
    route = rng.choices(ACCOUNTS, k=rng.randrange(5))
    if rng.random() < 0.15:
        route.insert(rng.randint(0, len(route)), "wait")
    return [*route, "fan"] if rng.random() < 0.1 else route


def draw_links(rng, root, sources, first):
    """A bulk command, as rows `first` and on of its partition's load."""
    rows = [
        (rng.choice(sources), rng.randrange(9), f'{{"root":{root}}}', rng.choice(ACCOUNTS))
        for _ in range(rng.randint(1, 6))
    ]
    return bulk("link", rows, first=first, label="paid")


class Expectation:
    def __init__(self):
        self.balances = Counter()
        self.receipts = Counter()
        self.steps = 0
        self.failures = 0
        self.orders = []

    def order(self, root):
        """The clerk takes it, the teller takes it in and has its result, and the clerk hears of that."""
        self.orders.append(root)
        self.steps += 4

    def add(self, holder, msg):
        self.steps += 1
        for stop in msg.route:
            if stop == "fail":
                self.failures += 1
                return
            targets = {"wait": [holder], "fan": ACCOUNTS}.get(stop, [stop])
            for target in targets:
                self.balances[holder] -= msg.amount
                self.balances[target] += msg.amount
            holder = targets[0]
            self.steps += len(targets)
        self.receipts[msg.root] += len(ACCOUNTS) if msg.route[-1:] == ["fan"] else 1
