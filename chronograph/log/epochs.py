"""Closing an epoch: a ticket, whose offset is the epoch's number, and then a marker in each partition of `commands`.

The ticket orders the closers. Whoever closes a later epoch does so after an earlier closer's commands were written.
"""

from collections.abc import Iterable

from chronograph.log.stored import StoredGraph
from chronograph.wire.commands import CLOSE
from chronograph.wire.records import Outgoing


def take_ticket(graph: StoredGraph) -> int:
    (epoch,) = graph.log.write([Outgoing(graph.topics.epochs, 0, b"{}")])
    return epoch


def write_markers(graph: StoredGraph, number: int, shards: Iterable[int] | None = None, header: str = CLOSE) -> None:
    """A control operation has markers too, under another header."""
    uuid, headers = graph.uuid.encode(), [(header, b"%d" % number)]
    shards = range(graph.partitions) if shards is None else shards
    graph.log.write([Outgoing(graph.topics.commands, shard, uuid, None, headers) for shard in shards])
