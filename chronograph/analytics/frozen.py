"""A vertex as MapReduce and Pregel show it. Its state and edges rest as JSON until the user's function reads them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Final

import msgspec

from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.vertex import Addressed, Edge

NO_EDGES: Final = b"[]"


class Row(msgspec.Struct, gc=False):
    """One vertex as it is read. Two rows are equal if nothing that a function could see differs."""

    id: str
    behavior: str | None = None
    state: bytes | None = None
    degree: int = 0
    edges: bytes | memoryview | None = NO_EDGES
    """A JSON array, by target and label. None if it was held back, to keep a chunk small."""


class EdgesWanted(BaseException):
    """A function read edges that were held back. Its own `except Exception` must not catch this."""


class States(msgspec.Struct):
    """What it takes to give states their types. Unlike a graph's definition, it can be sent to another process."""

    types: Mapping[str, Any] = {}
    tables: frozenset[str] = frozenset()
    """History shows a table as a field, which a state's type does not have."""

    def decode(self, row: Row) -> Any:
        if row.state is None:
            return None
        state_type = self.types.get(row.behavior or "")
        if state_type is None:
            return values.decode(row.state)
        try:
            return values.decoder(state_type)(self._without_tables(row.state, state_type) if self.tables else row.state)
        except msgspec.ValidationError as error:
            raise InvalidValue(
                f"the state of {row.id} does not fit {state_type.__name__}: {error}; "
                "to read it as a dict, connect without the code: cg.connect(name, url)"
            ) from None

    def _without_tables(self, state: bytes, state_type: Any) -> bytes:
        declared = state_type.__struct_encode_fields__
        fields = _decode_fields(state).items()
        return values.encode({name: raw for name, raw in fields if name in declared or name not in self.tables})


class _End(msgspec.Struct, gc=False):
    target: str


_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_edges = msgspec.json.Decoder(list[Edge]).decode
_decode_ends = msgspec.json.Decoder(list[_End]).decode


class Edges(Collection[Edge]):
    """Outgoing edges, by target and label. `len(edges)` and `target in edges` take constant time."""

    __slots__ = ("_decoded", "_json", "_size", "_targets")

    def __init__(self, size: int, json: bytes | memoryview | None, decoded: list[Edge] | None = None) -> None:
        self._size = size
        self._json = json
        self._decoded = decoded
        self._targets: set[str] | None = None

    def targets(self) -> list[str]:
        """Each edge's target. Cheaper than reading the edges."""
        ends = _decode_ends(self._text()) if self._decoded is None else self._decoded
        return [end.target for end in ends]

    def _text(self) -> bytes | memoryview:
        if self._json is None:
            raise EdgesWanted
        return self._json

    def _list(self) -> list[Edge]:
        if self._decoded is None:
            self._decoded = _decode_edges(self._text())
        return self._decoded

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Edge]:
        return iter(self._decoded or self._list())

    def __getitem__(self, index: int) -> Edge:
        return self._list()[index]

    def __contains__(self, target: object) -> bool:
        return self.reach(target) if isinstance(target, str) else target in self._list()

    def reach(self, target: str) -> bool:
        if self._targets is None:
            self._targets = set(self.targets())
        return target in self._targets

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Edges | list | tuple) and self._list() == list(other)

    def __repr__(self) -> str:
        return f"<{self._size} edges>"


UNREAD: Final = object()


class FrozenVertex(Addressed):
    """One vertex of a snapshot or a view."""

    __slots__ = ("_row", "_state", "_states", "edges", "id")

    id: str

    def __init__(self, row: Row, states: States) -> None:
        self.id = row.id
        self.edges = Edges(row.degree, row.edges)
        self._row = row
        self._states = states
        self._state: Any = UNREAD

    @property
    def state(self) -> Any:
        """A copy: typed where the graph's code is at hand, else a dict. None if it is only the end of an edge."""
        if self._state is UNREAD:
            self._state = self._states.decode(self._row)
        return self._state

    def table(self, name: str) -> dict[str, Any]:
        """A copy of one of its tables, as JSON values."""
        raw = _decode_fields(self._row.state or b"{}").get(name)
        return {} if raw is None else dict(values.decode(bytes(raw)))

    def __repr__(self) -> str:
        return f"<vertex {self.id}>"
