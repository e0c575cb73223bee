"""The part of a connection that loads files and DataFrames."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from chronograph.client.live import Live
from chronograph.client.loaded import Loaded
from chronograph.log.stored import SAVED
from chronograph.model.errors import NotFound
from chronograph.model.times import Duration, parse_duration
from chronograph.model.types import Message


class Loading(Live):
    def load(
        self,
        data: Any,
        source: str | int | None = None,
        target: str | int | None = None,
        time: str | int | None = None,
        kind: str = "node",
        *,
        key: str | int | None = None,
        message: type[Message] | str | bool | None = None,
        source_kind: str | None = None,
        target_kind: str | None = None,
        label: str = "",
        columns: Sequence[str | int] | None = None,
        again: bool = False,
        snapshot_every: Duration | None = None,
        snapshot_prefix: str = "",
        timezone: str = "UTC",
        time_format: str | None = None,
        format: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        names: Sequence[str] | None = None,
        skip: int = 0,
        comment: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8",
    ) -> Loaded:
        """Load a file or a DataFrame, and settle. A column is given by its name, or by its position from 1.

        With `source` and `target` each row is a link, and the other columns are its properties. With `key` they are
        put into that vertex or, with `message`, sent to it. Every row is checked before any is written. Loading the
        same rows in the same way again only finishes what was interrupted, unless `again` is set.
        """
        from chronograph.client.loader import Loader  # Arrow is slow to import.
        from chronograph.gateway.files.options import Options

        options = Options(
            source=source,
            target=target,
            key=key,
            time=time,
            message=message,
            kind=kind if source_kind is None else source_kind,
            target_kind=kind if target_kind is None else target_kind,
            label=label,
            columns=columns,
            names=names,
            timezone=timezone,
            time_format=time_format,
            format=format,
            separator=separator,
            header=header,
            skip=skip,
            comment=comment,
            decimal=decimal,
            encoding=encoding,
        )
        every = None if snapshot_every is None else parse_duration(snapshot_every)
        entries = {}
        with suppress(NotFound):
            entries = self.stored().entries()
        with closing(Loader(options, every, snapshot_prefix)) as loader:
            loader.read(data, self._definition, entries)
            session = self._open(create=True)
            saved = {name for name in loader.snapshots if SAVED + name in entries}
            loaded = loader.send(session, again, saved, self._settle_slice)
        if failures := session.letters.new_failures():
            raise failures
        return loaded

    def _settle_slice(self, name: str | None) -> None:
        self.flush()
        self._open().settle(None)
        if name is not None:
            self.snapshot().save(name)
