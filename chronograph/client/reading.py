"""`get`: asks the shards' owners for live state."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import msgspec

from chronograph.client.session import Session
from chronograph.history.present import is_typed
from chronograph.model.addresses import check_address, kind_of
from chronograph.model.definition import Definition
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import option_headers
from chronograph.wire.control import Placement
from chronograph.wire.messages import Options
from chronograph.wire.records import Headers, Outgoing, partition_of
from chronograph.wire.replies import ELSEWHERE, IF_PAUSED, Live, Reply

_REQUEST_BYTES = 64 * 1024
_KINDS_MAX = 64
"""So many names fit in a header."""
_read_answer = msgspec.json.Decoder(list[Live | None] | None).decode
_Way = tuple[int, int | None]
"""A vertex's shard, and the partition of `commands` through which to ask, if any."""


class Behind(NamedTuple):
    """Where a connection's commands may still wait, and over how many partitions it spreads them."""

    routes: int
    partitions: Collection[int]


NOT_BEHIND = Behind(1, ())


def read_live(
    session: Session, addresses: Sequence[str], behind: Behind, timeout: float | None
) -> dict[str, Live | None]:
    """The vertices that the owners could send; those too large for a reply are left out."""
    found: dict[str, Live | None] = {}
    for share, data in ask_shards(session, addresses, behind, timeout):
        if answer := _read_answer(data):
            found.update(zip(share, answer, strict=True))
    return found


def ask_shards(
    session: Session,
    addresses: Sequence[str],
    behind: Behind,
    timeout: float | None,
    question: Callable[[list[str]], object] = list,
) -> list[tuple[list[str], msgspec.Raw]]:
    """Each share of the addresses, and its shard's answer. A shard that lacks one of them says where they all are."""
    answers = []
    while addresses:
        replies, addresses = _ask(session, addresses, behind, timeout, question), []
        for share, reply in replies:
            session.notice(reply)
            if reply.error == ELSEWHERE:
                session.placement = msgspec.json.decode(reply.value, type=Placement)
                session.graph.entries()
                addresses = [*addresses, *share]
            elif reply.error is not None:
                raise InvalidValue(reply.error)
            else:
                answers.append((share, reply.value))
    return answers


def _ask(
    session: Session,
    addresses: Sequence[str],
    behind: Behind,
    timeout: float | None,
    question: Callable[[list[str]], object],
) -> list[tuple[list[str], Reply]]:
    """A request that is behind queues after the commands, and is passed on as they are.

    The others pass any backlog, and are lost if the shard changes hands, so they are repeated.
    """
    log, topics = session.graph.log, session.graph.topics
    with ExitStack() as stack:
        pending, requests = [], []
        for (shard, route), share in _shares(addresses, session.placement, behind):
            token, future = stack.enter_context(session.replies.expect())
            body, key = msgspec.json.encode(question(share)), share[0].encode()
            headers = partial(_headers, token, _typed_kinds(session.definition, share))
            passing = Outgoing(topics.requests, shard, body, key, headers("get" if route is None else IF_PAUSED))
            if route is not None:
                requests.append(Outgoing(topics.commands, route, body, key, headers("get")))
            if route is None or session.paused:
                requests.append(passing)
            pending.append((share, future, partial(log.write, [passing])))
        log.write(requests)
        return [(share, session.waiter.wait(future, "get", timeout, remind=again)) for share, future, again in pending]


def _typed_kinds(definition: Definition | None, addresses: list[str]) -> list[str]:
    """A typed state leaves out its vertex's tables, so they need not be sent."""
    kinds = dict.fromkeys(map(kind_of, addresses)) if definition else ()
    return [kind for kind in kinds if is_typed(definition, kind)][:_KINDS_MAX]


def _headers(token: str, bare: list[str], op: str) -> Headers:
    return option_headers(Options(op, token, bare=" ".join(bare) or None))


def _shares(addresses: Sequence[str], placement: Placement, behind: Behind) -> Iterator[tuple[_Way, list[str]]]:
    shares: defaultdict[_Way, list[str]] = defaultdict(list)
    sizes: defaultdict[_Way, int] = defaultdict(int)
    for address in dict.fromkeys(addresses):
        key = check_address(address)
        route = partition_of(key, behind.routes)
        shard = placement.moved.get(address, partition_of(key, placement.partitions))
        shares[way := (shard, route if route in behind.partitions else None)].append(address)
        sizes[way] += len(key) + 32
        if sizes[way] > _REQUEST_BYTES:
            del sizes[way]
            yield way, shares.pop(way)
    yield from shares.items()
