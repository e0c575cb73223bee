"""A view's `vertices` and `edges` as files. Rows stream from DuckDB, and a file gets its name only once it is whole."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from chronograph.history import graphml
from chronograph.history.database import identifier, literal
from chronograph.history.streaming import stream
from chronograph.model.errors import ChronographError, InvalidValue
from chronograph.model.limits import MIB
from chronograph.wire.arrays import gathered

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

Sql = Callable[[str], "DuckDBPyRelation"]
Place = str | os.PathLike[str]

TABLES: Final = ("vertices", "edges")

_BATCH_ROWS = 2048
_GROUP_BYTES = 32 * MIB
_FORMULA = r"^('|[\t\r\n]|[\s\x00]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
"""Text that a spreadsheet may run, and text that starts like the guard itself, so that the guard can be undone."""


def to_parquet(sql: Sql, folder: Place, overwrite: bool) -> None:
    with _staged(Path(folder), [f"{table}.parquet" for table in TABLES], overwrite) as paths:
        for table, path in zip(TABLES, paths, strict=True):
            _write_parquet(_select(sql, table, lambda text: text), path)


def _write_parquet(relation: "DuckDBPyRelation", path: Path) -> None:
    """DuckDB's own writer holds so many rows for a row group, however wide they are, and cannot spill them."""
    import pyarrow.parquet as pq

    with relation.to_arrow_reader(_BATCH_ROWS) as batches, pq.ParquetWriter(path, batches.schema) as writer:
        for group in gathered(batches, _GROUP_BYTES):
            writer.write_batch(group)


def to_csv(sql: Sql, folder: Place, overwrite: bool) -> None:
    def guarded(text: str) -> str:
        return f"case when regexp_matches({text}, {literal(_FORMULA)}) then '''' || {text} else {text} end"

    with _staged(Path(folder), [f"{table}.csv" for table in TABLES], overwrite) as paths:
        for table, path in zip(TABLES, paths, strict=True):
            _select(sql, table, guarded).write_csv(str(path), header=True)


def to_graphml(sql: Sql, file: Place, overwrite: bool) -> None:
    file = Path(os.path.abspath(file))
    with _staged(file.parent, [file.name], overwrite) as (path,), path.open("w", encoding="utf-8") as output:
        output.writelines(graphml.lines(*(rows(sql, table) for table in TABLES)))


def rows(sql: Sql, table: str) -> Iterator[dict[str, Any]]:
    """One of `TABLES`, a row at a time. JSON comes as text."""
    ((total,),) = sql(f"select count(*) from {table}").fetchall()
    relation = _select(sql, table, lambda text: text)
    names = relation.columns
    return (dict(zip(names, row, strict=True)) for row in stream(relation, f"Exporting {table}", total))


def _select(sql: Sql, table: str, wrap: Callable[[str], str]) -> "DuckDBPyRelation":
    """A table with `wrap` around each column of text. JSON becomes text, since other engines lack that type."""
    relation = sql(f"from {table}")
    columns = (
        f"{wrap(name + '::varchar')} as {name}" if str(sort) in ("VARCHAR", "JSON") else name
        for name, sort in zip(map(identifier, relation.columns), relation.types, strict=True)
    )
    return sql(f"select {', '.join(columns)} from {table}")


@contextmanager
def _staged(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[list[Path]]:
    """Paths to write to. Afterwards a new folder appears whole, and an existing one gets each file whole."""
    import duckdb

    folder = folder.absolute()

    def require_free() -> None:
        for path in (folder / name for name in names):
            if path.is_dir():
                raise InvalidValue(f"{path} is a folder, where a file is to be written; choose another place")
            if os.path.lexists(path) and not overwrite:
                raise InvalidValue(f"{path} exists; choose another place, or pass overwrite=True (--overwrite)")

    try:
        require_free()
        new = not folder.exists()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".chronograph-", dir=folder.parent if new else folder) as private:
            stage = Path(private, "export")
            stage.mkdir()  # With the user's usual permissions, which a temporary folder lacks.
            yield [stage / name for name in names]
            for name in names:
                with open(stage / name, "rb") as file:
                    os.fsync(file.fileno())
            require_free()
            if folder.exists():
                for name in names:
                    os.replace(stage / name, folder / name)
            else:
                stage.rename(folder)
    except (OSError, duckdb.IOException) as error:
        raise ChronographError(f"cannot export to {folder}: {getattr(error, 'strerror', None) or error}") from error
