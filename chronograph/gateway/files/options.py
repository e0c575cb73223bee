"""What a load was asked to do."""

import codecs
from collections.abc import Sequence
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue
from chronograph.model.types import Message

Column = str | int
"""A name, or a position from 1."""

FORMATS = ("text", "jsonl", "parquet")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
WHITESPACE = "whitespace"


def option(name: str, example: str = "") -> str:
    """An option as both the command line and Python spell it."""
    flag = f"--{name.replace('_', '-')}"
    return f"{flag} {example!r} ({name}= in Python)" if example else f"{flag} ({name}= in Python)"


class Options(msgspec.Struct, kw_only=True):
    source: Column | None = None
    target: Column | None = None
    key: Column | None = None
    time: Column | None = None
    message: type[Message] | str | bool | None = None
    kind: str = "node"
    target_kind: str = "node"
    label: str = ""
    columns: Sequence[Column] | None = None
    text: Sequence[Column] | None = None
    names: Sequence[str] | None = None
    timezone: str = "UTC"
    time_format: str | None = None
    format: str | None = None
    separator: str | None = None
    header: bool | None = None
    skip: int = 0
    comment: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        ends = [end for end in (self.source, self.target) if end is not None]
        if len(ends) != (2 if self.key is None else 0):
            raise InvalidValue("name a source and a target column to load edges, or a key column to load vertices")
        if self.key is None and self.message:
            raise InvalidValue("messages go to the vertices of a key column; name that, and no source or target")
        if self.key is not None and self.label:
            raise InvalidValue("only edges have a label; leave it out, or name a source and a target column")
        for kind in (self.kind, self.target_kind):
            if not check_text(kind, "the kind") or "/" in kind:
                raise InvalidValue(f"{kind!r} cannot be a kind; use a word with no slash, like person")
        check_text(self.label, "the label")
        if any(isinstance(given, str | int) for given in (self.columns, self.text, self.names)):
            raise InvalidValue("columns=, text= and names= each take a list")
        for column in (*self.roles, *(self.columns or ()), *(self.text or ())):
            if not (isinstance(column, str) or (type(column) is int and column >= 1)):
                raise InvalidValue(f"{column!r} is no column; give its name, or its position from 1")
        self._check_reading()

    def _check_reading(self) -> None:
        if self.format not in (None, *FORMATS):
            raise InvalidValue(f"the format must be one of {', '.join(FORMATS)}, not {self.format!r}")
        if self.separator is not None:
            self.separator = found = _SEPARATORS.get(self.separator, self.separator)
            if found != WHITESPACE and (len(found) != 1 or not found.isascii() or found in '"\r\n\0'):
                raise InvalidValue(f"the separator must be one ASCII character, tab or {WHITESPACE}, not {found!r}")
        if self.decimal not in (None, ".", ","):
            raise InvalidValue(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.skip < 0:
            raise InvalidValue(f"cannot skip {self.skip} lines")
        try:
            "".encode(self.encoding)
            self.encoding = codecs.lookup(self.encoding).name
        except LookupError:
            raise InvalidValue(f"{self.encoding!r} is no encoding; try utf-8, utf-16 or cp1252") from None
        try:
            self.timezone == "UTC" or ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InvalidValue(f"{self.timezone!r} is no time zone; use a name like Europe/Warsaw") from None

    @property
    def keys(self) -> list[Column]:
        return [column for column in (self.source, self.target, self.key) if column is not None]

    @property
    def roles(self) -> list[Column]:
        return self.keys if self.time is None else [*self.keys, self.time]


def plain(name: str) -> str:
    return name.strip().casefold()


def find(column: Column, names: Sequence[str]) -> int | None:
    """A column's index: by its exact name, by its name in another case, or by its position."""
    if isinstance(column, str):
        if column in names:
            return names.index(column)
        if len(alike := [index for index, name in enumerate(names) if plain(name) == plain(column)]) == 1:
            return alike[0]
    position = position_of(column)
    return position - 1 if position and position <= len(names) else None


def position_of(column: Column) -> int | None:
    return column if isinstance(column, int) else int(column) if column.isascii() and column.isdigit() else None
