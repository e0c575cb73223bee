"""What `graph.connect` and `cg.connect` return."""

from collections.abc import Sequence
from typing import Any

from chronograph.client.branching import Branching
from chronograph.client.calling import Calling
from chronograph.client.controlling import Controlling
from chronograph.client.loading import Loading
from chronograph.client.pruning import Prunes
from chronograph.client.status import ShardStatus, status
from chronograph.client.watching import Watching
from chronograph.wire.letters import DeadLetter


class Connection(Watching, Loading, Calling, Branching, Prunes, Controlling):
    """A connection to one graph. Threads may share it. Use it in a `with` block, or call `close`."""

    def dead_letters(self, closed: bool = False) -> list[DeadLetter]:
        """The failed steps and unreadable records; with `closed`, also those that were resent or discarded."""
        return self._open().letters.all(closed)

    def resend(self, letters: Sequence[DeadLetter | int], target: str | None = None, msg: Any = None) -> None:
        """Send dead letters again, each once: as they were, or to another target or with another message."""
        session = self._open()
        session.letters.resend(session.letters.open(map(_letter_id, letters)), target, msg, session.routes)
        self._unanswered |= dict.fromkeys(range(session.graph.partitions), object())
        self._unsettled = True

    def discard(self, letters: Sequence[DeadLetter | int]) -> None:
        """Close dead letters without sending them again."""
        session = self._open()
        session.letters.close(session.letters.open(map(_letter_id, letters)), "discarded")

    def status(self, seconds: float = 0.0) -> list[ShardStatus]:
        """Each shard's owner, lag and steps. With `seconds`, also its rate over that time."""
        return status(self._open().graph, seconds)

    @property
    def runs_here(self) -> bool:
        """Whether this connection runs the behaviours itself."""
        return self._session is not None and self._session.runner is not None

    def is_running(self) -> bool:
        """Whether anything runs the behaviours. Raises what stopped them, if this connection ran them."""
        return self._open().waiter.served()


def _letter_id(letter: DeadLetter | int) -> int:
    return letter.id if isinstance(letter, DeadLetter) else letter
