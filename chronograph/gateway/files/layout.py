"""Works out a delimited file's separator, its header and where its rows start, from its first lines."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chronograph.gateway.files.options import WHITESPACE, Options, find, option, plain, position_of
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import VALUE_BYTES_MAX

COMMENT = r"[#%]+(\s|$)"
"""A mark and then a space. `%C3%81` and `#hashtag` are data."""
_MARKS = "#%"
_SEPARATORS = ("\t", ";", ",", "|")
_FIGURE = re.compile(r"\s*[-+]?\.?\d[\d.,:/+\-\sTZEe]*")
_TITLES = re.compile(
    r"((source|src|target|dst|dest|destination|from|to|sender|receiver|recipient|node|vertex|user|start|end)[ _]?)+"
    r"(id|name|\d)?|id|key|name|label|time|timestamp|date|weight"
)
_logger = logging.getLogger("chronograph")


class Row(NamedTuple):
    line: int
    """Where it starts, from 1."""
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Layout(NamedTuple):
    separator: str
    skip: int
    """The lines before the first row."""
    names: list[str]
    comment: str | None
    """The pattern that starts a comment. None if the file's top has none, which leaves a later one in doubt."""
    padded: bool
    """Whether every separator has a space after it, which is then no part of a value."""


def split(lines: Iterable[str], separator: str, skipped: int, strict: bool = False) -> Iterator[Row]:
    """The rows, without empty lines. With `strict`, a misplaced quote raises `csv.Error` with its line."""
    if separator == WHITESPACE:
        for number, line in enumerate(lines, skipped + 1):
            if cells := re.findall(r"\S+", line, re.ASCII):
                yield Row(number, number, cells)
        return
    csv.field_size_limit(max(csv.field_size_limit(), 4 * VALUE_BYTES_MAX))
    reader, end = csv.reader(lines, delimiter=separator, strict=strict), skipped
    try:
        for cells in reader:
            start, end = end + 1, skipped + reader.line_num
            if cells:
                yield Row(start, end, cells)
    except csv.Error:
        raise csv.Error(end + 1) from None


def detect(lines: list[str], options: Options, name: str) -> Layout:
    pattern = COMMENT if options.comment is None else re.escape(options.comment) or "$^"
    top = options.skip
    while top < len(lines) and (not lines[top].strip() or re.match(pattern, lines[top].lstrip('"'))):
        top += 1
    comments = [line for line in lines[options.skip : top] if line.strip()]
    body = ["\n" if re.match(pattern, line) else line for line in lines[top:]]
    separator = options.separator or _separator(body, top, options)
    rows = _filled(body, separator, top)
    wanted = [column for column in options.roles if position_of(column) is None]
    width = _width(rows)
    head = None if options.header is False else _header(rows, width, [] if options.names else wanted, options)
    if head is not None:
        top, names = head.end, _titles(head.cells)
    else:
        while rows and len(rows[0].cells) != width and rows[0].cells[0].startswith(tuple(_MARKS)):
            top = rows.pop(0).end
        told = _titles(next(split(comments[-1:], separator, 0)).cells) if comments else []
        told = told[1:] if told and not told[0] else told
        usable = wanted and len(told) == width and all(find(column, told) is not None for column in wanted)
        names = told if usable else [""] * width
    if options.names is not None:
        if rows and len(options.names) != len(names):
            raise InvalidValue(f"{name} has {len(names)} columns, and {len(options.names)} names were given")
        names = list(options.names)
    if head is None and options.header is None and not wanted and len(rows) > 1 and not _is_data(rows[0], rows[1:]):
        _logger.warning("%s, line %d: taken for data; if it is a header, pass %s", name, rows[0].line, option("header"))
    names = [title or f"column{position}" for position, title in enumerate(names, 1)]
    full = [row for row in rows if len(row.cells) == width > 1]
    unquoted = [cell for row in full for cell in row.cells[1:] if cell and not {separator, '"', "\n"} & set(cell)]
    padded = len(full) > 1 and bool(unquoted) and all(cell.startswith(" ") for cell in unquoted)
    comment = pattern if comments or options.comment is not None else None
    return Layout(separator, top, names, comment, padded and not options.separator)


def _filled(lines: list[str], separator: str, skipped: int) -> list[Row]:
    try:
        return [row for row in split(lines, separator, skipped) if row.filled]
    except csv.Error:  # A field of megabytes, which the reading will report.
        return []


def _width(rows: Sequence[Row]) -> int:
    """The commonest number of cells, leaving out titles."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return widths.most_common(1)[0][0] if widths else min(1, len(rows))


def _titles(cells: list[str]) -> list[str]:
    return [cells[0].lstrip(_MARKS).strip() if re.match(COMMENT, cells[0]) else cells[0].strip()] + [
        cell.strip() for cell in cells[1:]
    ]


def _named(rows: Sequence[Row], wanted: Sequence[str | int]) -> Row | None:
    """The row that holds all these names, perhaps after a comment's mark."""
    for row in rows[:50]:
        for cells in (row.cells, [row.cells[0].lstrip(_MARKS), *row.cells[1:]]):
            if all(find(column, cells) is not None for column in wanted):
                return row._replace(cells=cells)
    return None


def _separator(lines: list[str], skipped: int, options: Options) -> str:
    """The one that gives the named columns or, failing that, gives most rows the same number of cells."""
    wanted = [column for column in options.roles if position_of(column) is None and not options.names]
    needed = max(len(options.keys), *(position_of(column) or 1 for column in options.roles))
    scores = {}
    for separator in (*_SEPARATORS, " ", WHITESPACE):
        rows = _filled(lines, separator, skipped)
        width = _width(rows)
        fitting = [row for row in rows if len(row.cells) == width]
        share = len(fitting) / max(1, len(rows)) if width > 1 else 0
        if separator == " " and any(not all(row.cells) or "\t" in "".join(row.cells) for row in fitting):
            share = 0
        # Names and dates hold spaces. So those come last, and with one key column only if a number follows them.
        spaced = separator not in _SEPARATORS
        if spaced and needed == 1 and not (fitting and any(map(_is_figure, fitting[-1].cells[1:]))):
            continue
        if share < 0.5:
            share = width = 0
        named = bool(wanted and _named(rows, wanted))
        scores[separator] = named, width >= needed, width and not spaced, share, width and separator == "\t", width
    return max(scores, key=scores.__getitem__)


def _header(rows: list[Row], width: int, wanted: Sequence[str | int], options: Options) -> Row | None:
    if wanted and (found := _named(rows, wanted)):
        return found
    # Whatever stands above a header is a title. Above data it is a bad row, and is reported.
    start = next((index for index, row in enumerate(rows) if len(row.cells) == width and row.filled > 1), 0)
    if not rows:
        return None
    first, rest = rows[start], rows[start + 1 :]
    if options.header:
        return first
    used = [first.cells[at - 1] for column in options.roles if (at := position_of(column)) and at <= len(first.cells)]
    if used and all(_TITLES.fullmatch(plain(cell).lstrip(_MARKS)) for cell in used):
        return first
    if _is_data(first, rest):
        return None
    columns = zip(first.cells, *(row.cells for row in rest if len(row.cells) == width), strict=False)
    figures = any(cell and rest and sum(map(_is_figure, others)) > len(others) / 2 for cell, *others in columns)
    return first if figures or (wanted and not options.skip and first.line == 1) else None


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _is_data(first: Row, rest: Sequence[Row]) -> bool:
    """A header has no number or date, and its words do not come again."""
    later = {cell for row in rest if row.cells != first.cells for cell in row.cells}
    return any(cell and (_is_figure(cell) or cell in later) for cell in first.cells)
