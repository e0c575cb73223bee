"""A field of a state, at any depth."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import inspect

from chronograph.model.errors import ChronographError, InvalidValue

Path = tuple[str, ...]


def field_path(field: str | Sequence[str], error: type[ChronographError] = InvalidValue) -> Path:
    """From "address.city" or, for names that hold a dot, ("address", "city")."""
    path = tuple(field.split(".") if isinstance(field, str) else field if isinstance(field, Sequence) else ())
    if not path or not all(isinstance(name, str) and name for name in path):
        raise error(f'{field!r} names no field; write it like "rank" or "address.city"')
    return path


def pick(state: Any, path: Path) -> Any:
    """The field's value, or None where it is unset."""
    for name in path:
        if type(state) is dict or isinstance(state, Mapping):
            state = state.get(name)
        elif hasattr(state, "__struct_fields__") or hasattr(state, "__dataclass_fields__"):
            state = getattr(state, name, None)
        else:
            return None
    return None if state is msgspec.UNSET else state


def may_have(type: inspect.Type, path: Path) -> bool:
    """Whether `pick` could find that field in a value of this type."""
    if not path or isinstance(type, inspect.AnyType):
        return True
    if isinstance(type, inspect.Metadata):
        return may_have(type.type, path)
    if isinstance(type, inspect.UnionType):
        return any(may_have(member, path) for member in type.types)
    if isinstance(type, inspect.DictType):
        return may_have(type.value_type, path[1:])
    if isinstance(type, inspect.StructType | inspect.DataclassType | inspect.TypedDictType):
        return any(field.name == path[0] and may_have(field.type, path[1:]) for field in type.fields)
    return False
