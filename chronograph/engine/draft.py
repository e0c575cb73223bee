"""All that one shard has done in the current batch."""

from operator import itemgetter

import msgspec

from chronograph.engine.edges import EdgeEvent
from chronograph.wire.columns import join_lines
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import Parcel, Row
from chronograph.wire.records import Outgoing
from chronograph.wire.steps import Change, Ledger, Progress, StepBlock, Turn

_encode = msgspec.json.Encoder().encode
_COLUMNS = [itemgetter(index) for index in range(5)]


class Draft(msgspec.Struct):
    # One entry for each step.
    rows: list[Row] = []
    sources: list[int] = []
    versions: list[int] = []
    states: list[bytes] = []

    turns: list[Turn] = []
    edge_steps: list[int] = []
    edges: list[EdgeEvent] = []
    changes: list[Change] = []
    progress: Progress | None = None

    parcels: dict[int, list[Parcel]] = {}
    """What it sent, by target shard."""
    emitted: list[Outgoing] = []
    letters: list[DeadLetter] = []
    replies: list[tuple[str, bytes, str | None]] = []
    """(token, value, error)."""
    moved: bool = False
    """Whether the ledger changed, and so needs a block."""

    def block(self, ledger: Ledger, batch: list[tuple[int, int]]) -> StepBlock:
        vertex, command, time, sender, cause = (list(map(column, self.rows)) for column in _COLUMNS)
        target, label, count, latest, props = (list(map(column, self.edges)) for column in _COLUMNS)
        return StepBlock(
            ledger=ledger,
            batch=batch,
            turns=self.turns,
            vertex=_encode(vertex),
            version=_encode(self.versions),
            time=_encode(time),
            sender=_encode(sender),
            cause=_encode(cause),
            source=_encode(self.sources),
            command=join_lines(command),
            state=join_lines(self.states),
            edge_step=_encode(self.edge_steps),
            edge_target=_encode(target),
            edge_label=_encode(label),
            edge_count=_encode(count),
            edge_time=_encode(latest),
            edge_props=join_lines(props),
            changes=_encode(self.changes),
            progress=self.progress,
        )
