"""A state as a short list of fields. Values go out as text, since a browser would round a large integer."""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from chronograph.history.display import as_json, clipped, counted
from chronograph.model.fields import Path

_FIELDS_MAX = 100
_ENTRIES_MAX = 8
"""A mapping with more entries is shown by its size and its first few."""
_DEPTH_MAX = 4


def to_path(field: str) -> Path:
    """A field goes by its JSON Pointer, in which a name may hold any character."""
    return tuple(name.replace("~1", "/").replace("~0", "~") for name in field.split("/")[1:])


def number(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) <= sys.float_info.max else None


def text(value: Any) -> str:
    if isinstance(value, Mapping) and len(value) > _ENTRIES_MAX:
        return counted(len(value), "entry", "entries")
    return clipped(as_json(value), 300)


def flatten(state: Mapping[str, Any] | None) -> Iterator[tuple[Path, Any]]:
    return islice(_entries(state or {}, ()), _FIELDS_MAX)


def _entries(mapping: Mapping[str, Any], parent: Path) -> Iterator[tuple[Path, Any]]:
    for name in islice(mapping, _ENTRIES_MAX if parent else None):
        path, value = (*parent, name), mapping[name]
        opens = isinstance(value, Mapping) and len(value) > 0 and len(path) < _DEPTH_MAX
        if not opens or len(value) > _ENTRIES_MAX:
            yield path, value
        if opens:
            yield from _entries(value, path)
