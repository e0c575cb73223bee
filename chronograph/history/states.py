"""The states that some vertices have at the end of an extent."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from chronograph.history.extent import Extent
from chronograph.history.present import is_typed, present
from chronograph.history.timeline import COLUMNS, Timeline
from chronograph.model.addresses import kind_of
from chronograph.model.definition import Definition
from chronograph.wire.arrays import mask, strings, to_numpy
from chronograph.wire.replies import Live


def read_states(extent: Extent, addresses: Iterable[str], definition: Definition | None) -> dict[str, Any]:
    """The state of each one that is alive."""
    states = {}
    for steps in extent.steps_of(addresses, ["step", "vertex", "copied", "behavior", *COLUMNS]):
        steps = telling(steps)
        rows = zip(*(steps[name].to_pylist() for name in ("vertex", "behavior", *COLUMNS)), strict=True)
        for address, own in groupby(rows, itemgetter(0)):
            _, behaviors, *columns = zip(*own, strict=True)
            timeline, last = Timeline(*columns), len(behaviors) - 1
            if (state := timeline.state(last)) is not None:
                behavior = next(filter(None, reversed(behaviors)), kind_of(address))
                tables = {} if is_typed(definition, behavior) else timeline.tables(last)
                states[address] = present(definition, Live(behavior, Raw(state), tables))
    return states


def steps_before(steps: pa.Table, versions: Mapping[str, int]) -> pa.Table:
    """Those below a version for each of their vertices."""
    places = pc.index_in(steps["vertex"], value_set=strings([address.encode() for address in versions]))
    limits = np.fromiter(versions.values(), np.int64)[to_numpy(places)]
    return steps.filter(mask(to_numpy(steps["version"]) < limits))


def telling(steps: pa.Table) -> pa.Table:
    """Only the steps that show in the end, so that a long history does not become Python objects."""
    if not len(steps):
        return steps
    rows = np.arange(len(steps))
    vertex = to_numpy(steps["vertex"].combine_chunks().dictionary_encode().indices)
    firsts = np.flatnonzero(np.diff(vertex, prepend=-1))

    def last(column: str) -> Any:
        """For each row, the last row of its vertex where the column is true, or -1."""
        return np.maximum.reduceat(np.where(to_numpy(steps[column]), rows, -1), firsts)[vertex]

    lasting = to_numpy(steps["tables"].is_valid()) | to_numpy(steps["behavior"].is_valid())
    since_copy = (rows == last("copied")) | ((rows > last("copied")) & to_numpy(steps["patch"].is_valid()))
    return steps.filter(mask((rows > last("removed")) & (lasting | since_copy)))
