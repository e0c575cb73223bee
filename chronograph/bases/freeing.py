"""Deletes what lies below the horizon. Anyone may do so, at any time and as often as they like."""

from chronograph.history.location import Location
from chronograph.log import horizon
from chronograph.log.embedded.shrinking import shrink
from chronograph.log.horizon import Horizon
from chronograph.log.protocol import Log
from chronograph.log.stored import StoredGraph
from chronograph.runtime import checkpoints
from chronograph.wire.records import Place

_SLICES = 32
_SLICE_OFFSETS_MIN = 256


def free(graph: StoredGraph) -> None:
    horizon.steadily(graph, lambda start: _free(graph, start) if start else None)


def _free(graph: StoredGraph, start: Horizon) -> None:
    log, topics = graph.log, graph.topics
    ends: dict[Place, int] = {}
    for shard, ledger in horizon.ledgers(graph, start).items():
        base = start.bases[shard]
        below = topics.events, topics.commands, topics.messages, topics.bases
        offsets = base.events, ledger.commands, ledger.messages, base.start
        ends |= {(topic, shard): offset for topic, offset in zip(below, offsets, strict=True)}
    for shard, manifest in checkpoints.latest(graph, range(len(start.bases))).items():
        if not checkpoints.follows(manifest, start, shard):
            ends[topics.checkpoints, shard] = manifest.end + 1  # The manifest is the record after its pages.
    for place, bounds in log.bounds(ends).items():
        _trim(log, place, bounds.start, ends[place])
    Location(graph, start).purge()
    shrink(log)


def _trim(log: Log, place: Place, start: int, end: int) -> None:
    """The embedded log deletes on the spot, and its writers wait meanwhile. So it does a slice at a time."""
    if start < end:
        stride = max(_SLICE_OFFSETS_MIN, (end - start) // _SLICES) if log.embedded else end
        for offset in [*range(start + stride, end, stride), end]:
            log.trim(place, offset)
