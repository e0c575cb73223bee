"""How many workers the load needs.

Lag says that there are too few, but never that there are too many. So a backlog, in which the workers do all that they
can, is also when their capacity is measured, and one is let go only if the others would have room to spare.
"""

import time
from collections import Counter, defaultdict
from dataclasses import KW_ONLY, dataclass
from math import ceil
from statistics import fmean

from chronograph.control.checks import require_from
from chronograph.control.metrics import Metrics
from chronograph.control.steering import Steering
from chronograph.log.stored import WANTED_WORKERS
from chronograph.model.limits import PARTITIONS_MAX

_LOAD_MAX = 0.7
"""The part of their capacity that fewer workers may need."""
_TRUST_SECONDS = 3600.0
"""Steps may have become cheaper since the capacity was measured, which only a try with fewer workers can show."""


@dataclass(frozen=True)
class Scaling:
    """Says how many workers are wanted, which `chronograph worker --scale` or Kubernetes then provides.

    More, once the lag has been above `lag` in `patience` calls in a row and would outlast `catch_up` seconds.
    One fewer, once it has been under a tenth of that in `calm` calls, and the others could take the load.
    """

    least: int = 1
    most: int = PARTITIONS_MAX
    _: KW_ONLY
    lag: int = 10_000
    catch_up: float = 30.0
    patience: int = 3
    calm: int = 24

    def __post_init__(self) -> None:
        require_from(1, self, "least", "lag", "patience", "calm")
        require_from(self.least, self, "most")
        require_from(0.001, self, "catch_up")

    def __call__(self, g: Steering, metrics: Metrics) -> None:
        most = min(self.most, metrics.partitions)
        least = min(self.least, most)
        wanted = g.stored().entries().get(WANTED_WORKERS)
        if not metrics.workers:
            return
        if wanted is None or not least <= wanted <= most:
            start = min(most, max(least, wanted or metrics.workers))
            _want(g, start, f"the bounds are {least} to {most}, and {metrics.workers} run now")
        elif metrics.paused:
            return
        elif metrics.persists("behind", self._is_behind(metrics), self.patience):
            self._grow(g, metrics, wanted, most)
        elif wanted > least and metrics.persists("calm", self._is_calm(g, metrics, wanted - 1), self.calm):
            _want(g, wanted - 1, f"the lag is {metrics.lag:,}, and {metrics.arrivals_per_second:,.0f} a second arrive")

    def _needed(self, metrics: Metrics) -> float:
        """Commands a second."""
        return metrics.arrivals_per_second + metrics.lag / self.catch_up

    def _swamped(self, metrics: Metrics) -> dict[str | None, float]:
        """The workers with a backlog, and how many commands each takes a second."""
        rates: defaultdict[str | None, float] = defaultdict(float)
        behind = set()
        for shard in metrics.shards:
            rates[owner := metrics.owners.get(shard.shard)] += shard.commands_per_second
            if shard.lag > self.lag / metrics.partitions:
                behind.add(owner)
        return {owner: rates[owner] for owner in behind}

    def _is_behind(self, metrics: Metrics) -> bool:
        """A worker that stands still is restoring, or held up by something that more workers would not cure."""
        moving = all(self._swamped(metrics).values())
        return metrics.lag > self.lag and moving and self._needed(metrics) > metrics.commands_per_second

    def _grow(self, g: Steering, metrics: Metrics, wanted: int, most: int) -> None:
        swamped, shards = self._swamped(metrics), Counter[str | None](metrics.owners.values())
        if all(shards[owner] <= 1 for owner in swamped):
            return  # Each shard with a backlog has a worker to itself.
        capacity = fmean(swamped.values())
        # Each doubling is measured before the next: the broker, or the machine, may be the limit.
        count = min(most, 2 * metrics.workers, max(metrics.workers + 1, ceil(self._needed(metrics) / capacity)))
        if count > wanted:
            g.remember({"capacity": capacity, "at": time.time()})
            rates = f"{metrics.arrivals_per_second:,.0f} a second arrive, and a worker takes {capacity:,.0f}"
            _want(g, count, f"the lag is {metrics.lag:,}, {rates}")

    def _is_calm(self, g: Steering, metrics: Metrics, fewer: int) -> bool:
        if metrics.lag > self.lag / 10:
            return False
        known = g.recall()
        if known is None or time.time() > known["at"] + _TRUST_SECONDS:
            return True
        return bool(metrics.arrivals_per_second <= _LOAD_MAX * known["capacity"] * fewer)


def _want(g: Steering, count: int, reason: str) -> None:
    g.decide(f"run {count} worker{'s' * (count > 1)}", reason)
    g.stored().put(WANTED_WORKERS, count)
