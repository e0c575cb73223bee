"""Prints rows as a table or as JSON lines."""

import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import msgspec

from chronograph.history.display import as_json, as_text, printable

__all__ = ["as_json", "note", "printable", "show", "show_fields", "show_relation"]

_MEASURED_ROWS = 1000


def _cell(value: Any) -> str:
    return printable(as_text(value))


def show(columns: Sequence[str], rows: Iterable[Sequence[Any]], json: bool = False) -> None:
    """Rows are printed as they come. The first thousand set the columns' widths."""
    if json:
        sys.stdout.writelines(as_json(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
        return
    from rich.cells import cell_len

    rest = iter(rows)
    head = list(islice(rest, _MEASURED_ROWS))
    titles = [printable(column) for column in columns]
    widths = [max(map(cell_len, [title, *(_cell(row[index]) for row in head)])) for index, title in enumerate(titles)]
    numeric = [any(type(row[index]) in (int, float, Decimal) for row in head) for index in range(len(titles))]
    for cells in chain(
        [titles, ["-" * min(width, 60) for width in widths]], (map(_cell, row) for row in chain(head, rest))
    ):
        padded = (
            " " * (width - cell_len(cell)) + cell if right else cell + " " * (min(width, 60) - cell_len(cell))
            for cell, width, right in zip(cells, widths, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def show_fields(fields: Sequence[str], items: Iterable[Any], json: bool = False) -> None:
    show(fields, ([getattr(item, field) for field in fields] for item in items), json)


def show_relation(relation: Any, json: bool = False) -> None:
    """A DuckDB relation. Its JSON columns print as JSON, not as text."""
    raw = [str(kind) == "JSON" for kind in relation.types]
    names: list[str] = []
    for name in relation.columns:  # Two columns of one name would become one key.
        while name in names:
            name += "_"
        names.append(name)
    rows = (
        [
            msgspec.Raw(value) if is_json and value is not None else value
            for value, is_json in zip(row, raw, strict=True)
        ]
        for row in relation.iter_rows()
    )
    show(names, rows, json)


def note(text: str) -> None:
    print(text, file=sys.stderr)
