"""The commands, and the answers that they must lead to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.relay.job import ACCOUNTS, next_account

# Enough that every partition's last commands are among them.
_CLOSING_PROBES = 128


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
        for account, amount, probe in zip(
            self.accounts.tolist(), self.amounts.tolist(), self.probes.tolist(), strict=True
        ):
            yield b"account/%d" % account, value % (amount, probe), probe


class Workload:
    """Makes the commands for one worker, and works out with arrays, not messages, what all of them add up to."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        self._probes = 0
        self._counts = np.zeros(ACCOUNTS, np.int64)
        self._totals = np.zeros(ACCOUNTS, np.int64)

    @property
    def steps(self) -> int:
        return int(self._counts.sum())

    def for_every_account(self) -> Commands:
        return self._commands(np.arange(ACCOUNTS), hops=0, probe_every=ACCOUNTS)

    def at_random(self, count: int, hops: int, probe_every: int) -> Commands:
        return self._commands(self._random.integers(ACCOUNTS, size=max(count, 1)), hops, probe_every)

    def check(self, answers: Iterable[tuple[int, int, int]]) -> None:
        """Raise unless the rows of (account, count, total) are exactly the expected ones."""
        expected = set(zip(range(ACCOUNTS), self._counts.tolist(), self._totals.tolist(), strict=True))
        actual = list(answers)
        if missing := expected.difference(actual):
            account, count, total = min(missing)
            found = [row[1:] for row in actual if row[0] == account] or "nothing"
            raise BenchmarkError(
                f"{len(missing):,} accounts are wrong. Account {account} should have the count and total "
                f"{(count, total)}, but has {found}."
            )
        if len(actual) != ACCOUNTS:
            raise BenchmarkError(f"There are {len(actual):,} accounts instead of {ACCOUNTS:,}.")

    def _commands(self, accounts: np.ndarray, hops: int, probe_every: int) -> Commands:
        amounts = self._random.integers(1, 100, size=len(accounts))
        visited = accounts
        for left in range(hops, -1, -1):
            np.add.at(self._counts, visited, 1)
            np.add.at(self._totals, visited, amounts)
            visited = next_account(visited, amounts, left)
        probed = np.zeros(len(accounts), bool)
        probed[::probe_every] = probed[-_CLOSING_PROBES:] = True
        probes = np.where(probed, self._probes + probed.cumsum(), 0)
        self._probes = int(probes.max())
        return Commands(accounts, amounts, probes, hops)
