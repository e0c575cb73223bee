"""Answers `get`, from a shard's memory."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from chronograph.engine.before import Shown, show
from chronograph.engine.builtins import read_body
from chronograph.engine.store import Store
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import MIB
from chronograph.wire.commands import BARE, OP, REPLY, json_error
from chronograph.wire.control import Placement
from chronograph.wire.records import Outgoing, Record, header
from chronograph.wire.replies import ELSEWHERE, IF_PAUSED, NOT_ORDERED, EpochAnswer, EpochQuestion, Live, Reply
from chronograph.wire.stamps import epoch_of

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_ANSWER_BYTES = 2 * MIB


def answer_request(shard: "Shard", request: Record, topic: str) -> Outgoing | None:
    """A request is no command: it is never kept, and its client asks again if it is lost.

    An answer goes with the batch, since it may show steps of it. One about an epoch whose end is committed does not
    have to wait, and is returned.
    """
    token, body = (header(request, REPLY) or b"").decode(errors="replace"), request.value() or b""
    if header(request, OP) == IF_PAUSED.encode() and not shard.ledger.paused:
        return None
    if not token or json_error(body) or shard.migrations.ready or shard.duties.frozen:
        return None
    bare = (header(request, BARE) or b"").decode(errors="replace")
    try:
        if body[:1] == b"{":
            epoch, (answer, error) = _as_of_epoch(shard, body, bare)
            if error is None and epoch < epoch_of((committed := shard.committed).frontier):
                return reply_record(shard, topic, committed.steps, token, answer, None)
        else:
            answer, error = answer_get(shard.store, body, bare)
    except InvalidValue as invalid:
        answer, error = b"null", str(invalid)
    shard.draft.replies.append((token, answer, error))
    shard.draft.awaited = True
    return None


def reply_record(shard: "Shard", topic: str, steps: int, token: str, value: bytes, error: str | None) -> Outgoing:
    shards = len(shard.ledger.sent)
    changed = shards > shard.store.first_partitions or shard.store.settings.moved
    reply = Reply(shard.index, steps, msgspec.Raw(value), error, shard.ledger.paused, shards if changed else 0)
    return Outgoing(topic, 0, msgspec.json.encode(reply), token.encode())


def answer_get(store: Store, body: bytes, bare: str | None) -> tuple[bytes, str | None]:
    """A reply's value and error."""
    addresses = read_body(body, list[str], "get")
    shown = map(show, map(store.cells.get, addresses))
    return _elsewhere(store, addresses) or (values.encode(_vertices(shown, bare)), None)


def _elsewhere(store: Store, addresses: list[str]) -> tuple[bytes, str] | None:
    if all(address in store.cells or store.place(address.encode()) == store.shard for address in addresses):
        return None
    return values.encode(Placement(store.settings.partitions, store.settings.moved)), ELSEWHERE


def _as_of_epoch(shard: "Shard", body: bytes, bare: str) -> tuple[int, tuple[bytes, str | None]]:
    question, before = read_body(body, EpochQuestion, "get"), shard.before
    if before is None:
        raise InvalidValue(NOT_ORDERED)
    epoch = max(question.least, epoch_of(shard.ledger.frontier) - 1)
    shown = (before.vertex(address, epoch) for address in question.addresses)
    found = _vertices(shown, bare) if before.knows(epoch) else None
    return epoch, _elsewhere(shard.store, question.addresses) or (values.encode(EpochAnswer(epoch, found)), None)


def _vertices(vertices: Iterable[Shown | None], bare: str | None) -> list[Live | None] | None:
    """None if the client had better read them from the log."""
    answer: list[Live | None] = []
    size, without_tables = 0, set((bare or "").split())
    for vertex in vertices:
        if vertex is None:
            answer.append(None)
            continue
        live = Live(vertex.behavior, msgspec.Raw(vertex.state))
        size += len(vertex.state) + 256
        for name, table in () if vertex.behavior in without_tables else vertex.tables.items():
            live.tables[name] = entries = {}
            size += 6 * len(name) + 8
            for key, value in table:
                entries[key] = msgspec.Raw(value)
                size += 6 * len(key) + len(value) + 4
                if size > _ANSWER_BYTES:
                    return None
        answer.append(live)
    return None if size > _ANSWER_BYTES else answer
