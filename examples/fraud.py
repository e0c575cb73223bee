"""Finds money that goes round in a circle within 24 hours, and alerts a webhook.

    python examples/fraud.py [PAYMENTS.csv]

reads rows of id, payer, payee, amount and time, or makes up a week of them. Alerts are posted to $FRAUD_WEBHOOK, and
printed if that is not set. For Kafka, start `chronograph worker examples/fraud.py --url URL`, and add that --url.

A cycle is 2 to 4 payments through different accounts, each later than the one before. An account keeps the payments
that left it and the trails that reached it, and joins each newcomer with the other sort. So every cycle is found once,
in whatever order its payments arrive.
"""

import argparse
import csv
import os
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import chronograph as cg

WINDOW = timedelta(hours=24)
PAYMENTS_MAX = 4
MEMORY = timedelta(days=7)
"""How long an account remembers a day, by the wall clock, after the last news of it."""

graph = cg.Graph("fraud")


class Account(cg.State):
    cycles: int = 0
    """Those that started and ended here."""


class Pay(cg.Message):
    id: str
    to: str
    amount: float


class Payment(cg.State):
    id: str
    payer: str
    payee: str
    amount: float
    time: datetime


class Trail(cg.Message):
    payments: list[Payment]


class Cycle(cg.Message):
    payments: list[Payment]


class Forget(cg.Message):
    day: str


@graph.behavior
def account(v: cg.Vertex[Account], msg: Pay | Trail | Forget) -> None:
    paid, trails = v.table("paid", list[Payment]), v.table("trails", list[list[Payment]])
    match msg:
        case Pay(id, to, amount):
            v.link(f"account/{to}", "paid", {"amount": amount})
            if to != v.key:
                payment = Payment(id, v.key, to, amount, v.time)
                paid.setdefault(remember(v, v.time), []).append(payment)
                v.send(f"account/{to}", Trail([payment]))
                for trail in trails.get(day(v.time - WINDOW), []) + trails.get(day(v.time), []):
                    extend(v, trail, payment)
        case Trail(trail) if trail[0].payer == v.key:
            v.state.cycles += 1
            v.send(f"alert/{v.key}", Cycle(trail))
        case Trail(trail):
            start = trail[0].time
            trails.setdefault(remember(v, start), []).append(trail)
            for payment in paid.get(day(start), []) + paid.get(day(start + WINDOW), []):
                extend(v, trail, payment)
        case Forget(old):
            paid.pop(old, None)
            trails.pop(old, None)


def extend(v: cg.Vertex[Account], trail: list[Payment], payment: Payment) -> None:
    in_time = trail[-1].time < payment.time <= trail[0].time + WINDOW
    goes_on = len(trail) + 1 < PAYMENTS_MAX and all(payment.payee != each.payee for each in trail)
    if in_time and (goes_on or payment.payee == trail[0].payer):
        v.send(f"account/{payment.payee}", Trail([*trail, payment]))


def day(time: datetime) -> str:
    return time.date().isoformat()


def remember(v: cg.Vertex[Account], time: datetime) -> str:
    v.timer(day(time), Forget(day(time)), after=MEMORY)
    return day(time)


async def show(io: cg.Call, cycle: Cycle) -> None:
    first, last = cycle.payments[0], cycle.payments[-1]
    route = " -> ".join([first.payer, *(payment.payee for payment in cycle.payments)])
    print(f"ALERT {route}: from {first.time:%Y-%m-%d %H:%M}, in {last.time - first.time}")


graph.io(cg.io.webhook(url) if (url := os.environ.get("FRAUD_WEBHOOK")) else show, kind="alert")


def made_up() -> Iterator[tuple[str, Pay, datetime]]:
    """Payments at random among 200 accounts, and one ring."""
    rng, monday = random.Random(1), datetime(2024, 1, 1, tzinfo=UTC)
    for number in range(1000):
        payer, payee = map(str, rng.sample(range(200), 2))
        yield payer, Pay(str(number), payee, rng.randint(5, 500)), monday + timedelta(minutes=10 * number)
    for hop, (payer, payee) in enumerate([("x", "y"), ("y", "z"), ("z", "x")]):
        yield payer, Pay(f"ring {hop}", payee, 9900), monday + timedelta(hours=30 + 5 * hop)


def read(path: str) -> Iterator[tuple[str, Pay, str]]:
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file, restval=""):
            yield row["payer"], Pay(row["id"], row["payee"], float(row["amount"])), row["time"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", nargs="?", help="CSV with the header id,payer,payee,amount,time")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    with graph.connect(arguments.url) as g:
        for payer, pay, time in read(arguments.path) if arguments.path else made_up():
            g.send(f"account/{payer}", pay, time=time, id=pay.id)
        g.settle()
        print(g.snapshot().sql("select count(*) as accounts, sum(cycles) as cycles from account"))


if __name__ == "__main__":
    try:
        main()
    except KeyError as error:
        raise SystemExit(f"error: the file has no column {error}") from None
    except (cg.ChronographError, OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
