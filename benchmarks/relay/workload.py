"""The commands, and the answers that they must lead to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.relay.job import ACCOUNTS, next_account

# Enough that every partition's last commands are among them.
_CLOSING_PROBES = 128
_AMOUNTS = range(1, 100)
_KEYS = np.array([b"account/%d" % account for account in range(ACCOUNTS)], object)

# Pairs of an account and an amount, which together fix the accounts that a command visits.
Routes = tuple[np.ndarray, np.ndarray]


class BenchmarkError(Exception):
    """The run cannot give a figure that can be trusted."""


@dataclass(frozen=True)
class Commands:
    accounts: np.ndarray
    amounts: np.ndarray
    probes: np.ndarray
    hops: int

    def __len__(self) -> int:
        return len(self.accounts)

    @property
    def steps(self) -> int:
        return len(self) * (self.hops + 1)

    @property
    def probe_numbers(self) -> list[int]:
        return self.probes[self.probes > 0].tolist()

    def records(self) -> Iterator[tuple[bytes, bytes, int]]:
        """Key, value and probe of each command."""
        value = b'{"type":"Add","amount":%%d,"hops":%d,"probe":%%d}' % self.hops
        values = np.array([value % (amount, 0) for amount in range(_AMOUNTS.stop)], object)[self.amounts]
        for at in np.flatnonzero(self.probes):
            values[at] = value % (self.amounts[at], self.probes[at])
        return zip(_KEYS[self.accounts].tolist(), values.tolist(), self.probes.tolist(), strict=True)


def routes(owners: np.ndarray, hops: int, crossing: bool) -> Routes:
    """All commands whose every hop goes to another of the accounts' owners, or whose every hop stays with the same."""
    found = []
    for amount in _AMOUNTS:
        first = visited = np.arange(ACCOUNTS)
        for left in range(hops, 0, -1):
            following = next_account(visited, amount, left)
            fits = (owners[following] != owners[visited]) == crossing
            first, visited = first[fits], following[fits]
        found.append(first)
    return np.concatenate(found), np.repeat(_AMOUNTS, list(map(len, found)))


class Workload:
    """Makes the commands for one run, and works out with arrays, not messages, what all of them add up to."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        self._probes = 0
        self._counts = np.zeros(ACCOUNTS, np.int64)
        self._totals = np.zeros(ACCOUNTS, np.int64)

    @property
    def steps(self) -> int:
        return int(self._counts.sum())

    def for_every_account(self) -> Commands:
        return self._commands(np.arange(ACCOUNTS), self._amounts(ACCOUNTS), 0, ACCOUNTS, _CLOSING_PROBES)

    def at_random(self, count: int, hops: int, probe_every: int, closing: int = _CLOSING_PROBES) -> Commands:
        """The last `closing` commands are all probes. That finds a backlog's end, and would skew a sample of times."""
        accounts = self._random.integers(ACCOUNTS, size=max(count, 1))
        return self._commands(accounts, self._amounts(len(accounts)), hops, probe_every, closing)

    def along(self, routes: Routes, count: int, hops: int, probe_every: int) -> Commands:
        accounts, amounts = routes
        chosen = self._random.integers(len(accounts), size=max(count, 1))
        return self._commands(accounts[chosen], amounts[chosen], hops, probe_every, _CLOSING_PROBES)

    def check(self, answers: Iterable[tuple[int, int, int]]) -> None:
        """Raise unless the rows of (account, count, total) are exactly the expected ones."""
        rows = zip(range(ACCOUNTS), self._counts.tolist(), self._totals.tolist(), strict=True)
        expected = {row for row in rows if row[1]}
        actual = list(answers)
        if missing := expected.difference(actual):
            account, count, total = min(missing)
            found = [row[1:] for row in actual if row[0] == account] or "nothing"
            raise BenchmarkError(
                f"{len(missing):,} accounts are wrong. Account {account} should have the count and total "
                f"{(count, total)}, but has {found}."
            )
        if len(actual) != len(expected):
            raise BenchmarkError(f"There are {len(actual):,} accounts instead of {len(expected):,}.")

    def _amounts(self, count: int) -> np.ndarray:
        return self._random.integers(_AMOUNTS.start, _AMOUNTS.stop, size=count)

    def _commands(
        self, accounts: np.ndarray, amounts: np.ndarray, hops: int, probe_every: int, closing: int
    ) -> Commands:
        visited = accounts
        for left in range(hops, -1, -1):
            np.add.at(self._counts, visited, 1)
            np.add.at(self._totals, visited, amounts)
            visited = next_account(visited, amounts, left)
        probed = np.zeros(len(accounts), bool)
        probed[::probe_every] = probed[max(0, len(probed) - closing) :] = True
        probes = np.where(probed, self._probes + probed.cumsum(), 0)
        self._probes = int(probes.max())
        return Commands(accounts, amounts, probes, hops)
