"""A program whose outcome does not depend on the order of its calls, for runs with faults."""

import os
from collections import Counter
from itertools import pairwise

import chronograph as cg


class Ledger:
    balances = cg.Partitioned(int)
    visits = cg.Partitioned(dict[int, int])
    fees = cg.Partial(Counter[int])
    audits = cg.Partitioned(int)

    def pay(self, number, route, amount):
        for source, target in pairwise(route):
            self._move(source, target, amount)
            self.visits[target][number] = self.visits[target].get(number, 0) + 1
        self.fees[number] += 1
        if amount % 5 == 0:
            self.audits[number] += sum(cg.everywhere(self._fee, number))
        if amount == 13:
            raise ValueError("as planned", self.audits[number])  # In a step that has written nothing.

    def _move(self, source, target, amount):
        self.balances[source] -= amount
        self.balances[target] += amount

    def _fee(self, number):
        return self.fees[number]

    def _fees(self):
        return self.fees

    def report(self):
        fees = sum(cg.everywhere(self._fees), Counter())
        accounts = [(self.balances[key], sorted(self.visits[key].items())) for key in range(ACCOUNTS)]
        return accounts, sorted(fees.items())


ACCOUNTS = 7


def draw(rng, number):
    return number, [rng.randrange(ACCOUNTS) for _ in range(rng.randint(1, 5))], rng.randint(1, 20)


def define(name, **options):
    graph = cg.Graph(name, **options)
    graph.program(Ledger)
    return graph


graph = define(os.environ.get("LEDGER_GRAPH", "ledger"))
