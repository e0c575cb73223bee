"""Blocks of steps: the `events` topic. One block is one shard's share of one batch."""

from collections.abc import Iterator, Sequence
from typing import Final, Literal

import msgspec
from msgspec import Raw

from chronograph.model.errors import LogDamaged
from chronograph.wire.avro import Schema
from chronograph.wire.control import Agenda, Settings
from chronograph.wire.parts import Joiner
from chronograph.wire.records import Record
from chronograph.wire.stamps import NEVER, epoch_of

_SCHEMA = Schema("steps")

NO_COPY: Final = b"null"
"""In the state column: the step failed, changed a large state by a patch, or left a vertex not alive."""
REMOVED: Final = b"false"
"""In the state column: the step removed the vertex, with its tables, edges and timers."""

UNSENT_OPS: Final = ("timer", "notify", "accumulate", "resent", "result")
"""A step with such an op names a cause, though no message from that was in flight."""

SMALL_STATE_BYTES: Final = 1024
"""A step that leaves a state of at most this size always logs a copy of it."""

SEPARATORS: Final = (
    dict.fromkeys(("vertex", "version", "time", "sender", "cause", "source", "changes"), b",")
    | dict.fromkeys(("edge_step", "edge_target", "edge_label", "edge_count", "edge_time"), b",")
    | dict.fromkeys(("command", "state", "edge_props"), b",\n")
)
"""What stands between the values of each column."""


class Ledger(msgspec.Struct):
    """A shard's counters. Those in its last block say where the next owner goes on."""

    sent: list[int]
    """Messages sent to each shard."""
    handled: list[int]
    """Messages handled from each shard."""
    blocks: int = 0
    """Blocks written, so this block's number from 1."""
    steps: int = 0
    clock: int = 0
    """Hybrid logical clock in nanoseconds: at least the last step's."""
    commands: int = 0
    """The next offset to read in `commands`."""
    messages: int = 0
    """Every message below this offset of `messages` is handled."""
    closed: int = -1
    """The last closed epoch."""
    owed: dict[int, dict[int, int]] = {}
    """By stamp and target shard, `sent` as of that stamp's last message, until it is reported to the coordinator."""
    frontier: int = 0
    """All work before this stamp is known to be complete."""
    held: int = NEVER
    """The earliest stamp of a notification or a pending call."""
    ordered: bool = False
    stepped: int = -1
    notified: int = -1
    """The latest epochs with a step, and with a request for a notification."""
    ended: tuple[int, list[int]] = (-1, [])
    """On shard 0: the last complete epoch, and each shard's steps as it became so."""
    closing: int = -1
    """The last epoch whose marker was read. It closes once ingress has caught up."""
    ingress: dict[str, int] = {}
    """The next offset to read in each `topic:partition` of other systems."""
    incarnations: dict[str, str] = {}
    """For each of those, which topic of that name the offset belongs to."""
    calls: int = 0
    """Pending calls."""
    callers: list[str] = []
    """A few of the I/O vertices that have had some for longest."""
    askers: dict[str, list[str]] = {}
    """By `version address`, the tokens of the clients that repeated a pending call's id."""
    shapes: dict[str, int] = {}
    """For each kind with migrations, the version of the states that this block's steps wrote."""
    stalled: str = ""
    """Why this shard's worker holds records back, for a client that waits."""
    control: int = 0
    """On shard 0: the next offset to read in `control`."""
    marked: int = 0
    """The latest operation whose marker was read."""
    paused: bool = False
    batch_seconds: float | None = None
    """A copy of that parameter, for controllers, which read only the last block."""

    def widen(self, shards: int) -> None:
        """Count for so many shards, of a graph that may have grown."""
        self.sent, self.handled = widened(self.sent, shards), widened(self.handled, shards)


def widened(counts: list[int], length: int, fill: int = 0) -> list[int]:
    return counts + [fill] * (length - len(counts))


class Progress(msgspec.Struct):
    """What the coordinator knows from each shard's latest report."""

    closed: list[int]
    held: list[int]
    wanted: list[int]
    steps: list[int]
    handled: list[list[int]]
    """By target, then source."""
    waiting: list[tuple[int, int, int, int]] = []
    """(stamp, source, target, count): the stamp is open until the target has handled that many from the source."""
    frontier: int = 0


class TableEvent(msgspec.Struct, array_like=True, gc=False):
    """One JSON Patch operation at `/table/key`. With no key it adds the empty table."""

    op: Literal["add", "replace", "remove"]
    table: str
    key: str | None
    value: Raw = Raw(b"null")


class MemoEvent(msgspec.Struct, array_like=True, gc=False):
    """Sets an entry that a programming model keeps with a vertex, outside its state. With None it drops the entry.

    With an empty key, the whole memo moves into the one that `value` names.
    """

    memo: str
    key: str
    value: str | None


class TimerEvent(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """With no due time, the timer fired or was cancelled. A notification is due at a stamp."""

    name: str
    due: int | None = None
    message: Raw = Raw(b"null")
    time: int | None = None
    op: str = "timer"
    after: int | None = None
    """The delay from which its due time came. A replay keeps that time if its code asks for the same."""


class Seen(msgspec.Struct, array_like=True, gc=False):
    """A command's id, remembered so that a repeat is dropped and gets the same reply."""

    id: str
    until: int
    reply: Raw = Raw(b"null")


class Change(msgspec.Struct, omit_defaults=True, gc=False):
    """What a step did beyond its columns. Most steps have none."""

    step: int
    """The step's index in its block."""
    op: str | None = None
    """What ran in the behaviour's place, or timer, notify or resent; None for a plain message."""
    error: str | None = None
    """Set if the step failed. It then used up a version, and the timer that caused it, and did nothing else."""
    behavior: str | None = None
    """The behaviour it became. Until then, and again after a removal, a vertex has its kind's."""
    patch: Raw = Raw()
    """The minimal JSON Patch from the previous state, whenever that or the new one is large."""
    tables: Sequence[TableEvent] = ()
    timers: Sequence[TimerEvent] = ()
    notes: Sequence[TimerEvent] = ()
    """Notifications."""
    memos: Sequence[MemoEvent] = ()
    seen: Seen | None = None


class Turn(msgspec.Struct, array_like=True, gc=False):
    """Consecutive steps of one stamp. The first has this clock, and each next one a nanosecond more."""

    count: int
    clock: int
    stamp: int


class StepBlock(msgspec.Struct):
    """A block with its columns still encoded, so that a reader decodes only those it needs.

    `schemas/steps.avsc` describes each. `command`, `state` and `edge_props` hold one value a line.
    """

    ledger: Ledger
    batch: list[tuple[int, int]]
    turns: list[Turn]
    vertex: bytes
    version: bytes
    time: bytes
    sender: bytes
    cause: bytes
    source: bytes
    command: bytes
    state: bytes
    edge_step: bytes
    edge_target: bytes
    edge_label: bytes
    edge_count: bytes
    edge_time: bytes
    edge_props: bytes
    changes: bytes
    progress: Progress | None
    links: list[bytes] = []
    """The block's first steps, packed. The columns lack them until `unpacked`."""
    loads: dict[str, int] = {}
    agenda: Agenda | None = None
    settings: list[tuple[int, Settings]] = []
    arrived: list[bytes] = []
    departed: list[str] = []

    @property
    def count(self) -> int:
        return sum(turn.count for turn in self.turns)

    def read_changes(self) -> list[Change]:
        return _read_changes(self.changes)

    def unpacked(self) -> "StepBlock":
        """With every step in the columns."""
        if not self.links:
            return self
        from chronograph.wire.links import read_links  # Arrow is slow to import.

        stretches, first = [], 0
        for links in map(read_links, self.links):
            stretches.append(links.columns(first))
            first += links.bulk.count
        stretches.append({name: getattr(self, name)[1:-1] for name in SEPARATORS})
        columns = {
            name: b"[%b]" % between.join([stretch[name] for stretch in stretches if stretch[name]])
            for name, between in SEPARATORS.items()
        }
        return msgspec.structs.replace(self, links=[], **columns)

    def encode(self) -> bytes:
        fields = msgspec.structs.asdict(self)
        for name in _PARSED:
            fields[name] = msgspec.json.encode(fields[name])
        return _SCHEMA.encode(fields)

    @classmethod
    def decode(cls, data: bytes) -> "StepBlock":
        fields = _SCHEMA.decode(data)
        try:
            for name, read in _PARSED.items():
                fields[name] = read(fields[name])
        except msgspec.DecodeError as error:
            raise LogDamaged(f"a block of steps cannot be read: {error}") from error
        return cls(**fields)


_read_changes = msgspec.json.Decoder(list[Change]).decode
_PARSED = {
    "ledger": msgspec.json.Decoder(Ledger).decode,
    "batch": msgspec.json.Decoder(list[tuple[int, int]]).decode,
    "turns": msgspec.json.Decoder(list[Turn]).decode,
    "progress": msgspec.json.Decoder(Progress | None).decode,
    "loads": msgspec.json.Decoder(dict[str, int]).decode,
    "agenda": msgspec.json.Decoder(Agenda | None).decode,
    "settings": msgspec.json.Decoder(list[tuple[int, Settings]]).decode,
    "departed": msgspec.json.Decoder(list[str]).decode,
}


class BlockStream:
    """Turns one partition of `events` into blocks, and checks that none is missing or doubled.

    `blocks` and `offset` say where the last whole block ended, and so where a later stream can start.
    """

    def __init__(self, blocks: int = 0, offset: int = 0, *, unpack: bool = True) -> None:
        self._unpack = unpack
        self.blocks = blocks
        self.offset = offset
        self._joiner = Joiner()

    def add(self, record: Record) -> StepBlock | None:
        data = self._joiner.add(record)
        if data is None:
            return None
        block = StepBlock.decode(data)
        if block.ledger.blocks != self.blocks + 1:
            raise LogDamaged(
                f"{record.topic()} partition {record.partition()} has block {block.ledger.blocks} at offset "
                f"{record.offset()}, where block {self.blocks + 1} belongs; restore the topic from a backup"
            )
        self.blocks += 1
        self.offset = record.offset() + 1
        return block.unpacked() if self._unpack else block


def step_epochs(block: StepBlock) -> Iterator[int]:
    """The epoch of each step in the columns. Packed links are a turn each."""
    for turn in block.turns[len(block.links) :]:
        yield from [epoch_of(turn.stamp)] * turn.count
