"""The length of a batch, against a target for latency.

A command is committed when its batch ends, so shorter batches answer sooner. But each commit costs time, and if that
leaves too little for the steps, a backlog grows and outweighs any batch. So it matters where the latency comes from.
"""

import time
from dataclasses import KW_ONLY, dataclass
from typing import Any

from chronograph.control.checks import require_from
from chronograph.control.metrics import Metrics
from chronograph.control.steering import Steering
from chronograph.model.control import BATCH_SECONDS
from chronograph.model.errors import DefinitionError
from chronograph.model.limits import BATCH_SECONDS_MAX, BATCH_SECONDS_MIN
from chronograph.model.operations import SetNow

_BACKLOG_BATCHES = 4
"""A wait of more batches than this is a queue's."""
_SPARE = 4
"""Batches are doubled only this far below the target, so that doing so does not cross it."""
_FULL = 0.8
_TRUST_SECONDS = 600.0


@dataclass(frozen=True)
class Tuning:
    """Keeps batches as long as a `latency` in seconds allows, between `shortest` and `longest`.

    It halves or doubles their length, whoever set that, once the cause has shown in `patience` calls in a row.
    """

    latency: float
    _: KW_ONLY
    shortest: float = 0.005
    longest: float = 0.32
    patience: int = 3

    def __post_init__(self) -> None:
        require_from(BATCH_SECONDS_MIN, self, "latency", "shortest")
        require_from(float(self.shortest), self, "longest")
        require_from(1, self, "patience")
        if self.longest > BATCH_SECONDS_MAX:
            raise DefinitionError(f"longest of Tuning must be at most {BATCH_SECONDS_MAX}, not {self.longest!r}")

    def __call__(self, g: Steering, metrics: Metrics) -> None:
        if metrics.paused or not metrics.commands_per_second:
            return
        latency, batch, seconds = metrics.latency, metrics.batch_seconds, metrics.batch_limit
        late, full = latency > self.latency, batch > _FULL * seconds
        queued = latency > _BACKLOG_BATCHES * max(batch, seconds)
        facts = f"the latency is {latency * 1000:,.0f} ms, of {self.latency * 1000:,g} allowed, and a batch runs for "
        facts += f"{batch * 1000:,.0f} ms"
        causes = {
            "backlog": late and queued and full,
            "late": late and not queued and _may_shorten((g.recall() or {}).get("too_short"), metrics),
            "early": full and max(latency, batch) < self.latency / _SPARE,
        }
        lasting = [name for name, holds in causes.items() if metrics.persists(name, holds, self.patience)]
        longer, shorter = self._bounded(2 * seconds), self._bounded(seconds / 2)
        if "backlog" in lasting and longer > seconds:
            _set(g, "lengthen", longer, f"{metrics.lag:,} commands queue: {facts}")
            g.remember({"too_short": {"seconds": seconds, "capacity": metrics.commands_per_second, "at": time.time()}})
        elif "late" in lasting and shorter < seconds:
            _set(g, "shorten", shorter, facts)
        elif "early" in lasting and longer > seconds:
            _set(g, "lengthen", longer, facts)

    def _bounded(self, seconds: float) -> float:
        return min(self.longest, max(self.shortest, seconds))


def _set(g: Steering, verb: str, seconds: float, reason: str) -> None:
    g.decide(f"{verb} batches to {seconds * 1000:g} ms", reason, SetNow(BATCH_SECONDS, seconds))


def _may_shorten(failed: dict[str, Any] | None, metrics: Metrics) -> bool:
    """Not back to a length that has lately failed to keep up with this much traffic."""
    if failed is None or metrics.batch_limit / 2 > failed["seconds"] or time.time() > failed["at"] + _TRUST_SECONDS:
        return True
    return bool(metrics.arrivals_per_second < 0.9 * failed["capacity"])
