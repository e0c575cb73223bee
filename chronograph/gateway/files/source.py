"""What every sort of input gives: tables of rows, and a way to say where a row stands."""

import gzip
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from chronograph.model.errors import InvalidValue, NotFound

PIECE_BYTES = 16 * 1024 * 1024
"""Pieces are large, since much of their cost is for each distinct vertex."""
PIECE_ROWS = 1 << 19
WRITTEN = "written "
Progress = Callable[[float], None]
"""Is told the share of the input that has been read."""


class BadRow(Exception):
    """The row at this index of a piece cannot be loaded."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Piece(NamedTuple):
    names: list[str]
    columns: list[pa.Array]
    numbers: NDArray[np.int64]
    """For each row, what `Source.place` takes."""


class Source(ABC):
    name: str
    names: list[str]
    """Of the columns. A piece starts with these, and may have more."""
    cells: Literal["text", "json", "typed"]

    @abstractmethod
    def pieces(self, progress: Progress) -> Iterator[Piece]:
        """None of them is empty."""

    @abstractmethod
    def place(self, number: int) -> str: ...

    def error(self, place: str, cause: object) -> InvalidValue:
        return InvalidValue(f"{self.name}, {place}: {cause}. Nothing was loaded")


class Opened(NamedTuple):
    stream: IO[bytes]
    share_read: Callable[[], float]


@contextmanager
def open_file(path: Path) -> Iterator[Opened]:
    """A file's bytes, unpacked if it is gzipped."""
    try:
        if not path.is_file():
            if not path.exists():
                raise NotFound(f"there is no file {path}")
            raise InvalidValue(f"{path} is no regular file, and a load reads its input twice; name a file")
        size = max(1, path.stat().st_size)
        with path.open("rb") as file:
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(b"\x1f\x8b") else file
            yield Opened(stream, lambda: file.tell() / size)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidValue(f"cannot read {path}: {error}. Nothing was loaded") from None
