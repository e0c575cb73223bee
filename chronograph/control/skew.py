"""Spreads hot vertices over the shards."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from chronograph.control.checks import require_from
from chronograph.control.metrics import HotVertex, Metrics
from chronograph.control.steering import Steering
from chronograph.model.errors import Timeout
from chronograph.model.operations import Move

_GAIN = 0.1
"""A move stops the graph for a moment, so it must take this part off the busiest shard."""
_HOT = 0.02
"""A vertex with less of its shard's steps may only have been lucky in the sample."""
_REST_SECONDS = 600.0
_NAMED = 3
_NAME_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class Skew:
    """Moves hot vertices to quieter shards, all in one operation, which may hold commands up for `timeout` seconds.

    It acts once a shard has taken over `tolerance` times the mean number of steps, and over `rate` a second, in
    `patience` calls in a row.
    """

    tolerance: float = 1.5
    rate: float = 1000.0
    patience: int = 3
    timeout: float = 5.0

    def __post_init__(self) -> None:
        require_from(1.0, self, "tolerance")
        require_from(0.0, self, "rate")
        require_from(1, self, "patience")
        require_from(0.1, self, "timeout")

    def __call__(self, g: Steering, metrics: Metrics) -> None:
        loads = [shard.steps_per_second for shard in metrics.shards]
        peak, mean = max(loads), fmean(loads)
        busiest = loads.index(peak)
        if not metrics.persists("uneven", peak > max(self.rate, self.tolerance * mean), self.patience):
            return
        if time.time() < (g.recall() or 0) or not (moves := plan(loads, metrics.hot, metrics.owners)):
            return
        named = [f"{address:.{_NAME_LENGTH}} to shard {shard}" for address, shard in list(moves.items())[:_NAMED]]
        action = f"move {', '.join(named)}" + f" and {len(moves) - _NAMED} more" * (len(moves) > _NAMED)
        reason = f"shard {busiest} takes {peak:,.0f} steps a second, and the mean is {mean:,.0f}"
        try:
            g.decide(action, reason, Move(moves), self.timeout)
        except Timeout:
            g.remember(time.time() + _REST_SECONDS)
            g.decide(f"move nothing for {_REST_SECONDS:g} s", f"the graph did not come to rest in {self.timeout:g} s")


def plan(loads: Sequence[float], hot: Iterable[HotVertex], owners: Mapping[int, str]) -> dict[str, int]:
    """Where to move which vertices, or nothing if the busiest shard would gain too little.

    The busiest shard gives one vertex at a time to a quiet shard, of a quiet worker if possible. Both end below where
    the giver was, so no vertex is handed back and forth, and one that is too hot for any shard stays and loses its
    neighbours.
    """
    after, shards = list(loads), range(len(loads))
    peers = [[other for other in shards if owners.get(other) == owners.get(shard)] for shard in shards]
    movable = [vertex for vertex in hot if vertex.steps_per_second >= _HOT * loads[vertex.shard]]
    moves: dict[str, int] = {}
    while True:
        source = max(shards, key=after.__getitem__)
        target = min(shards, key=lambda shard: after[shard] + fmean(after[peer] for peer in peers[shard]))
        gap = after[source] - after[target]
        own = [vertex for vertex in movable if vertex.shard == source and vertex.address not in moves]
        gains = {vertex: min(vertex.steps_per_second, gap - vertex.steps_per_second) for vertex in own}
        best = max(gains, key=gains.__getitem__, default=None)
        if best is None or gains[best] <= _HOT * after[source] / 2:
            return moves if max(after) <= (1 - _GAIN) * max(loads) else {}
        moves[best.address] = target
        after[source] -= best.steps_per_second
        after[target] += best.steps_per_second
