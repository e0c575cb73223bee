"""JSON lines. Each value stays the JSON that was written, so that a number used as a key keeps its spelling."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import msgspec
import numpy as np

from chronograph.gateway.files.options import Options
from chronograph.gateway.files.source import PIECE_BYTES, Piece, Progress, Source
from chronograph.gateway.files.text import open_lines
from chronograph.wire.arrays import strings

_CELLS_MAX = 1 << 19
_read_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
Object = dict[str, msgspec.Raw]


class JsonLines(Source):
    cells = "json"

    def __init__(self, path: Path, options: Options) -> None:
        self.name = str(path)
        self._path = path
        self._options = options
        self.names = list(dict.fromkeys(chain.from_iterable(row for _, _, row in islice(self._objects(), 1000))))

    def place(self, number: int) -> str:
        return f"line {number:,}"

    def _objects(self, progress: Progress | None = None) -> Iterator[tuple[int, int, Object]]:
        with open_lines(self._path, self._options.encoding) as (lines, share_read):
            for number, line in islice(enumerate(lines, 1), self._options.skip, None):
                if progress and not number % 4096:
                    progress(share_read())
                if not line.isspace():
                    try:
                        yield number, len(line), _read_object(line)
                    except (msgspec.DecodeError, RecursionError) as error:
                        raise self.error(self.place(number), f"each line must be one JSON object: {error}") from None

    def pieces(self, progress: Progress) -> Iterator[Piece]:
        rows: dict[int, Object] = {}
        names, size = dict.fromkeys(self.names), 0
        for number, length, row in self._objects(progress):
            rows[number] = row
            size += length
            if not row.keys() <= names.keys():
                names |= dict.fromkeys(row)
            if size > PIECE_BYTES or len(rows) * len(names) > _CELLS_MAX:
                yield _piece(list(names), rows)
                rows, names, size = {}, dict.fromkeys(self.names), 0
        if rows:
            yield _piece(list(names), rows)


def _piece(names: list[str], rows: dict[int, Object]) -> Piece:
    """A field that a row lacks is empty."""
    columns = [strings([bytes(row.get(name, b"")) for row in rows.values()]) for name in names]
    return Piece(names, columns, np.fromiter(rows, np.int64))
