"""Where a graph's cache lies. Each horizon has folders of its own, so deleting the rest purges what was pruned."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

import platformdirs

from chronograph.log.horizon import Horizon
from chronograph.log.stored import StoredGraph


class Location:
    def __init__(self, graph: StoredGraph, horizon: Horizon | None) -> None:
        self._root = self.blocks = self.base = None
        """The folders for the copies of `events` and of the base. A graph in memory has none."""
        if graph.log.address != ":memory:":
            caches = os.environ.get("CHRONOGRAPH_CACHE") or platformdirs.user_cache_dir("chronograph")
            self._root = self.blocks = Path(caches).expanduser().absolute() / _as_name(graph.uuid)
            if horizon is not None:
                self.blocks, self.base = (self._root / f"{_as_name(horizon.id)}-{part}" for part in ("blocks", "base"))

    @property
    def superseded(self) -> bool:
        """Whether a process has seen another horizon. To write here could then bring back what it purged."""
        return any(path.is_dir() for path in self._others())

    def purge(self) -> None:
        """Delete what was cached before this horizon. Whoever has such a file open keeps it."""
        for path in self._others() if self.base else ():
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _others(self) -> list[Path]:
        with suppress(OSError):
            return [path for path in self._root.iterdir() if path not in (self.blocks, self.base)] if self._root else []
        return []


def _as_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)
