"""The receiver's side of a contribution.

A vertex keeps each accumulator's parts in a memo, by sender. A contribution to a sync one first waits in a memo of its
own stamp, until a notification says that its round is complete and that memo is poured into the parts.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Final

import msgspec
from msgspec.structs import replace

from chronograph.engine.builtins import read_body
from chronograph.engine.store import POUR
from chronograph.engine.vertex import LiveVertex, note_name
from chronograph.model import values
from chronograph.model.behavior import same_function
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.triggers import resending
from chronograph.triggers.parts import TAKEN_BACK, Parts
from chronograph.wire.messages import Options
from chronograph.wire.stamps import epoch_of, next_round
from chronograph.wire.steps import Change, MemoEvent, TimerEvent

CONTRIBUTE: Final = Options("contribute")
RETRACT: Final = Options("retract")

_VALUE = b',"value":'
_PUT_BY = Change(0, "contribute")
"""Its copies share its empty lists, which spares the garbage collector."""
Memos = dict[str, dict[str, str]]


class _Contribution(msgspec.Struct, gc=False):
    name: str
    value: msgspec.Raw


_read = msgspec.json.Decoder(_Contribution).decode


class _Round:
    """What all contributions of one stamp to one sync accumulator have in common."""

    def __init__(self, name: str, stamp: int) -> None:
        self.stamp, self.epoch, self.due = stamp, epoch_of(stamp), next_round(stamp)
        self.memo = f"{stamp} {name}"
        self.message = msgspec.Raw(body := values.encode(name))
        self.note = note_name(self.due, body, "accumulate")


_round = lru_cache(256)(_Round)


class Accumulator:
    def __init__(self, name: str, sync: bool, function: Callable[..., object]) -> None:
        self.name, self.sync, self.function = name, sync, function
        self.memo = f"parts {name}"
        self.head = b'{"name":%b%b' % (values.encode(name), _VALUE)
        """A contribution's JSON, up to its value."""

    def waiting(self, memos: Memos) -> list[tuple[int, str]]:
        """The stamp and name of each memo in which contributions wait."""
        return [(found[0], memo) for memo in memos if (found := _read_name(memo)) and found[1] == self.name]

    def take(self, v: LiveVertex, sender: str, value: str) -> None:
        if self.sync:
            change, effects = self.put_by(v, v._memos(), sender, value), v._more()
            effects.memos += change.memos
            effects.notes |= {note.name: note for note in change.notes}
        else:
            v._remember(self.memo, sender, value or None)
            self.function(v, Parts(v._memos().get(self.memo, {}), {sender: value}))

    def put_by(self, v: LiveVertex, memos: Memos, sender: str, value: str) -> Change:
        """What it takes to keep a contribution until its round is complete."""
        round = _round(self.name, v._stamp)
        change = replace(_PUT_BY, memos=(events := [MemoEvent(round.memo, sender, value)]))
        if round.memo not in memos and v._store.notes.get(v._row[0], round.note) is None:
            change.notes = [TimerEvent(round.note, round.due, round.message, v._row[2], "accumulate")]
        # Epochs overlap, so what the sender said earlier may be waiting for a later one. It is out of date.
        if v._store.ledger.notified > round.epoch:
            later = (memo for stamp, memo in self.waiting(memos) if stamp > round.stamp)
            events += [MemoEvent(memo, sender, None) for memo in later if sender in memos[memo]]
        return change

    def end_round(self, v: LiveVertex) -> None:
        memos = v._memos()
        news: dict[str, str] = {}
        for stamp, memo in sorted(self.waiting(memos)):  # Several, if the step for an earlier round failed.
            if stamp < v._stamp:
                news = {**news, **memos[memo]} if news else memos[memo]
                v._remember(memo, POUR, self.memo)
        if news:
            self.function(v, Parts(memos.get(self.memo, {}), news))


@lru_cache(1024)
def _read_name(memo: str) -> tuple[int, str] | None:
    stamp, _, name = memo.partition(" ")
    return (int(stamp), name) if stamp.isdigit() else None


class Accumulators:
    def __init__(self) -> None:
        self.by_kind: dict[str, dict[str, Accumulator]] = {}
        self._sync: dict[tuple[str, bytes], Accumulator | None] = {}
        """By kind, and the start of a contribution's JSON."""

    def add(self, kind: str, name: str, sync: bool, function: Callable[..., object]) -> None:
        named = self.by_kind.setdefault(kind, {})
        if name in named and not same_function(named[name].function, function):
            raise DefinitionError(f"{kind!r} has an accumulator {name!r} already")
        accumulator = named[name] = Accumulator(name, sync, function)
        self._sync[kind, accumulator.head.removesuffix(_VALUE)] = accumulator if sync else None

    def find(self, address: str, name: str) -> Accumulator:
        named = self.by_kind.get(address.partition("/")[0], {})
        if name not in named:
            has = f"it has {', '.join(map(repr, named))}" if named else "register one with @graph.accumulator"
            raise InvalidValue(f"{address} has no accumulator {name!r}; {has}")
        return named[name]

    def shortcut(self, v: LiveVertex) -> Change | None:
        """A contribution to a sync accumulator only waits, so its step need not even read the state."""
        address, body, _, sender, _, options = v._row
        if options != CONTRIBUTE or sender is None:
            return None
        head, _, value = body.partition(_VALUE)
        accumulator = self._sync.get((address.partition("/")[0], head))
        if accumulator is None or (resending.FAILED in (memos := v._memos()) and resending.concerns(memos, sender)):
            return None
        return accumulator.put_by(v, memos, sender, value[:-1].decode())

    def receive(self, v: LiveVertex, body: bytes) -> None:
        address, _, _, sender, _, options = v._row
        plain = sender and options == CONTRIBUTE and resending.FAILED not in v._memos()
        contribution = _read(body) if plain else read_body(body, _Contribution, "contribute")
        accumulator = self.find(address, contribution.name)
        if plain or resending.still_count(v, _sender(v), [accumulator.name]):
            accumulator.take(v, sender or "", str(contribution.value, "utf-8"))

    def retract(self, v: LiveVertex, body: bytes) -> None:
        read_body(body, dict, "retract")  # It enters the history, so it must be JSON.
        memos, sender, named = v._memos(), _sender(v), self.by_kind.get(v.kind, {})
        v._more().inert = v._cell.state is None
        for accumulator in map(named.__getitem__, resending.still_count(v, sender, named)):
            places = accumulator.memo, *(memo for _, memo in accumulator.waiting(memos))
            if any(sender in memos.get(memo, ()) for memo in places):
                accumulator.take(v, sender, TAKEN_BACK)

    def accumulate(self, v: LiveVertex, body: bytes) -> None:
        if v._row[5].timer is not None:
            self.find(v._row[0], values.decode(body)).end_round(v)
        else:  # A dead letter, sent again in the middle of a round.
            accumulator = self.find(v._row[0], read_body(body, str, "accumulate"))
            v._notify(next_round(v._stamp), values.encode(accumulator.name), "accumulate")

    def failed(self, v: LiveVertex, options: Options) -> list[MemoEvent]:
        if options.sender is not None or (sender := v.sender) is None:
            return []
        if options.op == "contribute":
            return resending.failed(v, sender, [_read(v._row[1]).name])
        return resending.failed(v, sender, self.by_kind.get(v.kind, ())) if options.op == "retract" else []


def _sender(v: LiveVertex) -> str:
    if (sender := v.sender) is None:
        raise InvalidValue("a contribution must come from a vertex")
    return sender
