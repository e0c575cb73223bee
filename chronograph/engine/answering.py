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
from chronograph.wire.commands import OP, REPLY, json_error
from chronograph.wire.control import Placement
from chronograph.wire.records import Record, header
from chronograph.wire.replies import ELSEWHERE, IF_PAUSED, NOT_ORDERED, EpochAnswer, EpochQuestion, Live
from chronograph.wire.stamps import epoch_of

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_ANSWER_BYTES = 2 * MIB


def answer_request(shard: "Shard", request: Record) -> None:
    """A request is no command: it is never kept, and its client asks again if it is lost."""
    token, body = header(request, REPLY), request.value() or b""
    if header(request, OP) == IF_PAUSED.encode() and not shard.ledger.paused:
        return
    if token and not (json_error(body) or shard.migrations.ready or shard.duties.frozen):
        try:
            answer, error = _as_of_epoch(shard, body) if body[:1] == b"{" else answer_get(shard.store, body)
        except InvalidValue as invalid:
            answer, error = b"null", str(invalid)
        shard.draft.replies.append((token.decode(errors="replace"), answer, error))


def answer_get(store: Store, body: bytes) -> tuple[bytes, str | None]:
    """A reply's value and error."""
    addresses = read_body(body, list[str], "get")
    return _elsewhere(store, addresses) or (values.encode(_vertices(map(show, map(store.cells.get, addresses)))), None)


def _elsewhere(store: Store, addresses: list[str]) -> tuple[bytes, str] | None:
    if all(address in store.cells or store.place(address.encode()) == store.shard for address in addresses):
        return None
    return values.encode(Placement(store.settings.partitions, store.settings.moved)), ELSEWHERE


def _as_of_epoch(shard: "Shard", body: bytes) -> tuple[bytes, str | None]:
    question, before = read_body(body, EpochQuestion, "get"), shard.before
    if before is None:
        raise InvalidValue(NOT_ORDERED)
    epoch = max(question.least, epoch_of(shard.ledger.frontier) - 1)
    found = _vertices(before.vertex(address, epoch) for address in question.addresses) if before.knows(epoch) else None
    return _elsewhere(shard.store, question.addresses) or (values.encode(EpochAnswer(epoch, found)), None)


def _vertices(vertices: Iterable[Shown | None]) -> list[Live | None] | None:
    """None if the client had better read them from the log."""
    answer: list[Live | None] = []
    size = 0
    for vertex in vertices:
        if vertex is None:
            answer.append(None)
            continue
        live = Live(vertex.behavior, msgspec.Raw(vertex.state))
        size += len(vertex.state) + 256
        for name, table in vertex.tables.items():
            live.tables[name] = entries = {}
            size += 6 * len(name) + 8
            for key, value in table:
                entries[key] = msgspec.Raw(value)
                size += 6 * len(key) + len(value) + 4
                if size > _ANSWER_BYTES:
                    return None
        answer.append(live)
    return None if size > _ANSWER_BYTES else answer
