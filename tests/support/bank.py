"""The graph that most tests run. As a module, it is the graph named by $GRAPH_NAME."""

import os

import chronograph as cg


class Account(cg.State):
    balance: int = 0


class Deposit(cg.Message):
    amount: int


class Transfer(cg.Message):
    to: str
    amount: int


class Withdraw(cg.Message):
    amount: int


class Later(cg.Message):
    amount: int
    seconds: float


def bank(name="bank", partitions=3, **options):
    graph = cg.Graph(name, partitions, **options)

    @graph.behavior
    def account(v: cg.Vertex[Account], msg: Deposit | Transfer | Withdraw | Later) -> None:
        match msg:
            case Deposit(amount):
                v.state.balance += amount
            case Transfer(to, amount):
                v.state.balance -= amount
                v.link(to, "paid")
                v.send(to, Deposit(amount))
            case Withdraw(amount):
                v.state.balance -= amount
                if v.state.balance < 0:
                    raise ValueError("insufficient funds")
            case Later(amount, seconds):
                v.timer("later", Deposit(amount), after=seconds)
        if v.sender is None:
            v.reply(v.state.balance)

    return graph


def balances(g):
    return dict(g.snapshot().sql("select key, balance from account").fetchall())


graph = bank(os.environ.get("GRAPH_NAME", "bank"), int(os.environ.get("GRAPH_PARTITIONS", "3")))
