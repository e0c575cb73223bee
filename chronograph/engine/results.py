"""The outcomes of calls and sources, on their way through a shard."""

from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from chronograph.engine import failures
from chronograph.model import values
from chronograph.wire.calls import Outcome, Result
from chronograph.wire.messages import WITHIN, Options, Row

if TYPE_CHECKING:
    from chronograph.engine.shard import Shard

_TURN_RESULTS = 256
_REFUSED = "what the call sent could not be taken in"


class Results:
    def __init__(self, shard: "Shard") -> None:
        self.waiting: deque[Result] = deque()
        self._shard = shard
        self._brought: list[int] = []
        """The shard's count of messages to each shard, as of its last step of a source."""

    @property
    def ready(self) -> bool:
        return bool(self.waiting or self._shard.calls.cancelled)

    def is_digested(self, shards: Mapping[int, "Shard"]) -> bool:
        """Whether these shards have handled all that this one's sources sent them."""
        source, brought = self._shard.index, self._brought
        return not brought or all(shard.ledger.handled[source] >= brought[index] for index, shard in shards.items())

    def run(self) -> int:
        """Take one turn, at the next results of one stamp."""
        shard, waiting = self._shard, self.waiting
        if shard.calls.cancelled:
            return self._cancel()
        if not waiting:
            return 0
        stamp = self._stamp(waiting[0])
        taken: list[Result] = []
        while waiting and len(taken) < _TURN_RESULTS and self._stamp(waiting[0]) == stamp:
            result = waiting.popleft()
            if result.call is None or result.call.live:
                taken.append(result)
        handled = shard.turn(list(map(self.row_of, taken)), stamp) if taken else 0
        waiting.extendleft(reversed(taken[handled:]))
        for result in taken[:handled]:
            self._report(result)
        return max(1, handled)

    def _cancel(self) -> int:
        calls, draft = self._shard.calls, self._shard.draft
        cancelled, calls.cancelled = calls.cancelled, []
        for call in cancelled:
            draft.replies += [(token, b"null", f"{call.address} was removed during the call") for token in call.tokens]
            draft.on_commit += [call.interrupt] if call.interrupt else []
        draft.moved = True
        return len(cancelled)

    def _stamp(self, result: Result) -> int:
        """A call is work of its cause's stamp. What a source brings is new."""
        return result.call.pending.stamp if result.call else self._shard.rounds.open

    def row_of(self, result: Result) -> Row:
        body, call = values.encode(result.outcome), result.call
        if call is None:
            return result.address, body, self._shard.now(), WITHIN, 0, Options("result")
        id = call.pending.id if result.outcome.error is None else None
        return result.address, body, call.pending.time, result.address, call.version, Options("result", id=id)

    def _report(self, result: Result) -> None:
        draft, call, outcome = self._shard.draft, result.call, result.outcome
        if call is not None and call.live:  # The step itself failed, and the call must not stay pending for ever.
            if outcome.error != _REFUSED:  # If even that step fails, the call is left to the shard's next owner.
                self.waiting.appendleft(Result(result.address, Outcome(call.version, error=_REFUSED), call))
            return
        if call is None:
            self._brought = self._shard.ledger.sent.copy()
        if outcome.error is not None:
            draft.letters.append(failures.for_call(result, self._shard.now()))
        words = outcome.error and f"{outcome.error}\n{result.traceback}".strip()
        for token in call.tokens if call else ():
            draft.replies.append((token, bytes(outcome.reply) or b"null", words))
        if result.on_commit is not None:
            draft.on_commit.append(result.on_commit)
