"""Input whose columns have types: Parquet files and DataFrames."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from gzip import GzipFile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from chronograph.gateway.files.arrays import flat
from chronograph.gateway.files.source import PIECE_BYTES, PIECE_ROWS, Piece, Progress, Source, open_file
from chronograph.model.errors import InvalidValue
from chronograph.wire.arrays import gathered


class _Typed(Source):
    cells = "typed"

    def place(self, number: int) -> str:
        return f"row {number + 1:,}"

    def _cut(self, batches: Iterable[pa.RecordBatch], total: int | None, progress: Progress) -> Iterator[Piece]:
        done = 0
        for batch in gathered(batches, PIECE_BYTES):
            step = _piece_rows(batch.num_rows, batch.nbytes)
            for start in range(0, batch.num_rows, step):
                share = batch.slice(start, step)
                yield Piece(self.names, list(map(flat, share.columns)), np.arange(done, done + share.num_rows))
                done += share.num_rows
                progress(done / total if total else 0)


def _piece_rows(rows: int, size: int) -> int:
    return max(1, min(PIECE_ROWS, rows * PIECE_BYTES // max(1, size)))


class Frame(_Typed):
    """Anything that speaks Arrow's stream protocol: pandas, polars, Arrow, DuckDB."""

    name = "the DataFrame"

    def __init__(self, data: Any) -> None:
        pandas = sys.modules.get("pandas")
        try:
            if pandas and isinstance(data, pandas.DataFrame):
                data = _from_pandas(data)
            if not hasattr(data, "__arrow_c_stream__"):
                raise InvalidValue(f"cannot load a {type(data).__name__}; pass a file's path, or a DataFrame")
            self._batches = pa.RecordBatchReader.from_stream(data)
        except (pa.ArrowException, OverflowError) as error:
            raise InvalidValue(f"cannot read the DataFrame: {error}; give each column one type") from None
        self._total = len(data) if isinstance(data, pa.Table) else getattr(data, "height", None)
        self.names = self._batches.schema.names

    def pieces(self, progress: Progress) -> Iterator[Piece]:
        return self._cut(self._batches, self._total, progress)


def _from_pandas(frame: Any) -> pa.Table:
    """An index is data only if it has a name. Its columns come last."""
    if frame.columns.has_duplicates:
        raise InvalidValue("the DataFrame has two columns of one name; rename one")
    named = all(name is not None and name not in frame.columns for name in frame.index.names)
    return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=named)


class Parquet(_Typed):
    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        with self._open() as file:
            self.names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow.parquet import ParquetFile

        with open_file(self._path) as (stream, _), tempfile.TemporaryFile() as unpacked:
            if isinstance(stream, GzipFile):  # Parquet is read from its end, and gzip only from its start.
                shutil.copyfileobj(stream, unpacked)
            try:
                yield ParquetFile(unpacked if isinstance(stream, GzipFile) else stream, pre_buffer=False)
            except pa.ArrowException as error:
                raise InvalidValue(f"cannot read {self.name} as Parquet: {error}. Nothing was loaded") from None

    def pieces(self, progress: Progress) -> Iterator[Piece]:
        with self._open() as file:
            facts = file.metadata
            size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
            batches = file.iter_batches(_piece_rows(facts.num_rows, size), columns=self.names)
            yield from self._cut(batches, facts.num_rows, progress)
