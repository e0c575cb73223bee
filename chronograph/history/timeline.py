"""One vertex's document at each of its steps.

There is one working copy, which moves to the step that is asked for: forwards by applying table events, backwards by
undoing them. So a walk in either direction costs what the steps changed, whatever the size of the tables.
"""

import threading
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final, Literal, TypedDict

import msgspec
from msgspec import Raw

from chronograph.model import values
from chronograph.wire import patches
from chronograph.wire.steps import SMALL_STATE_BYTES, TableEvent

COLUMNS: Final = ("state", "removed", "patch", "tables")
"""Those of a step that change the document."""

COPIED_ENTRIES_MAX: Final = 64
"""A fold gets a table of up to so many entries as a dict, and a larger one as a `TableView`."""

_CLEAR = '[{"op":"replace","path":"","value":{}}]'
_read_operations = msgspec.json.Decoder(list[Raw]).decode


class TableRow(TypedDict):
    op: Literal["add", "replace", "remove"]
    table: str
    key: str | None
    value: str


Ending = tuple[str | None, dict[str, dict[str, Raw]]]
"""A vertex's state and tables after some steps."""


def step_patch(
    previous: str | None, state: str | None, removed: bool, logged: str | None, tables: Sequence[TableRow] | None
) -> str:
    """A step's minimal patch as JSON. `previous` is the last copy before it, or None if the vertex was not alive."""
    if removed:
        return "[]" if previous is None else _CLEAR
    if logged is None:
        # Without a logged patch, either both states are small and were copied, or the state did not change.
        copy = b"" if state is None else state.encode()
        small = 0 < len(copy) <= SMALL_STATE_BYTES
        logged = patches.diff((previous or "{}").encode(), copy).decode() if small else "[]"
    if not tables:
        return logged
    events = (TableEvent(row["op"], row["table"], row["key"], Raw(row["value"])) for row in tables)
    return msgspec.json.encode([*_read_operations(logged), *map(patches.table_operation, events)]).decode()


class Timeline:
    """Steps are indexed from 0. Any thread may ask."""

    def __init__(
        self,
        states: Sequence[str | None],
        removed: Sequence[bool],
        logged: Sequence[str | None],
        tables: Sequence[Sequence[TableRow] | None],
    ) -> None:
        self._states, self._removed, self._logged, self._events = states, removed, logged, tables
        self._anchors = [index for index, state in enumerate(states) if state is not None or removed[index]]
        self._changing = [index for index, events in enumerate(tables) if events or removed[index]]
        """The steps that may change a table."""
        self._folded = -1, b""
        self._tables: dict[str, dict[str, Raw]] = {}
        self._undo: list[list[tuple[dict[str, Any], str, Any]]] = []
        """For each of those that is applied to `_tables`: (mapping, key, the value it had or None)."""
        self.lock = threading.RLock()

    @classmethod
    def after(cls, before: Ending | None, *columns: Sequence[Any]) -> "Timeline":
        """Further steps of a vertex, from index 1. Index 0 stands for all that came before them."""
        state, tables = before or (None, {})
        first: tuple[Any, ...] = state, False, None, None
        timeline = cls(*((value, *column) for value, column in zip(first, columns, strict=True)))
        timeline._tables = tables
        return timeline

    def ending(self) -> Ending:
        last = len(self._states) - 1
        state = self.state(last)
        with self.lock:  # A copy, since a `TableView` that was kept moves the working one.
            tables = {name: dict(table) for name, table in self.tables(last).items()}
        return None if state is None else state.decode(), tables

    def patch(self, index: int) -> str:
        anchor = self._anchor(index - 1)
        previous = None if anchor is None else self._states[anchor]
        return step_patch(previous, self._states[index], self._removed[index], self._logged[index], self._events[index])

    def changes_table(self, index: int, name: str) -> bool:
        return self._removed[index] or any(event["table"] == name for event in self._events[index] or ())

    def state(self, index: int) -> bytes | None:
        """The state without its tables, or None if the vertex is not alive."""
        anchor = self._anchor(index)
        copy = None if anchor is None else self._states[anchor]
        if anchor is None or copy is None:
            return None
        start, state = self._folded
        if not anchor <= start <= index:
            start, state = anchor, copy.encode()
        if since := [patch.encode() for patch in self._logged[start + 1 : index + 1] if patch is not None]:
            state = patches.fold(state, since)
        self._folded = index, state
        return state

    def tables(self, index: int) -> dict[str, dict[str, Raw]]:
        """The working copy itself, which is right until the next call. Among threads, hold `lock`."""
        applied = bisect_right(self._changing, index)
        while len(self._undo) < applied:
            self._apply(self._changing[len(self._undo)])
        while len(self._undo) > applied:
            for mapping, key, value in reversed(self._undo.pop()):
                _assign(mapping, key, value)
        return self._tables

    def document(self, index: int, *, views: bool = False) -> dict[str, Any] | None:
        """A fresh dict of the state and its tables. With `views`, large tables are not copied."""
        state = self.state(index)
        if state is None:
            return None
        document: dict[str, Any] = values.decode(state)
        with self.lock:
            for name, table in self.tables(index).items():
                large = views and len(table) > COPIED_ENTRIES_MAX
                document[name] = TableView(self, index, name) if large else values.decode(values.encode(table))
        return document

    def _anchor(self, index: int) -> int | None:
        """The last step up to this one that copied the state or removed the vertex."""
        count = bisect_right(self._anchors, index)
        return self._anchors[count - 1] if count else None

    def _apply(self, index: int) -> None:
        tables = self._tables
        undo: list[tuple[dict[str, Any], str, Any]] = []
        if self._removed[index]:
            undo += [(tables, name, _assign(tables, name, None)) for name in list(tables)]
        else:
            for event in self._events[index] or ():
                name, key = event["table"], event["key"]
                if key is None:
                    undo.append((tables, name, _assign(tables, name, {})))
                else:
                    value = None if event["op"] == "remove" else Raw(event["value"])
                    undo.append((tables[name], key, _assign(tables[name], key, value)))
        self._undo.append(undo)


def _assign(mapping: dict[str, Any], key: str, value: Any) -> Any:
    """Set a key, or delete it with None. Returns what it held."""
    if value is None:
        return mapping.pop(key, None)
    held, mapping[key] = mapping.get(key), value
    return held


class TableView(Mapping[str, Any]):
    """A table as one step left it. It is read-only, equal to the same dict, and stays right if it is kept."""

    def __init__(self, timeline: Timeline, index: int, name: str) -> None:
        self._timeline, self._index, self._name = timeline, index, name

    def __getitem__(self, key: str) -> Any:
        with self._timeline.lock:
            return values.decode(bytes(self._entries()[key]))

    def __iter__(self) -> Iterator[str]:
        with self._timeline.lock:
            return iter(list(self._entries()))

    def __len__(self) -> int:
        with self._timeline.lock:
            return len(self._entries())

    def __repr__(self) -> str:
        return f"<table {self._name!r} of {len(self):,} entries>"

    def _entries(self) -> dict[str, Raw]:
        return self._timeline.tables(self._index)[self._name]
