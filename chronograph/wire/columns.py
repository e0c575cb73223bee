"""Columns of values that are JSON already: an array with one value a line, joined and split without parsing."""

from collections.abc import Sequence


def lines(values: Sequence[bytes]) -> bytes:
    """A stretch of a column, without the brackets."""
    joined = b",\n".join(values)
    if values and joined.count(b"\n") != len(values) - 1:
        # In valid JSON a line break is only ever white space.
        joined = b",\n".join([value.replace(b"\n", b" ") for value in values])
    return joined


def split_lines(column: bytes) -> list[bytes]:
    return column[1:-1].split(b",\n") if len(column) > 2 else []
