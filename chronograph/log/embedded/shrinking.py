"""Gives the space of deleted records back to the file system. Left alone, SQLite keeps it for later writes."""

from contextlib import closing

from chronograph.log.embedded.database import Database
from chronograph.log.embedded.log import EmbeddedLog
from chronograph.log.protocol import Log

_PAGES_AT_ONCE = 2048


class _Shrinker(Database):
    """A connection of its own, so that this process's readers go on meanwhile."""

    def run(self) -> None:
        with self._using() as connection:
            if connection is None:
                return
            (free,) = connection.execute("pragma freelist_count").fetchone()
            for _ in range(0, free, _PAGES_AT_ONCE):  # Writers get their turns in between.
                connection.executescript(f"pragma incremental_vacuum({_PAGES_AT_ONCE})")
            connection.execute("pragma wal_checkpoint(truncate)")


def shrink(log: Log) -> None:
    """A broker does so by itself."""
    if isinstance(log, EmbeddedLog) and (path := log._database.path) is not None:
        with closing(_Shrinker(path, log.timeout)) as shrinker:
            shrinker.run()
