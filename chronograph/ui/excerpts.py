"""Makes excerpts in the background, so that no answer waits for one."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import zip_longest
from typing import TYPE_CHECKING

from chronograph.ui.surroundings import Excerpt, Rank

if TYPE_CHECKING:
    from chronograph.client.snapshot import Snapshot

Subject = tuple[tuple[str, ...], Rank]
"""A drawing's roots, and how their neighbours are chosen."""

_KEPT = 3


class Excerpts:
    def __init__(self) -> None:
        self._maker = ThreadPoolExecutor(1, "chronograph-excerpts")
        self._made: dict[Subject, tuple[tuple[int, ...], Future[Excerpt]]] = {}
        """Each with the steps of its snapshot."""
        self._lock = threading.Lock()

    def find(self, subject: Subject, snapshot: "Snapshot") -> Excerpt | None:
        """One that is ready, and has all of that snapshot's steps."""
        steps, making = self._made.get(subject, ((), None))
        ready = making is not None and making.done() and not making.cancelled() and making.exception() is None
        return making.result() if making and ready and _holds(steps, snapshot) else None

    def order(self, subject: Subject, latest: "Snapshot", renew: bool) -> None:
        """Have one made if there is none or, with `renew`, if the graph has moved on since."""
        with self._lock:
            if subject in self._made and (not renew or _holds(self._made[subject][0], latest)):
                return
            for _, making in self._made.values():
                making.cancel()
            kept = [item for item in self._made.items() if item[0] != subject and not item[1][1].cancelled()]
            self._made = dict(kept[1 - _KEPT :])
            self._made[subject] = latest.steps, self._maker.submit(Excerpt.of, latest, *subject)

    def close(self) -> None:
        """Waits for the one that is being made, whose query must not outlive the connection."""
        self._maker.shutdown(cancel_futures=True)


def _holds(steps: tuple[int, ...], snapshot: "Snapshot") -> bool:
    return all(own <= most for own, most in zip_longest(snapshot.steps, steps, fillvalue=0))
