"""Answers the page's questions from a connection. Any thread may call it."""

import threading
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from chronograph.history import narrowing
from chronograph.history.selection import EVERYTHING
from chronograph.model.addresses import check_address
from chronograph.model.errors import ChronographError
from chronograph.model.times import to_micros
from chronograph.ui import drawing, life, queries, requests
from chronograph.ui.excerpts import Excerpts
from chronograph.ui.health import Health
from chronograph.ui.surroundings import Surroundings

if TYPE_CHECKING:
    from chronograph.client.connection import Connection
    from chronograph.client.snapshot import Snapshot

_PAGE = 30
_MATCHES = 12
_TRACED = 200
_SAVED_MAX = 200
_REPLAYED = 10
"""Where event times span so many times what recording took, the data is old, and event time is the one to show."""


def _extent(snapshot: "Snapshot") -> object:
    """It changes when a step is taken, or history is pruned."""
    return snapshot.steps, snapshot.cache.horizon


class _Latest:
    """The latest snapshot, with what has been worked out from it."""

    def __init__(self, snapshot: "Snapshot") -> None:
        self.snapshot = snapshot
        self.extent = _extent(snapshot)
        self.activity = lru_cache(16)(partial(queries.activity, snapshot))
        self.search = lru_cache(16)(partial(queries.search, snapshot, limit=_MATCHES))
        self.life = lru_cache(4)(lambda address: life.Life(snapshot.history(address)))

    @cached_property
    def spans(self) -> dict[str, tuple[int, int]]:
        return queries.spans(self.snapshot)


class Explorer:
    def __init__(self, g: "Connection") -> None:
        self._g = g
        self._palette = drawing.Palette()
        self._excerpts = Excerpts()
        self._health = Health(g)
        self._known: _Latest | None = None
        self._lock = threading.RLock()

    def _latest(self, advance: bool = False) -> _Latest:
        """Only an overview moves it on, so a page that stands still keeps what was worked out for it."""
        if self._known is not None and not advance:
            return self._known
        with self._lock:
            snapshot = self._g.snapshot()
            if self._known is None or self._known.extent != _extent(snapshot):
                self._known = _Latest(snapshot)
            return self._known

    def prepare(self) -> None:
        """Work out what a page asks first, while the browser is starting. That page reports what fails."""
        with self._lock, suppress(ChronographError):
            if self._latest().spans:  # Not the chart: its bins depend on the width of the window.
                self.search(requests.Search())

    def close(self) -> None:
        self._excerpts.close()

    def overview(self, asked: requests.Overview) -> dict[str, Any]:
        latest = self._latest(asked.advance)
        spans = latest.spans
        lengths = {clock: end - start for clock, (start, end) in spans.items()}
        old = lengths.get("event", 0) > _REPLAYED * max(lengths.get("recorded", 0), 10**6)
        clock = asked.clock or ("event" if old else "recorded")
        span = spans.get(clock) or (to_micros(latest.snapshot.at),) * 2
        start = span[0] if asked.start is None else to_micros(asked.start)
        end = max(start, span[1] if asked.end is None else to_micros(asked.end))
        return {
            "name": self._g.name,
            "log": self._g.stored().log.address,
            "steps": sum(latest.snapshot.steps),
            "clock": clock,
            "span": span,
            "window": (start, end),
            "bins": latest.activity(clock, start, end, asked.bins),
            "saved": [(saved.name, to_micros(saved.at)) for saved in self._g.snapshots()[-_SAVED_MAX:]],
            "views": latest.snapshot.catalog.names(),
            "views_by_event_time": narrowing.names(EVERYTHING.as_of(0)),
        }

    def search(self, asked: requests.Search) -> list[tuple[str, int]]:
        return self._latest().search(asked.text)

    def draw(self, asked: requests.Draw) -> drawing.Drawing:
        for root in asked.roots:
            check_address(root)
        latest, roots = self._latest(), tuple(dict.fromkeys(asked.roots))
        snapshot = asked.snapshot(self._g, latest.snapshot)
        drawn = drawing.draw(
            Surroundings(asked.view(snapshot), self._excerpts.find((roots, asked.rank), snapshot)),
            roots,
            size=asked.size,
            limit=asked.limit,
            rank=asked.rank,
            palette=self._palette,
            before=asked.before,
        )
        # A live drawing may be of another snapshot each second, and a new excerpt for each would not pay.
        self._excerpts.order((roots, asked.rank), latest.snapshot, renew=asked.at is not None)
        return drawn

    def vertex(self, asked: requests.Vertex) -> dict[str, Any]:
        then = self._latest().life(asked.address).at(asked.clock, asked.micros, asked.skip, _PAGE)
        return then | {"colour": self._palette.colour(asked.address)}

    def edges(self, asked: requests.Edges) -> dict[str, Any]:
        view = asked.view(asked.snapshot(self._g, self._latest().snapshot))
        rows = queries.edges_of(view, asked.address, asked.text, asked.skip, _PAGE)
        names = "other", "leaves", "label", "props", "count", "time"
        return {"edges": [dict(zip(names, row, strict=False)) for row in rows], "count": rows[0][-1] if rows else 0}

    def series(self, asked: requests.Series) -> dict[str, Any]:
        return self._latest().life(asked.address).series(asked.clock, asked.field)

    def trace(self, asked: requests.Trace) -> dict[str, Any]:
        return life.traced(self._g.trace(asked.address, asked.version, limit=_TRACED))

    def health(self, asked: requests.Health) -> dict[str, Any]:
        return self._health.report(asked.seconds)
