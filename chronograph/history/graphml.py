r"""GraphML, a line at a time.

XML 1.0 cannot hold NUL and most other control characters, not even as references, and a key may. Such a character is
written as `\uXXXX`, and so is a backslash that would look like the start of one, which keeps distinct keys distinct.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

_NODE = {"kind": "string", "key": "string", "version": "long", "behavior": "string", "state": "string"}
_EDGE = {"label": "string", "props": "string", "count": "long", "time": "string"}
_JSON = ("state", "props")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_IN_JSON = re.compile(r"[&<>\x00-\x1f\ufffe\uffff]")
_IN_TEXT = re.compile(rf'{_IN_JSON.pattern}|"|\\(?=u[0-9a-f]{{4}})')


def lines(vertices: Iterable[Mapping[str, Any]], edges: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for owner, attributes in ("node", _NODE), ("edge", _EDGE):
        for name, sort in attributes.items():
            yield f'<key id="{name}" for="{owner}" attr.name="{name}" attr.type="{sort}"/>\n'
    yield '<graph edgedefault="directed">\n'
    for row in vertices:
        yield f'<node id="{_text(row["id"])}">{_data(row, _NODE)}</node>\n'
    for row in edges:
        yield f'<edge source="{_text(row["source"])}" target="{_text(row["target"])}">{_data(row, _EDGE)}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _data(row: Mapping[str, Any], names: Iterable[str]) -> str:
    return "".join(
        f'<data key="{name}">{_text(value, _IN_JSON if name in _JSON else _IN_TEXT)}</data>'
        for name in names
        if (value := row.get(name)) is not None
    )


def _text(value: object, special: re.Pattern[str] = _IN_TEXT) -> str:
    return value.isoformat() if isinstance(value, datetime) else special.sub(_escape, str(value))


def _escape(match: re.Match[str]) -> str:
    return _ENTITIES.get(match[0]) or f"\\u{ord(match[0]):04x}"
