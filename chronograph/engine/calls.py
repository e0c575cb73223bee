"""A shard's pending calls: an index of its I/O vertices' tables, and the steps that fill and empty them."""

import math
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from chronograph.engine.store import Store
from chronograph.model import values
from chronograph.model.outside import CallFailed
from chronograph.wire.calls import PENDING, OpenCall, Outcome, Pending
from chronograph.wire.messages import Options
from chronograph.wire.steps import Change

if TYPE_CHECKING:
    from chronograph.engine.vertex import LiveVertex

_read_pending = values.decoder(Pending)
_read_outcome = msgspec.json.Decoder(Outcome).decode
_ECHO_BYTES_MAX = 64 * 1024
_FAILURE = b'{"type":"CallFailed",'


class Calls:
    def __init__(self, store: Store) -> None:
        self._fresh: list[OpenCall] = []
        self._released = math.inf
        self.stamps: Counter[int] = Counter()
        self.by_id: dict[tuple[str, str], OpenCall] = {}
        self.cancelled: list[OpenCall] = []
        """Those of removed vertices, until their clients and their functions are told."""
        self.by_address: dict[str, dict[int, OpenCall]] = {}
        self._askers = store.ledger.askers
        if any(behavior.io for behavior in store.definition.behaviors.values()):
            for address, cell in store.cells.items():
                if cell.behavior.io and cell.extras and cell.extras.tables:
                    entries = cell.extras.tables.get(PENDING, {})
                    for key in sorted(entries, key=int):
                        self._add(address, int(key), entries[key])

    def summary(self) -> tuple[int, list[str]]:
        """How many there are, and a few of their addresses."""
        return self.stamps.total(), list(islice(self.by_address, 3))

    def take_released(self) -> float:
        """The earliest stamp that has lost its last call since this was last asked."""
        released, self._released = self._released, math.inf
        return released

    def take_fresh(self) -> list[OpenCall]:
        """Those that have not been handed on to be run."""
        fresh, self._fresh = self._fresh, []
        return fresh

    def note(self, address: str, change: Change, removed: bool) -> None:
        """Follow a step of an I/O vertex."""
        for version in list(self.by_address.get(address, ())) if removed else ():
            self.cancelled.append(self._drop(address, version))
        for event in change.tables:
            if event.key is not None and event.op == "add":
                self._add(address, int(event.key), bytes(event.value))
            elif event.key is not None:
                self._drop(address, int(event.key))

    def join(self, call: OpenCall, token: str) -> None:
        """One more client waits for the call. Its command makes no step, so the ledger remembers it."""
        call.tokens.append(token)
        self._askers.setdefault(_name(call), []).append(token)

    def _add(self, address: str, version: int, entry: bytes) -> None:
        pending = _read_pending(entry)
        call = OpenCall(address, version, pending, [pending.reply] if pending.reply else [])
        if self._askers:
            call.tokens += self._askers.get(_name(call), ())
        self.by_address.setdefault(address, {})[version] = call
        self.stamps[pending.stamp] += 1
        self._fresh.append(call)
        if pending.id is not None:
            self.by_id[address, pending.id] = call

    def _drop(self, address: str, version: int) -> OpenCall:
        call = self.by_address[address].pop(version)
        call.live = False
        if self._askers:
            self._askers.pop(_name(call), None)
        if not self.by_address[address]:
            del self.by_address[address]
        if call.pending.id is not None:
            self.by_id.pop((address, call.pending.id), None)
        self.stamps[call.pending.stamp] -= 1
        if not self.stamps[call.pending.stamp]:
            del self.stamps[call.pending.stamp]
            self._released = min(self._released, call.pending.stamp)
        return call


def _name(call: OpenCall) -> str:
    return f"{call.version} {call.address}"


def accept(v: "LiveVertex") -> None:
    """The first step. Answering the client, and remembering the command's id, are left to the second."""
    effects, (_, body, time, _, cause, _) = v._more(), v._row
    options = effects.options or Options()
    effects.options = msgspec.structs.replace(options, reply=None, id=None)
    message = msgspec.Raw(msgspec.json.format(body, indent=-1))  # Other producers may lay theirs out in lines.
    pending = Pending(message, time, v._stamp, cause, v.sender, options.reply, options.id)
    v.table(PENDING, Pending)[str(v.version)] = pending


def conclude(v: "LiveVertex", body: bytes) -> None:
    """The second step."""
    outcome = _read_outcome(body)
    for send in outcome.sends:
        options = Options(send.op, id=send.id) if send.op or send.id is not None else None
        v._post([send.target], bytes(send.message), options, send.time)
    if outcome.cursor:
        v.state["cursor"] = values.decode(bytes(outcome.cursor))
    if outcome.call is not None:
        pending = v.table(PENDING, Pending).pop(str(outcome.call))
        v._more().reply = bytes(outcome.reply) or b"null"
        if outcome.error is not None and pending.sender is not None:
            _tell_failure(v, pending.sender, bytes(pending.message), outcome.error)


def _tell_failure(v: "LiveVertex", sender: str, message: bytes, error: str) -> None:
    if message.startswith(_FAILURE):
        return None  # Two I/O vertices that both fail would go on telling each other so.
    if len(message) < _ECHO_BYTES_MAX:
        with suppress(*values.CODEC_ERRORS):
            return v.send(sender, CallFailed(error, values.decode(message)))
    return v.send(sender, CallFailed(error))
