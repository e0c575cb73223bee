"""One vertex through time: its state at a moment, the steps up to there, and a field as a series."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chronograph.history.display import as_json, clipped
from chronograph.history.steps import History, Step
from chronograph.history.trace import Trace, Traced
from chronograph.model.fields import pick
from chronograph.model.times import to_micros
from chronograph.ui import fields
from chronograph.ui.queries import COLUMNS, Clock
from chronograph.wire.arrays import to_numpy
from chronograph.wire.patches import pointer

_CHANGES_MAX = 12
_READ_MAX = 20_000
"""A series reads at most so many steps, evenly spaced."""
_STRETCHES = 300
"""Of each stretch of a long series, the lowest and the highest point are kept."""


class Life:
    """Under the event clock, steps go in the order of their event times, and each has the state that it left."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._times = {clock: to_numpy(history.micros(name)) for clock, name in COLUMNS.items()}
        self._orders = {clock: np.argsort(times, kind="stable") for clock, times in self._times.items()}
        self.series = lru_cache(4)(self._series)

    def at(self, clock: Clock, time: int | None, skip: int, limit: int) -> dict[str, Any]:
        """The state then, and a page of the steps up to then, the latest first."""
        order = self._orders[clock]
        taken = order if time is None else order[: np.count_nonzero(self._times[clock] <= time)]
        last = len(order) - 1 if time is None else int(taken[-1]) if len(taken) else -1
        state = self._history.document(last)
        return {
            "version": self._history.pruned + last + 1,
            "state": None if state is None else [_field(path, value) for path, value in fields.flatten(state)],
            "steps": [self._step(index) for index in taken[::-1][skip : skip + limit].tolist()],
            "taken": len(taken),
            "later": len(order) - len(taken),
            "pruned": self._history.pruned,
        }

    def _step(self, index: int) -> dict[str, Any]:
        step, before = self._history[index], self._history.document(index - 1)
        changes = [_change(operation, before) for operation in step.patch[:_CHANGES_MAX]]
        return _described(step) | {"changes": changes, "more_changes": len(step.patch) - len(changes)}

    def _series(self, clock: Clock, field: str) -> dict[str, Any]:
        """The points are (time, value). The value is None where the field is no number."""
        count, path = len(self._history), fields.to_path(field)
        stride = max(1, -(-count // _READ_MAX))
        read = np.arange(count)[::-stride][::-1]
        values = np.array(
            [fields.number(pick(self._history.document(index), path)) for index in read.tolist()], np.float64
        )
        times = self._times[clock][read]
        order = np.argsort(times, kind="stable")
        kept = order[_outline(values[order])]
        return {"points": list(zip(times[kept].tolist(), values[kept].tolist(), strict=True)), "stride": stride}


def _outline(values: NDArray[np.float64]) -> list[int]:
    """The places of the values that give a chart its shape."""
    if len(values) <= 2 * _STRETCHES:
        return list(range(len(values)))
    kept = {0, len(values) - 1}
    for stretch in np.array_split(np.arange(len(values)), _STRETCHES):
        part = values[stretch]
        kept.add(int(stretch[np.argmin(np.nan_to_num(part, nan=np.inf))]))
        kept.add(int(stretch[np.argmax(np.nan_to_num(part, nan=-np.inf))]))
    return sorted(kept)


def _field(path: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {"field": pointer(*path), "text": fields.text(value), "numeric": fields.number(value) is not None}


def _change(operation: Mapping[str, Any], before: Any) -> dict[str, Any]:
    """One operation of a patch. An index in a list may have been shifted by those before it, so it gets no `old`."""
    change = {"op": operation["op"], "field": operation["path"], "from": operation.get("from")}
    if "value" in operation:
        change["new"] = fields.text(operation["value"])
    if operation["op"] in ("replace", "remove") and (path := fields.to_path(operation["path"])):
        with suppress(KeyError, TypeError):
            change["old"] = fields.text(pick(before, path[:-1])[path[-1]])
    return change


def _described(step: Step | Traced) -> dict[str, Any]:
    """A typed message goes by its type, and shows its other fields."""
    name, message = step.op, step.command
    if name is None and isinstance(message, dict) and isinstance(message.get("type"), str):
        name, message = clipped(message["type"], 60), {key: value for key, value in message.items() if key != "type"}
    return {
        "version": step.version,
        "recorded": step.recorded_at and to_micros(step.recorded_at),
        "event": step.time and to_micros(step.time),
        "sender": step.sender,
        "origin": step.origin,
        "name": name,
        "message": "" if name and message in ({}, None) else clipped(as_json(message), 500),
        "error": step.error,
    }


def traced(trace: Trace) -> dict[str, Any]:
    """Its steps in the order of reading. Causes have a depth below 0."""
    steps = [_described(step) | {"vertex": step.vertex, "depth": depth} for depth, step in trace.walk()]
    return {"steps": steps, "more_causes": trace.more_causes, "more_effects": trace.more_effects}
