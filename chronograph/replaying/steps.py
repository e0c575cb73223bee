"""Recorded steps as objects, on which a replay notes what becomes of each."""

from typing import NamedTuple

import msgspec

from chronograph.engine.edges import EdgeEvent
from chronograph.engine.store import edges_by_step
from chronograph.wire.columns import split_lines
from chronograph.wire.control import Settings
from chronograph.wire.messages import Row, sender_of
from chronograph.wire.steps import NO_COPY, UNSENT_OPS, Change, StepBlock


class Delivery(NamedTuple):
    """A row that is to run."""

    row: Row
    source: int
    stamp: int


class Step(msgspec.Struct, gc=False, eq=False):
    """With no version, it is a message that is still in flight where history ends."""

    row: Row
    source: int
    stamp: int
    version: int = 0
    state: bytes = NO_COPY
    change: Change | None = None
    edges: list[EdgeEvent] | None = None

    instead: Row | None = None
    """What its sender, run again, sent in its place."""
    void: bool = False
    """Its message is no longer sent, or does not wait for this place."""
    ahead: "Step | None" = None
    """While its message is on its way: the one before it from the same sender to the same target."""
    followers: list[Delivery] | None = None
    """New messages between the two, which must not overtake it."""

    @property
    def op(self) -> str | None:
        return None if self.change is None else self.change.op

    @property
    def failed(self) -> bool:
        return self.change is not None and self.change.error is not None

    @property
    def was_sent(self) -> bool:
        """Whether it is a message that the step which it names as its cause sent."""
        return sender_of(self.row) is not None and (self.change is None or self.change.op not in UNSENT_OPS)


class Stretch(msgspec.Struct):
    """One turn of a shard or, with no steps, the end of a block. No step of a turn caused another of it."""

    clock: int
    steps: list[Step]
    shapes: dict[str, int]
    settings: Settings | None = None
    """At a block's end, only if the block changed them."""
    frontier: int = 0
    """All work before this stamp is known to lie earlier on the tape."""
    stamp: int = 0


def read_steps(block: StepBlock) -> list[Step]:
    """The block MUST be unpacked."""
    decode = msgspec.json.decode
    vertex, time, sender, cause = map(decode, (block.vertex, block.time, block.sender, block.cause))
    rows = zip(vertex, split_lines(block.command), time, sender, cause, [None] * len(vertex), strict=True)
    stamps = [turn.stamp for turn in block.turns for _ in range(turn.count)]
    steps = list(map(Step, rows, decode(block.source), stamps, decode(block.version), split_lines(block.state)))
    for change in block.read_changes():
        steps[change.step].change = change
    for index, own in edges_by_step(block).items():
        steps[index].edges = own
    return steps
