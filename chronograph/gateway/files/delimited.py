"""Delimited text. Arrow parses it; a line number is looked for only once there is an error to report."""

import csv
import re
from collections.abc import Iterator
from functools import reduce
from gzip import GzipFile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from chronograph.gateway.files.arrays import first_true, gathered
from chronograph.gateway.files.layout import COMMENT, Row, detect, split
from chronograph.gateway.files.options import WHITESPACE, Options, option
from chronograph.gateway.files.source import Piece, Progress, Source, open_file
from chronograph.gateway.files.text import open_lines
from chronograph.model.limits import VALUE_BYTES_MAX
from chronograph.wire.arrays import contents, from_numpy, mask, to_numpy

_SAMPLE_LINES = 200
_BLOCK_BYTES = 2 * VALUE_BYTES_MAX
"""Arrow reads dozens of blocks ahead, so they are only as large as a row may need."""


class Delimited(Source):
    cells = "text"

    def __init__(self, path: Path, options: Options) -> None:
        self.name = str(path)
        self._path = path
        self._encoding = options.encoding
        sample: list[str] = []
        with open_lines(path, options.encoding) as (lines, _):
            while share := list(islice(lines, _SAMPLE_LINES)):  # However many comments come first.
                sample += share
                if len(sample) > options.skip + 50 and not re.match(COMMENT, share[len(share) // 2]):
                    break
            ended = not any(line.strip() for line in lines)
        self._layout = detect(sample, options, self.name)
        self.names = self._layout.names
        self._empty = ended and not "".join(sample[self._layout.skip :]).strip()
        self._quotes_checked = False

    def place(self, number: int) -> str:
        rows = (row for row in self._rows() if len(row.cells) == len(self.names))
        return next((f"line {row.line:,}" for row in islice(rows, number, None)), f"row {number + 1:,}")

    def _rows(self, strict: bool = False) -> Iterator[Row]:
        separator, skip, *_ = self._layout
        with open_lines(self._path, self._encoding) as (lines, _):
            try:
                yield from split(islice(lines, skip, None), separator, skip, strict)
            except csv.Error as error:
                cause = 'a quoted value is not closed where it should end; write a quote inside a value as ""'
                raise self.error(f"line {error.args[0]:,}", cause) from None

    def _is_filler(self, line: str) -> bool:
        """Whether a line with the wrong number of cells is a comment or blank."""
        blank = not line.replace(self._layout.separator, "").replace('""', "").strip()
        return blank or bool(re.match(self._layout.comment or COMMENT, line))

    def _check_rows(self) -> None:
        """Read the file again, slowly, and raise at the first line that is out of shape."""
        separator, width = self._layout.separator, len(self.names)
        for row in self._rows(strict=True):
            line = (" " if separator == WHITESPACE else separator).join(row.cells)
            if len(row.cells) != width and not self._is_filler(line):
                way_out = {
                    " ": f"if any run of spaces separates them, pass {option('separator', WHITESPACE)}",
                    WHITESPACE: "mend the line",
                }.get(separator, f"quote a value that holds a {separator!r}")
                if row.line <= self._layout.skip + 10:
                    way_out += f", or leave out lines at the top with {option('skip')}"
                cause = f"it has {len(row.cells)} value{'s' * (len(row.cells) > 1)}, not {width}: {line[:80]!r}"
                raise self.error(f"line {row.line:,}", f"{cause}; {way_out}")

    def pieces(self, progress: Progress) -> Iterator[Piece]:
        if self._empty:
            return
        done = 0
        with open_file(self._path) as (opened, _), pa.OSFile(str(self._path)) as file:
            # Arrow's own stream, so that its reading thread never waits for Python.
            stream = pa.CompressedInputStream(file, "gzip") if isinstance(opened, GzipFile) else file
            size = file.size()
            try:
                for columns in self._parse(stream):
                    numbers = np.arange(done, done + len(columns[0]))
                    done += len(numbers)
                    if len(numbers) and len((piece := self._tidy(Piece(self.names, columns, numbers))).numbers):
                        yield piece
                    progress(file.tell() / size)
            except (pa.ArrowInvalid, UnicodeError) as error:
                self._check_rows()
                raise self.error("in its rows", error) from None

    def _parse(self, stream: pa.NativeFile) -> Iterator[list[pa.Array]]:
        spaced = self._layout.separator == WHITESPACE
        names = ["line"] if spaced else [str(index) for index in range(len(self.names))]
        dialect: dict[str, Any] = (
            {"delimiter": "\x1f", "quote_char": False}
            if spaced
            else {"delimiter": self._layout.separator, "newlines_in_values": True}
        )
        reading = {"skip_rows": self._layout.skip, "block_size": _BLOCK_BYTES, "encoding": self._encoding}
        with pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, **reading),
            pyarrow.csv.ParseOptions(
                invalid_row_handler=lambda row: "skip" if self._is_filler(row.text) else "error", **dialect
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as batches:
            for batch in gathered(batches):
                yield self._words(batch.column(0)) if spaced else batch.columns

    def _words(self, lines: pa.Array) -> list[pa.Array]:
        lines, width = pc.ascii_trim_whitespace(lines), len(self.names)
        words = pc.ascii_split_whitespace(lines)
        fits = (np.diff(to_numpy(words.offsets)) == width) & (to_numpy(pc.binary_length(lines)) > 0)
        if not all(map(self._is_filler, lines.filter(mask(~fits)).to_pylist())):
            raise pa.ArrowInvalid("a line has the wrong number of values")
        starts = to_numpy(words.offsets)[:-1][fits]
        return [words.values.take(from_numpy(starts + index)) for index in range(width)]

    def _tidy(self, piece: Piece) -> Piece:
        """Without blank rows and comments."""
        _, columns, numbers = piece
        if self._layout.padded:
            columns = [columns[0], *(pc.ascii_ltrim(column, " ") for column in columns[1:])]
        texts = [bytes(contents(column)) for column in columns]
        if not self._quotes_checked and any(b"\n" in text or b"\r" in text for text in texts):
            self._check_rows()  # Arrow lets a stray quote swallow the lines after it.
            self._quotes_checked = True
        first, comment = columns[0], self._layout.comment
        dropped = _blank(first)
        if dropped.any():
            dropped = reduce(np.logical_and, map(_blank, columns))
        if comment not in (None, COMMENT) or b"#" in texts[0] or b"%" in texts[0]:
            spaced = self._layout.separator in (" ", WHITESPACE)
            remarks = pc.match_substring_regex(first, f"^(?:{comment or COMMENT})")
            if comment is None and not spaced and (index := first_true(remarks)) is not None:
                raise self.error(
                    self.place(numbers[index]),
                    f"{first[index].as_py()[:40]!r} may start a comment or a row; pass "
                    f"{option('comment', first[index].as_py()[0])} to skip such lines, or an empty one to load them",
                )
            dropped = dropped | to_numpy(remarks)
        if dropped.any():
            columns, numbers = [column.filter(mask(~dropped)) for column in columns], numbers[~dropped]
        return Piece(self.names, columns, numbers)


def _blank(column: pa.Array) -> Any:
    return (to_numpy(pc.binary_length(column)) == 0) | to_numpy(pc.ascii_is_space(column))
