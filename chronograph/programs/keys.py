"""Python keys as the text of an address or of a table's key. Keys that are equal in Python have the same text."""

import math
import reprlib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from chronograph.model.errors import InvalidValue
from chronograph.model.values import decode, encode


def key_text(key: Any) -> str:
    """A word stands for itself, and any other key is JSON."""
    if type(key) is int:
        return str(key)
    if type(key) is str and key[:1].isalpha() and key != "null":
        return key
    plain = _canonical(key)
    return key_text(plain) if type(plain) is str and plain is not key else encode(plain).decode()


def key_texts(keys: Collection[Any]) -> list[str]:
    return list(map(str if set(map(type, keys)) == {int} else key_text, keys))


def read_key(text: str) -> Any:
    return text if text[0].isalpha() and text != "null" else _tuples(decode(text.encode()))


def read_keys(texts: Collection[str]) -> list[Any]:
    return list(map(int if "".join(texts).isdecimal() else read_key, texts))


def _canonical(key: Any) -> Any:
    if key is None or type(key) in (str, int):
        return key
    if isinstance(key, str):
        return str.encode(key).decode()
    if isinstance(key, tuple):
        return [_canonical(part) for part in key]
    if isinstance(key, Integral) or (isinstance(key, Real) and math.isfinite(key) and key == math.floor(key)):
        return math.floor(key)
    if isinstance(key, float) and math.isfinite(key):
        return float(key)
    raise InvalidValue(
        f"the {type(key).__name__} {reprlib.repr(key)} cannot be a key of a program's state: "
        "use text, a finite number, None or a tuple of those"
    )


def _tuples(key: Any) -> Any:
    return tuple(map(_tuples, key)) if type(key) is list else key
