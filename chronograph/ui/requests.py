"""What the page may ask. The bounds here keep every answer small."""

from typing import TYPE_CHECKING, Annotated, Final

from msgspec import Meta, Struct

from chronograph.model.limits import ADDRESS_BYTES_MAX
from chronograph.model.times import to_micros
from chronograph.ui.queries import Clock
from chronograph.ui.surroundings import Rank

if TYPE_CHECKING:
    from chronograph.client.connection import Connection
    from chronograph.client.snapshot import Snapshot
    from chronograph.client.view import View

ROOTS_MAX: Final = 40

_Text = Annotated[str, Meta(max_length=ADDRESS_BYTES_MAX)]
_Count = Annotated[int, Meta(ge=0, le=2**53)]
_Coordinate = Annotated[float, Meta(ge=-1e6, le=1e6)]


class When(Struct, kw_only=True):
    clock: Clock = "recorded"
    at: str | None = None
    """In ISO 8601. None is the latest."""

    @property
    def micros(self) -> int | None:
        return None if self.at is None else to_micros(self.at)

    def snapshot(self, g: "Connection", latest: "Snapshot") -> "Snapshot":
        """The steps that count. By event time, any step may."""
        return g.snapshot(at=self.at) if self.at is not None and self.clock == "recorded" else latest

    def view(self, snapshot: "Snapshot") -> "View":
        return snapshot.as_of(self.at) if self.at is not None and self.clock == "event" else snapshot


class Overview(Struct):
    clock: Clock | None = None
    start: str | None = None
    end: str | None = None
    bins: Annotated[int, Meta(ge=1, le=1000)] = 200
    advance: bool = True
    """Whether to look for new steps first."""


class Search(Struct):
    text: _Text = ""


class Draw(When):
    roots: Annotated[list[_Text], Meta(min_length=1, max_length=ROOTS_MAX)]
    size: _Text | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 40
    rank: Rank = "strongest"
    before: dict[str, tuple[_Coordinate, _Coordinate]] = {}
    """Where the vertices on the page are."""


class Vertex(When):
    address: _Text
    skip: _Count = 0


class Edges(Vertex):
    text: _Text = ""


class Series(Struct):
    address: _Text
    field: _Text
    clock: Clock = "recorded"


class Trace(Struct):
    address: _Text
    version: _Count


class Health(Struct):
    seconds: Annotated[float, Meta(ge=0, le=5)] = 0


class Sql(When):
    query: Annotated[str, Meta(max_length=100_000)]
