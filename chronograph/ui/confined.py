"""The process that runs the SQL box's queries: a line of JSON in, a line of JSON out.

Two fences keep a query from the machine's files. DuckDB is locked to the files behind the snapshot's views. And the
query must be one SELECT that calls only harmless table functions, since DuckDB would still let it write to those files.
"""

import os
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import duckdb
import msgspec

from chronograph.graph import connect
from chronograph.history.database import Cursor, literal
from chronograph.history.display import clipped, listed
from chronograph.history.scope import scope_of
from chronograph.model.errors import InvalidValue
from chronograph.ui.requests import Sql

ROWS_MAX = 1000
_COLUMNS_MAX = 300
_CELL_CHARACTERS = 1000
_RESULT_CHARACTERS = 2_000_000
_SPILL_TIMES_MEMORY = 10
_TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\([0-9, ]+\)")

_connect = cache(connect)


def _answer(name: str, url: str, megabytes: int, asked: Sql) -> dict[str, Any]:
    g = _connect(name, url)
    began = time.perf_counter()
    snapshot = asked.snapshot(g, g.snapshot())
    selection = scope_of(asked.view(snapshot)).selection
    try:
        result = snapshot.catalog.run(asked.query, partial(_run, asked.query, megabytes), selection)
    except duckdb.CatalogException as error:
        if "Table with name" not in str(error):
            raise
        problem, where = str(error).partition("\n")[0], "By event time" if selection.by_time else "Here"
        raise InvalidValue(f"{problem} {where} there are {listed(snapshot.catalog.names(selection))}.") from None
    finally:
        snapshot.database.close()  # Nothing unlocks a DuckDB, so the next query gets a new one.
    return result | {"seconds": time.perf_counter() - began}


def _run(query: str, megabytes: int, cursor: Cursor) -> dict[str, Any]:
    _lock(cursor, megabytes)
    _check(cursor, query)
    relation = cursor.sql(query)
    if len(relation.columns) > _COLUMNS_MAX:
        raise InvalidValue(f"the result has {len(relation.columns):,} columns; select at most {_COLUMNS_MAX}")
    cells = (f"left(#{place}::varchar, {_CELL_CHARACTERS + 1})" for place in range(1, len(relation.columns) + 1))
    found = relation.limit(ROWS_MAX + 1).project(", ".join(cells)).fetchall()
    rows, size = [], 0
    for row in found[:ROWS_MAX]:
        if size > _RESULT_CHARACTERS:
            break
        rows.append([cell and clipped(cell, _CELL_CHARACTERS) for cell in row])
        size += sum(len(cell or "") for cell in row)
    columns = [
        {"name": clipped(name), "type": clipped(str(type)), "numeric": bool(_NUMERIC.fullmatch(str(type)))}
        for name, type in zip(relation.columns, relation.types, strict=True)
    ]
    return {"columns": columns, "rows": rows, "more": len(found) > len(rows)}


def _lock(cursor: Cursor, megabytes: int) -> None:
    """Only the views over the cache's files have a slash in their names, and they hold no text of a user's."""
    definitions = cursor.sql("select sql from duckdb_views() where temporary and contains(view_name, '/')").fetchall()
    paths = [path for (sql,) in definitions for path in re.findall(r"'(/dev/fd/[0-9]+)'", sql)]
    cursor.execute(f"""
        set max_temp_directory_size = '{_SPILL_TIMES_MEMORY * megabytes}MB';
        set allowed_paths = {paths};
        set enable_external_access = false;
        set autoload_known_extensions = false;
        set lock_configuration = true;
    """)


def _check(cursor: Cursor, query: str) -> None:
    ((text,),) = cursor.sql(f"select json_serialize_sql({literal(query)})").fetchall()
    tree = msgspec.json.decode(text)
    if tree["error"] and tree["error_type"] == "parser":
        cursor.extract_statements(query)  # Its error points at the place.
    if tree["error"] or len(tree["statements"]) != 1 or "\0" in query:
        raise InvalidValue("this box only reads: write one SELECT, or use `chronograph sql` for anything else")
    for name in _table_functions(tree):
        if name not in _TABLE_FUNCTIONS:
            raise InvalidValue(
                f"this box cannot reach files or settings, so it has no {name}(); it has {', '.join(_TABLE_FUNCTIONS)}"
            )


def _table_functions(tree: Any) -> Iterator[str]:
    nodes = [tree]
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict) and node.get("type") == "TABLE_FUNCTION":
            yield node["function"]["function_name"].lower()
        nodes += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def _respond(line: bytes) -> None:
    outcome: dict[str, Any]
    try:
        outcome = {"result": _answer(*msgspec.json.decode(line, type=tuple[str, str, int, Sql]))}
    except duckdb.OutOfMemoryException:
        limit = os.environ["CHRONOGRAPH_MEMORY_LIMIT"].replace("MB", " MB")
        outcome = {"error": f"the query needs more than {limit} of memory; narrow it, or raise --sql-memory"}
    except Exception as error:
        outcome = {"error": clipped(str(error), 4000)}
    sys.stdout.buffer.write(msgspec.json.encode(outcome) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    """The input ends with the server, however that ends. This thread only waits for it, so no query outlives it."""
    queries = ThreadPoolExecutor(1)
    for line in sys.stdin.buffer:
        queries.submit(_respond, line)
    os._exit(0)


if __name__ == "__main__":
    main()
