"""All that one shard has done in the current batch."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from chronograph.engine.edges import EdgeEvent
from chronograph.wire.columns import lines
from chronograph.wire.control import Agenda, Settings
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import Parcel, Row
from chronograph.wire.records import Outgoing
from chronograph.wire.steps import SEPARATORS, Change, Ledger, Progress, StepBlock, Turn

if TYPE_CHECKING:
    from chronograph.wire.links import Links

_encode = msgspec.json.Encoder().encode
_VALUES = ("vertex", "version", "time", "sender", "cause", "source", "changes")
_EDGE_VALUES = ("edge_step", "edge_target", "edge_label", "edge_count", "edge_time")
_AS_THEY_ARE = ("turns", "progress", "links", "loads", "agenda", "settings", "arrived", "departed")


class Draft(msgspec.Struct):
    # One entry for each step since the last `pack`.
    rows: list[Row] = []
    sources: list[int] = []
    versions: list[int] = []
    states: list[bytes] = []
    # The rest of those steps.
    edge_steps: list[int] = []
    edges: list[EdgeEvent] = []
    changes: list[Change] = []

    packed: int = 0
    pieces: defaultdict[str, list[bytes]] = msgspec.field(default_factory=lambda: defaultdict(list))
    """The packed steps, by column."""
    links: list[bytes] = []
    """The steps of bulk commands that came before all those."""
    loads: dict[str, int] = {}
    turns: list[Turn] = []
    progress: Progress | None = None
    agenda: Agenda | None = None
    settings: list[tuple[int, Settings]] = []
    arrived: list[bytes] = []
    departed: list[str] = []

    parcels: defaultdict[int, deque[Parcel]] = msgspec.field(default_factory=lambda: defaultdict(deque))
    """What it sent and may be unhandled still, by target shard."""
    emitted: list[Outgoing] = []
    letters: list[DeadLetter] = []
    replies: list[tuple[str, bytes, str | None]] = []
    """(token, value, error)."""
    uncopied: dict[int, bytes] = {}
    """For the change feed: by step, the states that the state column lacks."""
    on_commit: list[Callable[[], object]] = []
    moved: bool = False
    """Whether the ledger changed, and so needs a block."""
    awaited: bool = False
    """Whether a `get` or a control operation waits for the batch."""

    @property
    def steps(self) -> int:
        return self.packed + len(self.states)

    def pack(self, unless_under: int = 1) -> None:
        """Encode the latest steps. Doing so early finds their objects in the processor's cache, and frees them."""
        if len(self.states) < unless_under:
            return
        pieces = self.pieces
        vertex, command, time, sender, cause, _ = zip(*self.rows, strict=True)
        columns = vertex, self.versions, time, sender, cause, self.sources, self.changes
        for name, column in zip(_VALUES, columns, strict=True):
            if column:
                pieces[name].append(_encode(column)[1:-1])
        pieces["command"].append(lines(command))
        pieces["state"].append(lines(self.states))
        if self.edges:
            *edge_columns, props = zip(*self.edges, strict=True)
            for name, column in zip(_EDGE_VALUES, (self.edge_steps, *edge_columns), strict=True):
                pieces[name].append(_encode(column)[1:-1])
            pieces["edge_props"].append(lines(props))
        self.packed = self.steps
        self.rows, self.sources, self.versions, self.states = [], [], [], []
        self.edge_steps, self.edges, self.changes = [], [], []

    def add_links(self, links: "Links") -> None:
        """They stay packed unless other steps have come before them."""
        self.pack()
        if self.pieces:
            for name, stretch in links.columns(self.packed).items():
                self.pieces[name].append(stretch)
        else:
            self.links.append(msgspec.msgpack.encode(links))
        self.packed += links.bulk.count

    def block(self, ledger: Ledger, batch: list[tuple[int, int]]) -> StepBlock:
        self.pack()
        columns: dict[str, Any] = {
            name: b"[%b]" % between.join(self.pieces.get(name, ())) for name, between in SEPARATORS.items()
        }
        return StepBlock(ledger, batch, **columns, **{name: getattr(self, name) for name in _AS_THEY_ARE})
