"""A load's progress bar. It follows what the shards have taken, which may be far behind what was sent."""

import sys
import threading
from contextlib import closing, suppress

from chronograph.client.status import Survey
from chronograph.history.progress import Bar
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import ChronographError

_SURVEY_SECONDS = 0.5


class LoadProgress:
    def __init__(self, graph: StoredGraph, rows: int) -> None:
        self._graph = graph
        self._total = rows
        self._rows = self._records = 0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._follow, name="chronograph-progress", daemon=True)
        if sys.stderr is not None and sys.stderr.isatty():
            self._thread.start()

    def sent(self, rows: int, records: int) -> None:
        self._rows += rows
        self._records += records

    def _follow(self) -> None:
        with closing(Bar("Loading", self._total)) as bar, suppress(ChronographError):  # The load itself reports it.
            while not self._closed.wait(_SURVEY_SECONDS):
                waiting = sum(shard.lag for shard in Survey(self._graph).shards())
                bar.show(self._rows * max(0, self._records - waiting) // max(1, self._records))

    def close(self) -> None:
        self._closed.set()
        if self._thread.is_alive():
            self._thread.join()
