"""One vertex's history: its steps, and folds over them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, overload

import pyarrow as pa

from chronograph.history.cells import Cell
from chronograph.history.display import Tabular, counted
from chronograph.history.rows import BASE
from chronograph.history.timeline import COLUMNS, Timeline
from chronograph.log.horizon import Horizon
from chronograph.model import values
from chronograph.model.fields import field_path
from chronograph.model.times import to_datetime
from chronograph.wire.messages import read_input_name
from chronograph.wire.topics import Topics

T = TypeVar("T")

_SLICE_STEPS = 4096


class Origin(NamedTuple):
    """The record that brought a command."""

    topic: str
    partition: int
    offset: int


def origin_of(commands_topic: str, partition: int, input: str | None, offset: int) -> Origin | None:
    if input is None:
        return Origin(commands_topic, partition, offset)
    return Origin(*read_input_name(input), offset) if input else None


@dataclass(frozen=True)
class Step:
    """One message handled by one vertex. `patch` and `state` are worked out when they are first asked for."""

    version: int
    recorded_at: datetime
    time: datetime
    """Event time."""
    sender: str | None
    sender_version: int | None
    origin: Origin | None
    """None for a message from a vertex."""
    op: str | None
    """The built-in command, "timer", "notify", "contribute", "retract", "accumulate", "resent", "result" or "migrate";
    None for a plain message."""
    command: Any
    error: str | None
    _history: "History" = field(repr=False, compare=False)
    _index: int = field(repr=False, compare=False)

    @cached_property
    def patch(self) -> list[dict[str, Any]]:
        """The JSON Patch from the document before this step, or from {}, to the one after it."""
        patch: list[dict[str, Any]] = values.decode(self._history._timeline.patch(self._index).encode())
        return patch

    @cached_property
    def state(self) -> dict[str, Any] | None:
        """The state after this step, with its tables as fields. None if the vertex is not alive."""
        return self._history._timeline.document(self._index)


class History(Sequence[Step], Tabular):
    """A vertex's steps in order, the failed ones too. Where history was pruned, it starts at the horizon."""

    columns = ("version", "recorded_at", "time", "sender", "op", "command", "patch", "error")

    def __init__(self, address: str, rows: pa.Table, topics: Topics, horizon: Horizon | None = None) -> None:
        self.address = address
        self._all = rows
        self._first = int(len(rows) > 0 and rows["step"][0].as_py() == BASE)
        """Where the steps start among the rows, and in the timeline."""
        self._rows = rows.slice(self._first)
        self._topics, self._horizon = topics, horizon
        self.pruned: int = rows["version"][0].as_py() if self._first else 0
        """How many of its steps lie before the horizon. The first one here has the next version."""

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        try:
            chosen = range(len(self))[index]
        except IndexError:
            raise IndexError(f"{self.address} has taken {self._count()}, so none has the index {index}") from None
        if isinstance(chosen, int):
            return next(self._steps(chosen, 1))
        return list(self._steps(chosen.start, len(chosen))) if chosen.step == 1 else [self[one] for one in chosen]

    def __iter__(self) -> Iterator[Step]:
        for start in range(0, len(self), _SLICE_STEPS):
            yield from self._steps(start, _SLICE_STEPS)

    def __reversed__(self) -> Iterator[Step]:
        for start in reversed(range(0, len(self), _SLICE_STEPS)):
            yield from reversed(list(self._steps(start, _SLICE_STEPS)))

    def __repr__(self) -> str:
        return f"<History of {self.address!r}: {self._count()}>"

    def _count(self) -> str:
        return counted(len(self), "step") + (f" after {self.pruned:,} before the horizon" if self.pruned else "")

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return map(attrgetter(*self.columns), self)

    def cell(self, field: str | Sequence[str]) -> Cell:
        """All the versions of one field, which may be nested like "address.city", or lie in a table."""
        horizon = self._horizon if self._first else None
        return Cell(self.address, field_path(field), self._all, self._timeline, self._topics.graph, horizon)

    def fold_events(self, f: Callable[[Any, Any, T], T], initial: T) -> T:
        """Call `f(old, new, acc)` for each step that succeeded, with the states before and after it.

        A state is None where the vertex is not alive. A large table in it is a read-only mapping, not a dict, so that
        a step costs what it changed.
        """
        return fold_documents(self._timeline, self._rows["error"].to_pylist(), f, initial, self._first)

    def fold_commands(self, f: Callable[[Any, T], T], initial: T) -> T:
        """Call `f(command, acc)` for each step that succeeded, with its message as plain JSON."""
        steps = zip(self._rows["error"].to_pylist(), self._rows["command"].to_pylist(), strict=True)
        return fold_messages(steps, f, initial)

    def document(self, index: int) -> Mapping[str, Any] | None:
        """The state after a step, as `fold_events` gives it. At -1, the state before the first."""
        return self._timeline.document(self._first + index, views=True)

    def micros(self, column: str) -> pa.ChunkedArray:
        """Each step's `recorded_at` or `time` in microseconds, with no object made for a step."""
        return self._rows[column].cast(pa.int64())

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(*(self._all[name].to_pylist() for name in COLUMNS))

    def _steps(self, start: int, count: int) -> Iterator[Step]:
        rows = self._rows.slice(start, count)
        times = (map(to_datetime, rows[name].cast(pa.int64()).to_pylist()) for name in ("recorded_at", "time"))
        others = (
            rows[name].to_pylist()
            for name in ("version", "sender", "cause", "source", "input", "op", "command", "error")
        )
        for index, row in enumerate(zip(*times, *others, strict=True), self._first + start):
            recorded_at, time, version, sender, cause, source, input, op, command, error = row
            origin = origin_of(self._topics.commands, source, input, cause) if sender is None else None
            message = values.decode(command.encode())
            yield Step(
                version,
                recorded_at,
                time,
                sender,
                None if sender is None else cause,
                origin,
                op,
                message,
                error,
                self,
                index,
            )


def fold_documents(
    timeline: Timeline, errors: Iterable[str | None], f: Callable[[Any, Any, T], T], acc: T, start: int = 0
) -> T:
    """`errors` has an item for each step from `start` on."""
    document = timeline.document
    for index, error in enumerate(errors, start):
        if error is None:
            acc = f(document(index - 1, views=True), document(index, views=True), acc)
    return acc


def fold_messages(steps: Iterable[tuple[str | None, str]], f: Callable[[Any, T], T], acc: T) -> T:
    """Each step is its error and its message as JSON."""
    for error, message in steps:
        if error is None:
            acc = f(values.decode(message.encode()), acc)
    return acc
