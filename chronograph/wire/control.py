"""Control: the records of its topic, what the shards tell each other, and what they keep. JSON rests here as text."""

from collections.abc import Callable
from typing import Final, Literal

import msgspec
from msgspec.structs import replace

from chronograph.model.control import BATCH_SECONDS
from chronograph.wire.records import partition_of, partitioner

TIMED_OUT: Final = "timed out"
"""Starts the error of an operation that was given up, and changed nothing."""


class Order(msgspec.Struct, omit_defaults=True):
    name: str
    arguments: str
    blocking: bool = False
    urgent: bool = False
    number: int = 0
    """The offset of its ticket, plus one."""
    shards: int = 0
    """How many there were as it started. A shard's worker may not know of the latest yet."""


class Ticket(msgspec.Struct, tag="ticket", omit_defaults=True):
    order: Order
    patience: float
    """For how many seconds it may keep the other blocking operations, or the graph, waiting."""
    deadline: int | None = None
    """It does not start after this microsecond."""
    partitions: int = 0
    reply: str | None = None
    reason: str = ""
    marks: int | None = None
    """To how many partitions its caller writes markers."""


class Cancel(msgspec.Struct, tag="cancel"):
    """Its caller has given up. That ends an operation unless a shard may have acted on it."""

    number: int


class Outcome(msgspec.Struct, tag="outcome", omit_defaults=True):
    number: int
    result: str = "null"
    error: str | None = None


class Decision(msgspec.Struct, tag="decision"):
    """What a controller did, and why."""

    controller: str
    action: str
    reason: str


Entry = Ticket | Cancel | Outcome | Decision
read_entry = msgspec.json.Decoder(Entry).decode


class Placement(msgspec.Struct):
    partitions: int
    """Vertices are spread over so many shards by their hash. A graph that has just grown has more."""
    moved: dict[str, int] = {}

    def locator(self) -> Callable[[bytes, int], int]:
        """`f(address_as_utf8, partitions)` gives a vertex's shard. Until one is moved, it is no Python function."""
        moved = {address.encode(): shard for address, shard in self.moved.items()}
        hashed = partitioner()
        return (lambda key, count: moved[key] if key in moved else hashed(key, count)) if moved else hashed


class Amendment(msgspec.Struct, omit_defaults=True):
    """What an operation changes in the settings."""

    params: dict[str, str] = {}
    versions: dict[str, int] = {}
    paused: bool | None = None
    partitions: int = 0
    moved: dict[str, int] = {}

    def __or__(self, other: "Amendment") -> "Amendment":
        return Amendment(
            self.params | other.params,
            self.versions | other.versions,
            self.paused if other.paused is None else other.paused,
            max(self.partitions, other.partitions),
            self.moved | other.moved,
        )


class Settings(Placement):
    """All that operations have set on a shard. It is replaced, never changed."""

    params: dict[str, tuple[int, str]] = {}
    """Each with the number of the operation that set it."""
    versions: dict[str, int] = {}
    paused: bool = False
    effects: bool = True
    """False in a branch that leaves the outside world alone."""

    @property
    def batch_seconds(self) -> float | None:
        return float(self.params[BATCH_SECONDS][1]) if BATCH_SECONDS in self.params else None

    def amended(self, amendment: Amendment, number: int) -> "Settings":
        partitions = amendment.partitions or self.partitions
        moved = self.moved | amendment.moved
        newer = {name: (number, value) for name, value in amendment.params.items()}
        return replace(
            self,
            partitions=partitions,
            moved={address: to for address, to in moved.items() if to != partition_of(address.encode(), partitions)},
            params=self.params | {name: new for name, new in newer.items() if new >= self.params.get(name, new)},
            versions=self.versions | amendment.versions,
            paused=self.paused if amendment.paused is None else amendment.paused,
        )


class Counts(msgspec.Struct, array_like=True):
    """A resting shard's messages to and from each shard, the one that brings these included."""

    sent: list[int]
    handled: list[int]


class Answer(msgspec.Struct, omit_defaults=True):
    """Whatever a shard tells the coordinator about an operation."""

    result: str = "null"
    error: str | None = None
    amendment: Amendment | None = None
    counts: Counts | None = None


class Welcome(msgspec.Struct):
    """What a new shard starts from."""

    settings: Settings
    closed: int
    frontier: int
    marked: int


class Remainder(msgspec.Struct):
    """Ends a hand-over from one shard to another, with the parts of the ledger that go along."""

    stepped: int
    notified: int
    ingress: dict[str, int] = {}
    incarnations: dict[str, str] = {}
    askers: dict[str, list[str]] = {}


class Run(msgspec.Struct):
    """An operation under way, at the coordinator."""

    ticket: Ticket
    stage: Literal["starting", "growing", "draining", "cut", "applying"] = "starting"
    answers: dict[int, Answer] = {}
    """To the current stage, by shard."""
    until: int | None = None
    result: str = "null"


class Agenda(msgspec.Struct, omit_defaults=True):
    """A shard's part in the operations under way."""

    waiting: list[Order] = []
    """For their markers in `commands`."""
    passed: dict[int, int] = {}
    """By other shard: it has passed on all its commands from before the markers up to this one."""
    relayed: tuple[int, int] = (0, 0)
    """The marker of which this shard last told the others so, and how many shards there were."""
    checkpoints: dict[int, Answer | None] = {}
    """The operations that want one, and what to answer then."""
    holder: Order | None = None
    """The blocking operation."""
    stage: Literal["", "draining", "due", "cut", "moving", "applied"] = ""
    sends: list[tuple[str, str, str | None]] = []
    """(target, message, op), until the holder lets go."""
    suspects: list[str] | None = None
    """The vertices whose place may have changed. None stands for all."""
    peers: int = 0
    """How many shards take part in the hand-over."""
    heard: list[int] = []
    """Those that have handed over all they had for this one."""
    handed: bool = False
    welcomed: bool = False
    members: int = 0
    """On the coordinator, once the graph has grown: how many shards take part."""
    runs: dict[int, Run] = {}
