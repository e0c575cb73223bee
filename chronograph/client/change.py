"""What `g.watch` yields."""

from datetime import datetime
from typing import Any

import msgspec

from chronograph.model.addresses import key_of, kind_of


class EdgeChange(msgspec.Struct, frozen=True):
    op: str
    """`link` or `unlink`."""
    target: str
    label: str
    props: dict[str, Any] | None


class Change(msgspec.Struct, frozen=True):
    """One committed step. It has the fields of a record in the change feed."""

    vertex: str
    version: int
    recorded_at: datetime
    time: datetime
    """Event time."""
    sender: str | None
    command: Any
    state: Any
    """After the step, without tables; None if the vertex is not alive. Typed where the graph's code is at hand."""
    op: str | None
    """As on a step of `history`: the built-in command, or a word like "timer"; None for a plain message."""
    error: str | None
    edges: list[EdgeChange]
    tables: list[dict[str, Any]]
    """What the step did to tables, as a JSON Patch."""

    @property
    def kind(self) -> str:
        return kind_of(self.vertex)

    @property
    def key(self) -> str:
        return key_of(self.vertex)
