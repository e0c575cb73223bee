"""Accounts that take deposits and pay each other."""

import chronograph as cg

graph = cg.Graph("bank")


class Account(cg.State):
    balance: int = 0


class Deposit(cg.Message):
    amount: int


class Transfer(cg.Message):
    to: str
    amount: int


@graph.behavior
def account(v: cg.Vertex[Account], msg: Deposit | Transfer) -> None:
    match msg:
        case Deposit(amount):
            v.state.balance += amount
        case Transfer(to, amount):
            v.state.balance -= amount
            v.link(to, "paid")
            v.send(to, Deposit(amount))
            v.reply(v.state.balance)
