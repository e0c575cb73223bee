"""`get`: asks the shards' owners for live state."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import msgspec

from chronograph.client.session import Session
from chronograph.model.addresses import check_address
from chronograph.model.errors import InvalidValue
from chronograph.wire.commands import option_headers
from chronograph.wire.messages import Options
from chronograph.wire.records import Outgoing, partition_of
from chronograph.wire.replies import Live

_REQUEST_BYTES = 64 * 1024
_read_answer = msgspec.json.Decoder(list[Live | None] | None).decode


def read_live(
    session: Session, addresses: Sequence[str], behind: set[int], timeout: float | None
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
    behind: set[int],
    timeout: float | None,
    question: Callable[[list[str]], object] = list,
) -> list[tuple[list[str], msgspec.Raw]]:
    """Each share of the addresses, and its shard's answer.

    A request to a shard in `behind` queues after its commands. The others pass any backlog, and are lost if the shard
    changes hands, so they are repeated.
    """
    graph, answers = session.graph, []
    with ExitStack() as stack:
        pending = []
        for shard, share in _shares(addresses, graph.partitions):
            token, future = stack.enter_context(session.replies.expect())
            topic = graph.topics.commands if shard in behind else graph.topics.requests
            body, headers = msgspec.json.encode(question(share)), option_headers(Options("get", token))
            pending.append((share, Outgoing(topic, shard, body, share[0].encode(), headers), future))
        graph.log.write([request for _, request, _ in pending])
        for share, request, future in pending:
            remind = None if request.partition in behind else partial(graph.log.write, [request])
            reply = session.waiter.wait(future, "get", timeout, remind=remind)
            if reply.error is not None:
                raise InvalidValue(reply.error)
            answers.append((share, reply.value))
    return answers


def _shares(addresses: Sequence[str], partitions: int) -> Iterator[tuple[int, list[str]]]:
    shares: defaultdict[int, list[str]] = defaultdict(list)
    sizes: defaultdict[int, int] = defaultdict(int)
    for address in dict.fromkeys(addresses):
        key = check_address(address)
        shard = partition_of(key, partitions)
        shares[shard].append(address)
        sizes[shard] += len(key) + 32
        if sizes[shard] > _REQUEST_BYTES:
            del sizes[shard]
            yield shard, shares.pop(shard)
    yield from shares.items()
