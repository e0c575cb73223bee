"""How results look in a notebook: a small table whose text is escaped, and a DataFrame for the rest."""

import html
import importlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any, Final

import msgspec

from chronograph.model.errors import ChronographError

ROWS_SHOWN: Final = 20
_CELL_CHARACTERS = 200
_LISTED_MAX = 30
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """As in "1 step" and "2,000 steps"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED_MAX:,} more" if len(names) > _LISTED_MAX else ""
    return ", ".join(map(repr, names[:_LISTED_MAX])) + more


def printable(text: str) -> str:
    """Users' text stays text: it cannot break a line or steer the terminal."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}" if match[0] != "\n" else "\\n", text)


def as_json(value: Any) -> str:
    return _encode(value).decode()


def as_text(value: Any) -> str:
    """A value as one cell of a table."""
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat(" ").replace("+00:00", "Z")
    return as_json(value) if isinstance(value, dict | list | bool | msgspec.Raw | msgspec.Struct) else str(value)


def clipped(value: Any, limit: int = _CELL_CHARACTERS) -> str:
    text = as_text(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def html_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], total: int | None = None) -> str:
    """The first `ROWS_SHOWN` of `total` rows. No more are taken from `rows`, and long cells are clipped."""
    shown = list(islice(rows, ROWS_SHOWN))
    head = "".join(_cell("th", column) for column in columns)
    body = "".join(f"<tr>{''.join(_cell('td', value) for value in row)}</tr>" for row in shown)
    more = f"<div>… and {total - len(shown):,} more</div>" if total is not None and total > len(shown) else ""
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    # The classes keep MathJax from reading the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(title)}</b>{table}{more}</div>'


def _cell(tag: str, value: Any) -> str:
    side = "right" if type(value) in (int, float) else "left"
    return f'<{tag} style="text-align:{side};white-space:pre-wrap">{html.escape(printable(clipped(value)))}</{tag}>'


def optional(module: str) -> Any:
    """Import pandas or networkx, which only the extra `notebooks` brings."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ChronographError(f"this needs {module}: pip install 'chronograph[notebooks]'") from error


def data_frame(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Any:
    return optional("pandas").DataFrame(list(rows), columns=list(columns))


class Tabular(ABC):
    """A result that is also a table."""

    columns: Sequence[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self) -> Iterable[Sequence[Any]]:
        """The values of `columns`, worked out a row at a time."""

    def df(self) -> Any:
        """As a pandas DataFrame."""
        return data_frame(self.columns, self.rows())

    def _repr_html_(self) -> str:
        return html_table(repr(self)[1:-1], self.columns, self.rows(), len(self))
