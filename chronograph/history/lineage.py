"""Where a branch or a replay came from. It is an entry of the new graph's `meta`."""

from datetime import datetime
from typing import Final

import msgspec

from chronograph.log.stored import StoredGraph

LINEAGE: Final = "lineage"


class Tally(msgspec.Struct):
    """What a replay did."""

    until: tuple[int, ...] = ()
    """The original's steps of each shard, where the replay ended."""
    carried: int = 0
    """Steps that were taken over as recorded."""
    run: int = 0
    vertices: int = 0
    """Those that ran."""
    failed: int = 0
    """Steps that ran and failed, where history has no such failure."""
    unanswered: int = 0
    """Calls that history has no result for."""


class Lineage(msgspec.Struct, frozen=True):
    original: str
    """The name of the graph that it was made from."""
    at: datetime | None
    """The moment of the snapshot. None for a replay of all that the original ever did."""
    steps: tuple[int, ...]
    """The snapshot's steps of each shard."""
    ancestors: tuple[str, ...]
    """UUIDs, from the first graph of the family to `original`."""
    made: datetime
    effects: bool
    replayed: Tally | None = None
    """None for a branch."""


def lineage_of(graph: StoredGraph) -> Lineage | None:
    """It is written before the graph's identity and never changes, so this needs no open log."""
    entry = graph._entries.get(LINEAGE)
    return None if entry is None else msgspec.convert(entry, Lineage)


def descent(graph: StoredGraph) -> tuple[str, ...]:
    """Its ancestors' UUIDs, and then its own."""
    lineage = lineage_of(graph)
    return *(lineage.ancestors if lineage else ()), graph.uuid
