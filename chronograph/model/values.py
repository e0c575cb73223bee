"""Values to JSON and back, refusing whatever would change on the way.

msgspec writes NaN as null and an integer key as text without a word. So each value is decoded again as it is
written, and compared. Only a value that differs is walked, to name the field.
"""

import dataclasses
import math
import reprlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import msgspec

from chronograph.model.errors import InvalidValue
from chronograph.model.limits import DEPTH_MAX, SHALLOW_BYTES, VALUE_BYTES_MAX
from chronograph.model.strictness import drops_fields, refuse_unknown

Decode = Callable[[bytes], Any]


def _plain(value: Any) -> Any:
    if type(value).__module__ == "numpy" and value.ndim == 0:
        return value.item()
    raise TypeError(type(value).__name__)


encode: Callable[[Any], bytes] = msgspec.json.Encoder(enc_hook=_plain).encode
decode: Decode = msgspec.json.Decoder().decode

CODEC_ERRORS = (TypeError, ValueError, OverflowError, RecursionError, msgspec.MsgspecError)


@cache
def decoder(annotation: Any) -> Decode:
    read: Decode = msgspec.json.Decoder(annotation).decode
    info = msgspec.inspect.type_info(annotation)
    if not drops_fields(info):
        return read

    def read_strictly(data: bytes) -> Any:
        value = read(data)
        refuse_unknown(info, decode(data))
        return value

    return read_strictly


def dump_exact(value: Any, read: Decode, what: str) -> bytes:
    """Encode a value that is stored, and must come back from `read` just as it is."""
    try:
        data = encode(value)
        back = read(data)
        offence = None if back == value else _difference(value, back, "")
    except CODEC_ERRORS as error:
        offence = _offence(value, "", typed=read not in (decode, decoder(dict))) or f"does not fit its type: {error}"
    if offence:
        raise InvalidValue(f"{what} {offence}")
    return check_json(data, what)


def dump(value: Any, what: str) -> bytes:
    """Encode a value that travels. Tuples, dates and structs may turn into their JSON forms; nothing may be lost."""
    if isinstance(value, msgspec.Struct):
        return dump_exact(value, decoder(type(value)), what)
    try:
        data = encode(value)
        offence = None if decode(data) == value else _offence(value, "", typed=False)
    except CODEC_ERRORS as error:
        offence = _offence(value, "", typed=False) or f"is not JSON: {error}"
    if offence:
        raise InvalidValue(f"{what} {offence}")
    return check_json(data, what)


def check_json(data: bytes, what: str) -> bytes:
    """Enforce the limits on size and nesting, in time linear in the size."""
    if len(data) > SHALLOW_BYTES:
        if len(data) > VALUE_BYTES_MAX:
            way_out = "keep large collections in v.table(name)" if what == "the state" else "split it"
            raise InvalidValue(
                f"{what} is {len(data):,} bytes of JSON, over the limit of {VALUE_BYTES_MAX:,}; {way_out}"
            )
        if data.count(b"[") + data.count(b"{") > DEPTH_MAX and _too_deep(data):
            raise InvalidValue(f"{what} {_TOO_DEEP}")
    return data


_TOO_DEEP = f"is nested more than {DEPTH_MAX} levels deep, or contains itself"
_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def _too_deep(data: bytes) -> bool:
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_SQUARE, _NOT_STRUCTURE)
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(DEPTH_MAX):  # Each pass takes off the innermost level.
        if b"[]" not in brackets:
            return len(brackets) > DEPTH_MAX  # Left-overs mean broken JSON, which its decoder will report.
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)


def _is_record(value: Any) -> bool:
    return isinstance(value, msgspec.Struct) or (dataclasses.is_dataclass(value) and not isinstance(value, type))


def _children(value: Any) -> Iterator[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return iter(value.items())
    if isinstance(value, msgspec.Struct):
        return iter(msgspec.structs.asdict(value).items())
    if _is_record(value):
        return ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    if isinstance(value, list | tuple | set | frozenset):
        return enumerate(value)
    return None


def _at(path: str) -> str:
    return f" at `{path.removeprefix('.')}`" if path else ""


def _step(path: str, key: Any) -> str:
    return f"{path}.{key}" if isinstance(key, str) and key.isidentifier() else f"{path}[{reprlib.repr(key)}]"


def _offence(value: Any, path: str, typed: bool, depth: int = 0) -> str | None:
    """Name the first part of `value` that JSON would lose."""
    children = _children(value)
    if children is None:
        return _leaf_offence(value, path)
    if depth >= DEPTH_MAX:
        return _TOO_DEEP
    typed = typed or _is_record(value)
    for key, child in children:
        if isinstance(value, Mapping) and not typed and not isinstance(key, str):
            return f"has the key {reprlib.repr(key)}{_at(path)}, which is not text and would read back as text"
        found = _leaf_offence(key, path) if isinstance(key, str) else None
        if found := found or _offence(child, _step(path, key), typed, depth + 1):
            return found
    return None


def _leaf_offence(value: Any, path: str) -> str | None:
    if isinstance(value, type):
        return f"has the class {value.__name__}{_at(path)}; pass an instance, like {value.__name__}(...)"
    try:
        lost = encode(value) == b"null" and value is not None and not math.isfinite(value)
    except UnicodeEncodeError:
        return f"has a lone surrogate{_at(path)}, which UTF-8 cannot store"
    except CODEC_ERRORS:
        return None if value is msgspec.UNSET else f"has a {type(value).__name__}{_at(path)}, which JSON cannot store"
    return f"has {value}{_at(path)}, which JSON cannot store; use None" if lost else None


def _difference(value: Any, back: Any, path: str) -> str | None:
    """Name the first part of `value` that came back as something else."""
    children, returned = _children(value), _children(back)
    if children is not None and returned is not None and isinstance(value, type(back)):
        if isinstance(value, Mapping) and (strays := [key for key in value if key not in back]):
            return f"has the key {reprlib.repr(strays[0])}{_at(path)}, which is not of the type its keys read back as"
        for (key, child), (_, other) in zip(children, returned, strict=True):
            if child != other and (found := _difference(child, other, _step(path, key))):
                return found
        return None
    return (children is None and _leaf_offence(value, path)) or (
        f"has a {type(value).__name__}{_at(path)}, which would read back as a {type(back).__name__}; "
        "store that, or declare the field's type in a cg.State"
    )
