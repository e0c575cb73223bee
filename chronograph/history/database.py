"""DuckDB, set up to be safe inside somebody else's program, and the few ways in which values enter its SQL."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, TypeAlias

import pyarrow as pa

from chronograph.history.files import HeldFile
from chronograph.history.timeline import step_patch
from chronograph.model.errors import InvalidValue
from chronograph.wire import patches

if TYPE_CHECKING:
    import duckdb

Cursor: TypeAlias = "duckdb.DuckDBPyConnection"

_MEMORY_LIMIT = "CHRONOGRAPH_MEMORY_LIMIT"
_TABLE_EVENTS = 'STRUCT(op VARCHAR, "table" VARCHAR, key VARCHAR, value VARCHAR)[]'
_RESOURCES = "select parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
_THREAD_BYTES = 125_000_000
"""Each thread has buffers that cannot spill. With less than this for each, a join of wide rows runs out of memory."""
_SETTINGS: Final = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,  # It goes by path, and descriptors are used again.
}


def identifier(name: str) -> str:
    """A name for a view or column. It cannot hold NUL."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Any text as a constant. In hexadecimal, none of it reaches the parser."""
    return f"decode(unhex('{text.encode().hex()}'))"


class Database:
    """One DuckDB for all of a connection's snapshots, so that they share one memory limit. It starts at first use."""

    def __init__(self) -> None:
        self._root: Cursor | None = None
        self._lock = threading.Lock()

    def cursor(self) -> Cursor:
        """A session with temporary views of its own, whose results no other query can disturb."""
        with self._lock:
            if self._root is None:
                spill = tempfile.mkdtemp(prefix="chronograph-")
                self._remove_spill = weakref.finalize(self, _remove, spill, os.getpid())
                self._root = _connect(spill)
            return self._root.cursor()

    def close(self) -> None:
        """Relations that exist keep their DuckDB until they are dropped."""
        with self._lock:
            if self._root is not None:
                self._root = None
                self._remove_spill()


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits the finalizer.
        shutil.rmtree(folder, ignore_errors=True)


def _connect(spill: str) -> Cursor:
    import duckdb  # Views and algorithms need none of it.
    from duckdb.func import FunctionNullHandling

    root = duckdb.connect(config={**_SETTINGS, "temp_directory": spill})
    root.execute("set global TimeZone = 'UTC'")
    if limit := os.environ.get(_MEMORY_LIMIT):
        try:
            root.execute(f"set global memory_limit = {literal(limit)}")
        except duckdb.Error:
            raise InvalidValue(f"{_MEMORY_LIMIT} is {limit!r}; set it to a size, like 500MB or 4GiB") from None
        ((size, threads),) = root.execute(_RESOURCES).fetchall()
        root.execute(f"set global threads = {max(1, min(threads, size // _THREAD_BYTES))}")
    functions: list[tuple[str, Any, list[Any]]] = [
        ("chronograph_patch", step_patch, ["VARCHAR", "VARCHAR", "BOOLEAN", "VARCHAR", _TABLE_EVENTS]),
        ("chronograph_fold", _fold, ["VARCHAR", "VARCHAR[]"]),
    ]
    for name, function, parameters in functions:
        text = duckdb.sqltype("VARCHAR")
        root.create_function(name, function, parameters, text, null_handling=FunctionNullHandling.SPECIAL)
    return root


def _fold(copy: str, later: Sequence[str]) -> str:
    return patches.fold(copy.encode(), [patch.encode() for patch in later]).decode()


class _Source:
    """Rows in memory, and a hold on the files that are read beside them.

    A relation is lazy and keeps its cursor, which keeps this. DuckDB asks for the stream whenever the relation runs,
    which is the moment to check the files again.
    """

    def __init__(self, rows: pa.Table, files: Sequence[HeldFile]) -> None:
        self._rows = rows
        self._files = files

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        for file in self._files:
            file.checked_path()
        return self._rows.__arrow_c_stream__(requested_schema)


def attach(cursor: Cursor, name: str, files: Sequence[HeldFile], rows: pa.Table, condition: str = "true") -> str:
    """Make a view of the files' rows that meet the condition, and of the rows in memory. Returns its name, for SQL."""
    paths = [file.checked_path() for file in files]
    cursor.register(f"{name}/memory", _Source(rows, files))
    query = f"from {identifier(f'{name}/memory')}"
    if paths:
        # The source comes first, so that its check runs before DuckDB opens a file.
        query += f" union all from read_parquet({paths}, hive_partitioning = false) where {condition}"
    cursor.execute(f"create temp view {identifier(name)} as {query}")
    return identifier(name)
