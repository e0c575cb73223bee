"""A field of a state, at any depth."""

from collections.abc import Mapping, Sequence
from typing import Any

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
        if isinstance(state, Mapping):
            state = state.get(name)
        elif hasattr(state, "__struct_fields__") or hasattr(state, "__dataclass_fields__"):
            state = getattr(state, name, None)
        else:
            return None
    return state
