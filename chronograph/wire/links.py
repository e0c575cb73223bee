"""Packed links: the steps of a bulk command as a block keeps them, and the ordinary columns that they stand for."""

from collections.abc import Sequence

import msgspec
import numpy as np

from chronograph.model.errors import LogDamaged
from chronograph.wire.arrays import stable_order
from chronograph.wire.bulk import Bulk, Numbers

_encode = msgspec.json.Encoder().encode


class Links(msgspec.Struct):
    """One successful link step for each row of `bulk`."""

    bulk: Bulk
    partition: int
    offset: int
    versions: list[int]
    """For each distinct vertex, its version before these steps."""
    states: list[bytes]
    """For each distinct vertex, the state that each of its steps leaves."""
    count: bytes
    """For each row, the edge's count after it."""
    lead: bytes
    """For each row, how far the edge's latest time is then ahead of the row's own."""

    def props(self) -> list[bytes]:
        """By the codes of `bulk.body`."""
        return [props.encode() or b"{}" for props in self.bulk.body.values]

    def step_versions(self) -> Numbers:
        vertex = self.bulk.numbers(self.bulk.vertex)
        steps = np.bincount(vertex)
        before = np.array(self.versions) - (np.cumsum(steps) - steps)
        versions = np.empty_like(vertex)
        versions[stable_order(vertex)] = np.repeat(before, steps) + np.arange(1, len(vertex) + 1)
        return versions

    def columns(self, first: int) -> dict[str, bytes]:
        """A stretch of each of a block's columns, without the brackets, where `first` steps come before."""
        bulk = self.bulk
        assert bulk.target is not None
        time = bulk.numbers(bulk.time)
        vertex, body, target = map(bulk.numbers, bulk.texts)
        steps = _integers(np.arange(first, first + bulk.count))
        halves = np.empty((bulk.count, 2), object)
        halves[:, 0] = np.array(bulk.link_heads(), object)[target]
        halves[:, 1] = np.array([tail + b",\n" for tail in bulk.link_tails()], object)[body]
        return {
            "vertex": _encode(np.array(bulk.vertex.values, object)[vertex].tolist())[1:-1],
            "version": _integers(self.step_versions()),
            "time": _integers(time),
            "sender": _repeated(None, bulk.count),
            "cause": _repeated(self.offset, bulk.count),
            "source": _repeated(self.partition, bulk.count),
            "command": b"".join(halves.ravel().tolist())[:-2],
            "state": _lines(self.states, vertex),
            "changes": b'{"step":%b,"op":"link"}' % steps.replace(b",", b',"op":"link"},{"step":'),
            "edge_step": steps,
            "edge_target": _encode(np.array(bulk.target.values, object)[target].tolist())[1:-1],
            "edge_label": _repeated(bulk.label, bulk.count),
            "edge_count": _integers(bulk.numbers(self.count)),
            "edge_time": _integers(time + bulk.numbers(self.lead)),
            "edge_props": _lines(self.props(), body),
        }


def _integers(numbers: Numbers) -> bytes:
    return _encode(numbers.tolist())[1:-1]


def _repeated(value: object, count: int) -> bytes:
    return ((_encode(value) + b",") * count)[:-1]


def _lines(distinct: Sequence[bytes], codes: Numbers) -> bytes:
    if len(set(distinct)) == 1:
        return ((distinct[0] + b",\n") * len(codes))[:-2]
    return b",\n".join(np.array(distinct, object)[codes].tolist())


_decode = msgspec.msgpack.Decoder(Links).decode


def read_links(data: bytes) -> Links:
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise LogDamaged(f"a block's packed links cannot be read: {error}") from error
