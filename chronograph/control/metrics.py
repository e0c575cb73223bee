"""What a controller sees. Each figure is read from the log when it is first used, and none writes anything."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import msgspec

from chronograph.control.sampling import Recent, Sample
from chronograph.engine.engine import INTAKE_SECONDS
from chronograph.log.stored import StoredGraph

_SAMPLES_MAX = 1024
_HOT_MAX = 32


class ShardMetrics(msgspec.Struct, frozen=True):
    """The figures of `Metrics`, for one shard."""

    shard: int
    lag: int
    in_flight: int
    arrivals_per_second: float
    commands_per_second: float
    steps_per_second: float
    latency: float


class HotVertex(msgspec.Struct, frozen=True):
    """A vertex with many of its shard's latest steps."""

    address: str
    shard: int
    steps_per_second: float


class Watch:
    """What one controller's metrics carry over from call to call."""

    def __init__(self, graph: StoredGraph, ingresses: Collection[str]) -> None:
        self.graph = graph
        self.streaks: dict[str, int] = {}
        self._ingresses = ingresses
        self._samples = deque([Sample(graph, ingresses, None)], _SAMPLES_MAX)

    def look(self) -> list[Sample]:
        """A new sample, after those back to when the oldest waiting command was written: two at least."""
        samples = self._samples
        samples.append(now := Sample(self.graph, self._ingresses, samples[-1]))
        while len(samples) > 2 and all(
            samples[1].of(shard).written <= its.taken for shard, its in enumerate(now.shards)
        ):
            samples.popleft()
        return list(samples)


class Metrics:
    """How the graph is doing. Rates are those since the controller's last call that read any."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def persists(self, name: str, condition: bool, calls: int = 3) -> bool:
        """True once the named condition has held in so many calls in a row, of those that ask. It then counts anew."""
        streak = self._watch.streaks.pop(name, 0) + 1
        if condition and streak < calls:
            self._watch.streaks[name] = streak
        return bool(condition) and streak >= calls

    @cached_property
    def _samples(self) -> list[Sample]:
        return self._watch.look()

    @cached_property
    def _recent(self) -> Recent:
        return Recent(self._watch.graph, *self._samples[-2:])

    @property
    def seconds(self) -> float:
        """The time that the rates cover."""
        return self._samples[-1].at - self._samples[-2].at

    @property
    def paused(self) -> bool:
        return self._samples[-1].paused

    @cached_property
    def shards(self) -> list[ShardMetrics]:
        before, now = self._samples[-2:]
        return [
            ShardMetrics(
                shard,
                lag=its.written - its.taken,
                in_flight=its.in_flight,
                arrivals_per_second=max(0, its.written - before.of(shard).written) / self.seconds,
                commands_per_second=max(0, its.taken - before.of(shard).taken) / self.seconds,
                steps_per_second=(its.steps - before.of(shard).steps) / self.seconds,
                latency=_age(self._samples, [shard]),
            )
            for shard, its in enumerate(now.shards)
        ]

    @property
    def partitions(self) -> int:
        return len(self.shards)

    @property
    def lag(self) -> int:
        """Commands and ingress records that are written, and whose steps are not yet committed."""
        return sum(shard.lag for shard in self.shards)

    @property
    def in_flight(self) -> int:
        """Messages between vertices that are not yet handled."""
        return sum(shard.in_flight for shard in self.shards)

    @property
    def arrivals_per_second(self) -> float:
        """Commands and ingress records written."""
        return sum(shard.arrivals_per_second for shard in self.shards)

    @property
    def commands_per_second(self) -> float:
        """Commands and ingress records dealt with."""
        return sum(shard.commands_per_second for shard in self.shards)

    @property
    def steps_per_second(self) -> float:
        return sum(shard.steps_per_second for shard in self.shards)

    @property
    def latency(self) -> float:
        """For about how many seconds the commands that are next to be committed have been in the log."""
        return _age(self._samples, range(self.partitions))

    @cached_property
    def owners(self) -> dict[int, str]:
        """The worker of each shard. Empty while they rebalance."""
        return self._watch.graph.log.owners() or {}

    @property
    def workers(self) -> int:
        """Those that own shards."""
        return len(set(self.owners.values()))

    @cached_property
    def batch_seconds(self) -> float:
        """How long the latest batches ran, on average; 0 if there were none."""
        return self._recent.batch_seconds()

    @property
    def batch_limit(self) -> float:
        """For how long a batch may take in new commands, whoever set that."""
        return self._samples[-1].batch_limit or INTAKE_SECONDS

    @cached_property
    def hot(self) -> list[HotVertex]:
        """Each shard's busiest vertices, by its latest batches; the busiest of all first."""
        found = (
            HotVertex(address, shard.shard, share * shard.steps_per_second)
            for shard in self.shards
            for address, share in self._recent.shares(shard.shard, _HOT_MAX)
        )
        return sorted(found, key=lambda vertex: -vertex.steps_per_second)

    def __repr__(self) -> str:
        return f"<metrics: lag {self.lag:,}, {self.steps_per_second:,.0f} steps a second, latency {self.latency:.3f} s>"


def _age(samples: Sequence[Sample], shards: Iterable[int]) -> float:
    """A record's timestamp is its event time, so when it was written is told from how the input's ends have moved."""
    shards, now = list(shards), samples[-1]
    taken = sum(now.of(shard).taken for shard in shards)
    ends = [(sample.written_at, sum(sample.of(shard).written for shard in shards)) for sample in samples]
    if ends[-1][1] <= taken:
        return 0.0
    for (earlier, low), (later, high) in reversed(list(pairwise(ends))):
        if low <= taken:
            return max(0.0, now.at - earlier - (later - earlier) * (taken + 0.5 - low) / (high - low))
    return now.at - ends[0][0]
