"""`get` as at the end of the last complete epoch."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from chronograph.client.reading import NOT_BEHIND, ask_shards
from chronograph.client.session import Session
from chronograph.client.status import Survey
from chronograph.history.present import present
from chronograph.model.errors import InvalidValue, NeedsCode, Timeout
from chronograph.wire.replies import NOT_ORDERED, EpochAnswer, EpochQuestion

_TRIES = 4
_POLL_SECONDS = 0.005
_read_answer = msgspec.json.Decoder(EpochAnswer).decode


def read_as_of_epoch(session: Session, addresses: Sequence[str], timeout: float | None) -> list[Any]:
    """Each shard answers for the last epoch that it knows to be complete. If they differ, all are told the latest."""
    if (definition := session.definition) is not None and not definition.ordered:
        raise InvalidValue(NOT_ORDERED)
    least = session.replies.epoch
    with suppress(NeedsCode):
        for _ in range(_TRIES if addresses and session.waiter.served() else 0):
            replies = ask_shards(session, addresses, NOT_BEHIND, timeout, lambda share: EpochQuestion(share, least))  # noqa: B023
            answers = [(share, _read_answer(data)) for share, data in replies]
            least = session.replies.epoch = max(session.replies.epoch, *(answer.epoch for _, answer in answers))
            if any(answer.vertices is None for _, answer in answers):
                break
            if all(answer.epoch == least for _, answer in answers):
                found = {
                    address: live and present(definition, live)
                    for share, answer in answers
                    for address, live in zip(share, answer.vertices or (), strict=True)
                }
                return [found[address] for address in addresses]
    return _from_history(session, addresses, least, timeout)


def _from_history(session: Session, addresses: Sequence[str], least: int, timeout: float | None) -> list[Any]:
    """With no worker, for very large vertices, and until an epoch ends after a restore."""
    deadline = time.monotonic() + (session.graph.log.timeout if timeout is None else timeout)
    while (ledger := Survey(session.graph).ledgers[0]).ended[0] < least:
        if time.monotonic() > deadline:
            raise Timeout(f"the end of the epoch {least} did not show in {session.graph.topics.events}")
        time.sleep(_POLL_SECONDS)
    if ledger.blocks and not ledger.ordered:
        raise InvalidValue(NOT_ORDERED)
    epoch, steps = ledger.ended
    session.replies.epoch = max(session.replies.epoch, epoch)  # No later answer may be older.
    return session.archive.after(steps).states(addresses) if any(steps) else [None] * len(addresses)
