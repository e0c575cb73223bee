"""A graph's plain definition: its name, options and behaviours."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar, overload

import msgspec

from chronograph.model.behavior import Behavior, absent, from_function
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.model.limits import MIB, PARTITIONS_MAX
from chronograph.model.times import duration_micros

F = TypeVar("F", bound=Callable[..., object])

VIEW_NAMES = ("vertices", "edges", "events", "edge_events", "in_flight")
"""SQL has a view for each kind beside these, and ignores letter case."""

_PERIOD_MICROS_MIN = 10_000


class Definition:
    def __init__(
        self,
        name: str,
        partitions: int = 8,
        *,
        step_timeout: float = 10.0,
        step_memory: int = 2048 * MIB,
        snapshot_every: timedelta | float | None = None,
        snapshots_kept: int | None = None,
    ) -> None:
        """Define a graph.

        `partitions` counts only when the graph is created. A step that runs for `step_timeout` seconds, or grows the
        process by `step_memory` bytes, is interrupted. With `snapshot_every`, a timedelta or seconds, whatever runs the
        graph saves a snapshot that often, and deletes all but the latest `snapshots_kept` of those.
        """
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}", name):
            raise DefinitionError(
                f"{name!r} cannot name a graph, whose name starts its topics' names: "
                "use up to 128 letters, digits, '-' and '_'"
            )
        if not isinstance(partitions, int) or not 1 <= partitions <= PARTITIONS_MAX:
            raise DefinitionError(f"partitions must be a whole number from 1 to {PARTITIONS_MAX}, not {partitions!r}")
        if step_timeout <= 0 or step_memory <= 0:
            raise DefinitionError("step_timeout and step_memory must be above 0")
        if snapshots_kept is not None and (type(snapshots_kept) is not int or snapshots_kept < 1):
            raise DefinitionError(f"snapshots_kept must be a whole number from 1, or None, not {snapshots_kept!r}")
        if snapshots_kept is not None and snapshot_every is None:
            raise DefinitionError("snapshots_kept bounds the periodic snapshots, so it needs snapshot_every")
        self.snapshot_every = None if snapshot_every is None else _period(snapshot_every)
        self.snapshots_kept = snapshots_kept
        self.name = name
        self.partitions = partitions
        self.step_timeout = step_timeout
        self.step_memory = step_memory
        self.behaviors: dict[str, Behavior] = {}
        self._absent = lru_cache(1024)(lambda kind: absent(kind, self._known))

    @overload
    def behavior(self, function: F, /, *, kind: str | None = None) -> F: ...
    @overload
    def behavior(self, /, *, kind: str | None = None) -> Callable[[F], F]: ...
    def behavior(self, function: F | None = None, /, *, kind: str | None = None) -> F | Callable[[F], F]:
        """Register `f(v, msg)` as the behaviour that vertices of a kind start with. The kind is the function's name."""

        def register(function: F) -> F:
            if not callable(function):
                raise DefinitionError(f"name the kind by keyword: @graph.behavior(kind={function!r})")
            behavior = from_function(function, function.__name__ if kind is None else kind)
            self._check_names(behavior)
            self.behaviors[behavior.name] = behavior
            return function

        return register if function is None else register(function)

    def find(self, name: str) -> Behavior:
        """The behaviour of that name, or a stand-in that refuses messages."""
        return self.behaviors.get(name) or self._absent(name)

    def resolve(self, behavior: Callable[..., object] | str) -> Behavior:
        """The registered behaviour with this function or name."""
        for candidate in self.behaviors.values():
            if behavior in (candidate.function, candidate.name):
                return candidate
        name = getattr(behavior, "__name__", behavior)
        raise DefinitionError(f"{name!r} is not registered with @graph.behavior; this graph has {self._known()}")

    def schemas(self) -> dict[str, dict[str, Any] | None]:
        """Each kind's state as JSON Schema, or None where it is untyped. Readers without the code go by these."""
        return {
            name: _schema(behavior.state_type) if behavior.typed else None for name, behavior in self.behaviors.items()
        }

    def chores(self, stored: Any) -> Mapping[str, Callable[[], float]]:
        """Recurring work on the stored graph, by what it does. It comes from layers that the runtime cannot import."""
        return {}

    def _known(self) -> str:
        return ", ".join(map(repr, self.behaviors)) or "none"

    def _check_names(self, behavior: Behavior) -> None:
        name = behavior.name
        if not re.fullmatch(r"\w[\w.-]{0,127}", name):
            raise DefinitionError(f"{name!r} cannot name a kind: pass kind= with letters, digits, '.', '-' and '_'")
        # A notebook cell that runs again registers the same function again, which replaces it.
        earlier = self.behaviors.get(name)
        again = earlier is not None and _origin(earlier.function) == _origin(behavior.function)
        for other in (*VIEW_NAMES, *self.behaviors):
            if other.lower() == name.lower() and not (again and other == name):
                raise DefinitionError(f"the kind {name!r} collides with the SQL view {other!r}; rename it with kind=")
        columns = {"id": "id", "key": "key"}
        for field in behavior.state_type.__struct_encode_fields__ if behavior.typed else ():
            if field.lower() in columns:
                raise DefinitionError(
                    f"the field {field!r} of {name!r} collides with the SQL column {columns[field.lower()]!r}; "
                    "rename it"
                )
            columns[field.lower()] = field


def _period(every: timedelta | float) -> timedelta:
    try:
        micros = duration_micros(every)
    except InvalidValue as error:
        raise DefinitionError(f"snapshot_every: {error}") from None
    if micros < _PERIOD_MICROS_MIN or isinstance(every, bool):
        raise DefinitionError(f"snapshot_every must be at least {_PERIOD_MICROS_MIN / 1e6} seconds, not {every!r}")
    return timedelta(microseconds=micros)


def _schema(state_type: Any) -> dict[str, Any]:
    """msgspec names the format of a datetime only if its zone is constrained. SQL reads one without a zone as UTC."""
    schema = msgspec.json.schema(state_type)
    properties = schema["$defs"][schema["$ref"].rpartition("/")[2]]["properties"]
    for field in msgspec.structs.fields(state_type):
        if field.type in (datetime, datetime | None):
            described = properties[field.encode_name]
            for option in described.get("anyOf", [described]):
                if option["type"] == "string":
                    option["format"] = "date-time"
    return schema


def _origin(function: Callable[..., object]) -> tuple[str, str]:
    return function.__module__, function.__qualname__
