"""A text file as numbered lines."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chronograph.gateway.files.options import option
from chronograph.gateway.files.source import open_file
from chronograph.model.errors import InvalidValue

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[tuple[Iterator[str], Callable[[], float]]]:
    """The lines with their ends, and the share of the file that has been read."""
    with open_file(path) as (stream, share_read):
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        yield _checked(io.TextIOWrapper(stream, codec, "surrogateescape", newline=""), path, encoding), share_read


def _checked(lines: Iterator[str], path: Path, encoding: str) -> Iterator[str]:
    number, nul = 1, False
    try:
        for line in lines:
            if (not line.isascii() or "\0" in line) and _NOT_TEXT.search(line):
                nul = "\0" in line
                raise UnicodeError
            yield line
            number += 1
    except UnicodeError:
        raise InvalidValue(
            f"{path}, line {number:,}: this is not {encoding} text{', as it holds a NUL' * nul}; "
            f"save the file as UTF-8, or name its encoding with {option('encoding')}. Nothing was loaded"
        ) from None
