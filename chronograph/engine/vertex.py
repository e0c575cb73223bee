"""The `v` that a behaviour gets. It collects what a step does, and changes nothing."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, MutableMapping
from datetime import datetime
from random import Random
from typing import Any, Literal

import msgspec

from chronograph.engine.calls import Calls, accept
from chronograph.engine.edges import NO_PROPS, EdgeDraft
from chronograph.engine.params import Params
from chronograph.engine.store import Cell, Store
from chronograph.engine.tables import TableDraft
from chronograph.model import values
from chronograph.model.addresses import TOPIC_NAME, as_text, check_address, check_text, kind_of
from chronograph.model.behavior import Behavior
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import MIB, SHALLOW_BYTES, STEP_BYTES_MAX
from chronograph.model.times import Duration, check_micros, duration_micros, to_datetime, to_micros
from chronograph.model.types import Builtin
from chronograph.model.values import CODEC_ERRORS, encode
from chronograph.model.vertex import Vertex
from chronograph.wire import stamps
from chronograph.wire.commands import pack, pack_object
from chronograph.wire.messages import Options, Row, sender_of
from chronograph.wire.records import ANY_PARTITION, Outgoing
from chronograph.wire.steps import MemoEvent, TimerEvent

_ROW_BYTES = 64
_PLAIN_ROW_BYTES = 128
"""What a short message is taken to weigh, which saves weighing it."""


class Effects(msgspec.Struct):
    """What a step does beside changing state and sending. A step that does no more never makes one."""

    options: Options | None = None
    edges: EdgeDraft | None = None
    tables: dict[str, TableDraft] = {}
    timers: dict[str, TimerEvent] = {}
    notes: dict[str, TimerEvent] = {}
    memos: list[MemoEvent] = []
    emitted: list[Outgoing] = []
    answers: list[tuple[str, bytes, str | None]] = []
    """(token, value, error), for clients whose reply an earlier step put off."""
    answerable: str | None = None
    """The token of such a client, to be told if this step fails."""
    behavior: Behavior | None = None
    removed: bool = False
    inert: bool = False
    """The step leaves a vertex that is not alive as it is."""
    loaded: bool = False
    """The step is a link of a bulk command, and not its first. Only set where there is a hook."""
    reply: bytes = b"null"
    random: Random | None = None
    spawned: int = 0
    layer: Any = None
    """A programming model's own notes on this step."""


def note_name(due: int, body: bytes, op: str) -> str:
    """Equal requests for a notification have one name, whatever the order of their keys."""
    if b"{" in body:
        body = msgspec.json.encode(values.decode(body), order="sorted")
    return f"{due} {op} {body.decode() if len(body) <= 64 else hashlib.blake2b(body, digest_size=16).hexdigest()}"


class LiveVertex(Vertex[Any]):
    """One object serves every step: the stepper points it at each row and cell in turn."""

    __slots__ = (
        "_boxes",
        "_calls",
        "_cell",
        "_deadline",
        "_decoders",
        "_definition",
        "_effects",
        "_locate",
        "_partitions",
        "_room",
        "_row",
        "_stamp",
        "_store",
        "_wall",
    )

    _row: Row
    _cell: Cell
    _calls: Calls
    _store: Store
    _locate: Callable[[bytes, int], int]
    _partitions: int
    _stamp: int
    _deadline: float
    """The tick at which the turn ends."""
    _room: int
    """Bytes that the batch may still take on. Below 0 it ends with this step."""

    def __init__(self, definition: Definition, wall: Callable[[], int]) -> None:
        self._definition = definition
        self._wall = wall
        self._boxes: defaultdict[int, list[Row]] = defaultdict(list)
        self._effects: Effects | None = None
        self._decoders: dict[type, values.Decode] = {dict: values.decode}

    def __repr__(self) -> str:
        return f"<vertex {self.id!r} at version {self.version}>"

    @property
    def id(self) -> str:
        return self._row[0]

    @property
    def key(self) -> str:
        return self._row[0].partition("/")[2]

    @property
    def version(self) -> int:
        return self._cell.version + 1

    @property
    def sender(self) -> str | None:
        return sender_of(self._row)

    @property
    def time(self) -> datetime:
        return to_datetime(self._row[2])

    @property
    def epoch(self) -> int:
        return stamps.epoch_of(self._stamp)

    @property
    def round(self) -> int:
        return stamps.round_of(self._stamp)

    @property
    def edges(self) -> EdgeDraft:
        effects = self._effects or self._more()
        if effects.edges is None:
            extras = self._cell.extras
            effects.edges = EdgeDraft(extras.open_edges() if extras else None)
        return effects.edges

    @property
    def random(self) -> Random:
        effects = self._more()
        if effects.random is None:
            effects.random = Random(f"{self.version} {self.id}")
        return effects.random

    @property
    def params(self) -> Mapping[str, Any]:
        return Params(self._store)

    def table(self, name: str, type: Any = None) -> MutableMapping[str, Any]:
        tables = self._more().tables
        read = values.decode if type is None else values.decoder(type)
        if name not in tables:
            name = as_text(name, "a table's name")
            tables[name] = TableDraft(name, self._cell.extras, read)
        elif type is not None and tables[name].read is not read:
            raise InvalidValue(f"the table {name!r} was opened with another type earlier in this step")
        return tables[name]

    def send(self, target: str, msg: Any) -> None:
        # The common case, without a call of ours. All else, and every error, takes the general way.
        try:
            key = target.encode()
            body = encode(msg)
            copy = self._decoders[type(msg)](body)
            plain = copy == msg and len(body) + len(key) <= SHALLOW_BYTES and 47 in key and key[0] != 47
        except (*CODEC_ERRORS, KeyError, AttributeError):
            plain = False
        if not plain or type(target) is not str:
            key = check_address(target)
            target = key.decode()
            body, copy = self._pack(msg)
            self._room -= len(body) + len(key)
        row, locate = self._row, self._locate
        self._boxes[locate(key, self._partitions)].append((target, body, row[2], row[0], self._cell.version + 1, copy))
        self._room = room = self._room - _PLAIN_ROW_BYTES
        if room < 0:
            self._spend(0)

    def broadcast(self, msg: Any, label: str | None = None) -> None:
        body, options = self._pack(msg)
        self._post([target for target, _, _ in self.edges.entries(label)], body, options)

    def timer(self, name: str, msg: Any, after: Duration | None = None, at: datetime | None = None) -> None:
        name = as_text(name, "a timer's name")
        if at is not None and after is None:
            due, delay = to_micros(at), None
        elif after is not None and at is None:
            due = check_micros(self._wall() // 1000 + (delay := duration_micros(after)))
        else:
            raise InvalidValue(f"the timer {name!r} needs either after= or at=")
        if isinstance(msg, Builtin):
            raise InvalidValue("a timer takes a message for the behaviour, not a built-in command")
        body = values.dump(msg, "the timer's message")
        self._spend(len(body) + len(name))
        self._more().timers[name] = TimerEvent(name, due, msgspec.Raw(body), after=delay)

    def cancel(self, name: str) -> None:
        name = as_text(name, "a timer's name")
        self._more().timers[name] = TimerEvent(name)

    def notify(self, msg: Any, until: Literal["round", "quiet"] = "round") -> None:
        if until not in ("round", "quiet"):
            raise InvalidValue(f"until must be 'round' or 'quiet', not {until!r}")
        if isinstance(msg, Builtin):
            raise InvalidValue("a notification takes a message for the behaviour, not a built-in command")
        due = stamps.next_round(self._stamp) if until == "round" else stamps.after_loop(self._stamp)
        self._notify(due, values.dump(msg, "the notification"), "notify")

    def contribute(self, target: str, name: str, value: Any) -> None:
        self._definition.contribute(self, target, name, value)

    def _notify(self, due: int, body: bytes, op: str) -> None:
        """`op` is "notify" for the behaviour, or else one of the definition's."""
        name = note_name(due, body, op)
        if self._store.notes.get(self.id, name) is None:
            self._spend(len(body))
            self._more().notes.setdefault(name, TimerEvent(name, due, msgspec.Raw(body), self._row[2], op))

    def _memos(self) -> dict[str, dict[str, str]]:
        """As they stood before this step. They MUST NOT be changed but through `_remember`."""
        return (self._cell.extras and self._cell.extras.memos) or {}

    def _remember(self, memo: str, key: str, value: str | None) -> None:
        self._room = room = self._room - len(key) - len(value or "") - _ROW_BYTES
        if room < 0:
            self._spend(0)
        (self._effects or self._more()).memos.append(MemoEvent(memo, key, value))

    def _put_off_reply(self) -> str | None:
        """Take over the token of the client that waits for this step, if one does, for a later step to answer."""
        effects = self._more()
        if effects.options is None or (token := effects.options.reply) is None:
            return None
        effects.options = msgspec.structs.replace(effects.options, reply=None)
        return token

    def spawn(self, address: str, state: Any = None) -> str:
        if isinstance(address, str) and "/" not in address:
            effects = self._more()
            effects.spawned += 1
            seed = f"{effects.spawned} {self.version} {self.id}".encode()
            address = f"{address}/{hashlib.blake2b(seed, digest_size=16).hexdigest()}"
        address = check_address(address).decode()
        body = b"{}" if state is None else pack_object(state, "the state")
        try:
            self._definition.find(kind_of(address)).decode_state(body)
        except msgspec.ValidationError as error:
            raise InvalidValue(f"the state for {address} does not fit its type: {error}") from None
        self._post([address], body, Options("spawn"))
        return address

    def link(self, target: str, label: str = "", props: dict[str, Any] | None = None) -> None:
        self._edge(target, label, NO_PROPS if props is None else pack_object(props, "the properties"))

    def unlink(self, target: str, label: str = "") -> None:
        self._edge(target, label, None)

    def become(self, behavior: Callable[..., None] | str) -> None:
        self._more().behavior = self._store.behavior(self._definition.resolve(behavior).name)

    def remove(self) -> None:
        self._more().removed = True

    def reply(self, value: Any) -> None:
        effects = self._effects
        options = effects.options if effects else None
        if options is not None and options.by_appointment:
            return  # Nobody asked, and a behaviour that always replies would talk to itself for ever.
        if self.sender is not None:
            self.send(self.sender, value)
        elif effects and options:  # For `ask`, now or in a repeat of the command's id.
            effects.reply = values.dump(value, "the reply")

    def emit(self, topic: str, value: Any, key: str | None = None) -> None:
        if not TOPIC_NAME.fullmatch(topic := as_text(topic, "the topic")):
            raise InvalidValue(f"cannot emit to {topic[:80]!r}: a topic's name has letters, digits, '.', '-' and '_'")
        record = Outgoing(topic, ANY_PARTITION, values.dump(value, "the emitted value"))
        if key is not None:
            record.key = check_text(key, "the emitted key")
        self._spend(len(record.value) + len(record.key or b""))
        self._more().emitted.append(record)

    def _accept_call(self) -> None:
        accept(self)

    def _enter(self, store: Store) -> None:
        """Begin a turn of that shard."""
        self._boxes, self._store = defaultdict(list), store
        self._locate, self._partitions = store.locate, store.settings.partitions

    def _speak_as(self, sender: str, store: Store) -> dict[int, list[Row]]:
        """Ready `send` for use outside a step, and return where its rows will go."""
        self._enter(store)
        self._cell = Cell(self._definition.find(sender))
        return self._boxes

    def _unsend(self, sender: str, cause: int) -> None:
        for box in self._boxes.values():
            while box and box[-1][4] == cause and box[-1][3] == sender:
                box.pop()

    def _more(self) -> Effects:
        if self._effects is None:
            self._effects = Effects()
        return self._effects

    def _pack(self, msg: Any) -> tuple[bytes, Options | None]:
        body, op = pack(msg)
        if op is None and isinstance(msg, msgspec.Struct):
            self._decoders[type(msg)] = values.decoder(type(msg))
        return body, None if op is None else Options(op)

    def _post(self, targets: list[str], body: bytes, options: Options | None, time: int | None = None) -> None:
        self._spend(sum(map(len, targets)) + len(targets) * (len(body) + _ROW_BYTES))
        boxes, locate, partitions, sender, version = self._boxes, self._locate, self._partitions, self.id, self.version
        time = self._row[2] if time is None else time
        for target in targets:
            boxes[locate(target.encode(), partitions)].append((target, body, time, sender, version, options))

    def _post_one(self, target: str, body: bytes, options: Options) -> None:
        row, key = self._row, target.encode()
        self._boxes[self._locate(key, self._partitions)].append(
            (target, body, row[2], row[0], self._cell.version + 1, options)
        )
        self._room = room = self._room - len(key) - len(body) - _ROW_BYTES
        if room < 0:
            self._spend(0)

    def _edge(self, target: str, label: str, props: bytes | None) -> None:
        target, label = check_address(target).decode(), as_text(label, "the label")
        self._spend(len(target) + len(label) + len(props or b""))
        self.edges.record(target, label, self._row[2], props)

    def _spend(self, size: int) -> None:
        self._room -= size + _ROW_BYTES
        if self._room < 0:
            self._deadline = float("-inf")
            if self._room < -STEP_BYTES_MAX:
                raise InvalidValue(
                    f"this step sends and writes more than {STEP_BYTES_MAX // MIB} MiB, the limit for one step; "
                    "have the vertex send itself a message to go on with the rest"
                )
