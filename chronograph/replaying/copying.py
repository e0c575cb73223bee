"""Moves a finished graph from its scratch file to the log where it is to live.

The identity goes last. Without one there is no graph, and nobody can create another once the name is claimed.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing

import msgspec

from chronograph.history.progress import Bar
from chronograph.log.protocol import Log
from chronograph.log.reading import read
from chronograph.log.safety import problems
from chronograph.log.stored import CLAIM, IDENTITY, StoredGraph
from chronograph.model.errors import InvalidValue, NotFound, UnsafeTopics
from chronograph.model.limits import MIB
from chronograph.model.portions import portions
from chronograph.wire.records import Outgoing
from chronograph.wire.topics import Topics

_WRITE_BYTES = 8 * MIB
_RECORD_BYTES = 256


def require_free(log: Log, name: str) -> None:
    counts = log.partition_counts(Topics(name).all)
    places = [(topic, partition) for topic, count in counts.items() for partition in range(count)]
    if places and any(bounds.end for bounds in log.bounds(places).values()):
        raise _taken(log, name)


def copy(scratch: StoredGraph, log: Log, closed: int) -> None:
    """Every record keeps its offset. `closed` is the last closed epoch, whose number is a ticket's offset."""
    name, topics, specs = scratch.name, scratch.topics, scratch.topics.specs(scratch.partitions)
    require_free(log, name)
    log.create(specs)
    infos = log.describe(spec.name for spec in specs)
    if found := [problem for spec in specs for problem in problems(spec, infos.get(spec.name))]:
        raise UnsafeTopics(f"the graph {name!r} cannot be made on these topics:\n  " + "\n  ".join(found))
    claim = Outgoing(topics.meta, 0, msgspec.json.encode(scratch.uuid), CLAIM.encode())
    if log.write([claim]) != [0]:  # Of two that want a name, the first gets it.
        raise _taken(log, name)
    order = topics.events, topics.bases, topics.messages, topics.commands
    bounds = scratch.log.bounds(
        [*(place for topic in order for place in scratch.places(topic)), (topics.dead_letters, 0)]
    )
    done = 0
    with closing(Bar(f"Writing {name}", sum(each.end for each in bounds.values()))) as bar:
        for place, own in bounds.items():
            records = (
                Outgoing(*place, each.value() or b"", each.key(), each.headers())
                for each in read(scratch.log, {place: own})
            )
            end = 0
            for share in _shares(records):
                end, done = end + len(share), done + len(share)
                if log.write(share)[-1] != end - 1:
                    raise _taken(log, name)
                bar.show(done)
    for share in _shares(Outgoing(topics.epochs, 0, b"{}") for _ in range(closed + 1)):
        log.write(share)
    entries = {
        key: Outgoing(topics.meta, 0, msgspec.json.encode(value), key.encode())
        for key, value in scratch.entries().items()
    }
    identity = entries.pop(IDENTITY)
    log.write(list(entries.values()))
    log.write([identity])
    if StoredGraph(log, name).uuid != scratch.uuid:
        raise _taken(log, name)


def _shares(records: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    return portions(records, lambda record: len(record.value) + _RECORD_BYTES, _WRITE_BYTES)


def _taken(log: Log, name: str) -> InvalidValue:
    try:
        StoredGraph(log, name)
    except NotFound:
        way_out = "" if log.embedded else f", or delete the topics {name}.*"
        return InvalidValue(
            f"{log.address} has records under the name {name!r} but no such graph, as after a branch or replay that "
            f"was cut short or is being written now; choose another name{way_out}"
        )
    return InvalidValue(f"{log.address} has a graph named {name!r} already; choose another name, or another url")
