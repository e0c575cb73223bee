"""A snapshot: the graph at one position in its logs. It never changes."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from chronograph.client.view import View
from chronograph.history.moment import Moment
from chronograph.history.scope import Scope
from chronograph.history.steps import History


class Snapshot(View):
    def __init__(self, moment: Moment) -> None:
        super().__init__(Scope(moment))
        self._moment = moment

    @property
    def offsets(self) -> tuple[int, ...]:
        """For each partition of `events`, the offset below which this snapshot's steps lie."""
        return self._moment.offsets

    @property
    def steps(self) -> tuple[int, ...]:
        """How many steps of each shard it holds."""
        return self._moment.steps

    @property
    def at(self) -> datetime:
        """The moment that was asked for, or else when its last step was recorded."""
        return self._moment.at

    def __repr__(self) -> str:
        return repr(self._moment)

    def save(self, name: str) -> None:
        """Keep this snapshot under a name, in the log. A name, once given, always means the same snapshot."""
        self._moment.save(name)

    def state(self, address: str) -> Any:
        """The vertex's state, or None if it is not alive. Typed where the graph's code is at hand, else a dict."""
        return self._moment.state(address)

    def states(self, addresses: Iterable[str]) -> list[Any]:
        """As `state`, for many vertices in one pass."""
        return self._moment.states(addresses)

    def history(self, address: str) -> History:
        """The vertex's steps in this snapshot."""
        return self._moment.history(address)
