"""Unknown fields are errors, also inside the types from which msgspec would drop them: dataclasses, for one."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import inspect

_RECORDS = inspect.StructType, inspect.DataclassType, inspect.TypedDictType


def _parts(info: inspect.Type) -> Iterator[inspect.Type]:
    for name in ("type", "item_type", "value_type"):
        if hasattr(info, name):
            yield getattr(info, name)
    yield from getattr(info, "types", ())
    yield from getattr(info, "item_types", ())
    yield from (field.type for field in getattr(info, "fields", ()))


def drops_fields(info: inspect.Type) -> bool:
    seen, unseen = set(), [info]
    while unseen:
        if id(info := unseen.pop()) not in seen:
            seen.add(id(info))
            if isinstance(info, _RECORDS) and not getattr(info, "forbid_unknown_fields", False):
                return True
            unseen += _parts(info)
    return False


def refuse_unknown(info: inspect.Type, value: Any, path: str = "$") -> None:
    """`value` is plain JSON that fits the type in every other way."""
    if isinstance(info, inspect.UnionType | inspect.Metadata):
        for member in _parts(info):
            refuse_unknown(member, value, path)
    elif isinstance(value, list):
        by_position = isinstance(info, inspect.TupleType | inspect.NamedTupleType) or getattr(info, "array_like", False)
        kinds = _parts(info) if by_position else [info.item_type] * len(value) if hasattr(info, "item_type") else ()
        for index, (kind, item) in enumerate(zip(kinds, value, strict=False)):
            refuse_unknown(kind, item, f"{path}[{index}]")
    elif isinstance(value, dict) and isinstance(info, inspect.DictType):
        for item in value.values():
            refuse_unknown(info.value_type, item, f"{path}[...]")
    elif isinstance(value, dict) and isinstance(info, _RECORDS):
        tag_field = getattr(info, "tag_field", None)
        if tag_field is not None and value.get(tag_field) not in (None, getattr(info, "tag", None)):
            return  # Another member of a union.
        fields = {field.encode_name: field.type for field in info.fields}
        for name, item in value.items():
            if name in fields:
                refuse_unknown(fields[name], item, f"{path}.{name}")
            elif name != tag_field:
                raise msgspec.ValidationError(f"Object contains unknown field `{name}` - at `{path}`")
