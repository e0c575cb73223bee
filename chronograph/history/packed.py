"""The packed links of a load as Arrow arrays, several times faster than by way of the JSON that they stand for."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.history.columns import CHANGE, TEXT
from chronograph.wire.arrays import from_numpy, strings
from chronograph.wire.links import Links

(_NOTHING,) = strings([b""])


def columns(links: Links) -> dict[str, pa.Array]:
    """What a block's columns would say of these steps and of their edge events, one of each a row."""
    bulk = links.bulk
    assert bulk.target is not None
    time = bulk.numbers(bulk.time)
    vertex, body, target = (from_numpy(bulk.numbers(column)) for column in bulk.texts)
    same = from_numpy(np.zeros(bulk.count, np.int8))
    halves = strings(bulk.link_heads()).take(target), strings(bulk.link_tails()).take(body)
    return {name: pa.nulls(bulk.count, type) for name, type in CHANGE.items()} | {
        "vertex": _texts(bulk.vertex.values).take(vertex),
        "version": from_numpy(links.step_versions()),
        "time": from_numpy(time),
        "sender": pa.nulls(bulk.count, TEXT),
        "input": pa.nulls(bulk.count, TEXT),
        "cause": from_numpy(np.full(bulk.count, links.offset)),
        "source": from_numpy(np.full(bulk.count, links.partition, np.int32)),
        "command": pc.binary_join_element_wise(*halves, _NOTHING),
        "state": strings(links.states).take(vertex),
        "op": _texts(["link"]).take(same),
        "ordinal": same,
        "target": _texts(bulk.target.values).take(target),
        "label": _texts([bulk.label]).take(same),
        "count": from_numpy(bulk.numbers(links.count)),
        "latest": from_numpy(time + bulk.numbers(links.lead)),
        "props": strings(links.props()).take(body),
    }


def _texts(texts: Sequence[str]) -> pa.Array:
    return strings(list(map(str.encode, texts)))
