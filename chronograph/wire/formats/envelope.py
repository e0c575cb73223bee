"""Kafka Connect's JSON envelope: `{"schema": ..., "payload": ...}`."""

from base64 import b64decode
from decimal import Decimal
from functools import partial
from typing import Any, Final, Literal, get_args

import msgspec

from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import MIB
from chronograph.wire.formats import logical
from chronograph.wire.formats.logical import Convert

MARK: Final = b'"payload"'
"""Every envelope holds this."""

_SCHEMAS_KEPT = 1024
_SCHEMA_BYTES_KEPT = 16 * MIB
_Floats = Literal["float", "double", "float32", "float64"]
"""Connect's converter writes the first two; some others write the names that the types have in Java."""


class _Envelope(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    schema: msgspec.Raw
    payload: msgspec.Raw


class _Schema(msgspec.Struct):
    type: Literal["boolean", "int8", "int16", "int32", "int64", "bytes", "string", "array", "map", "struct"] | _Floats
    field: str = ""
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: "list[_Schema] | None" = None
    items: "_Schema | None" = None
    keys: "_Schema | None" = None
    values: "_Schema | None" = None


_read_envelope = msgspec.json.Decoder(_Envelope).decode
_read_schema = msgspec.json.Decoder(_Schema | None).decode
_read_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
_converters: dict[bytes, Convert | None] = {}
"""By a schema's text: what decodes its payloads, or None if they are plain JSON."""


def opened(data: bytes) -> tuple[msgspec.Raw, Convert | None] | None:
    """The payload and what decodes it, if this is an envelope: exactly its two keys, and a valid schema."""
    if MARK not in data:
        return None
    try:
        envelope = _read_envelope(data)
        text = bytes(envelope.schema)
        try:
            return envelope.payload, _converters[text]
        except KeyError:
            return envelope.payload, _learn(text)
    except values.CODEC_ERRORS:
        return None


def around(value: bytes) -> bytes:
    """JSON in a form that reads as just that JSON, even if it looks like an envelope."""
    return b'{"schema":null,"payload":%b}' % value if MARK in value else value


def _learn(text: bytes) -> Convert | None:
    schema = _read_schema(text)
    # A decimal may come as a number. Then all numbers are read exactly, and the floats are made floats again.
    exact = logical.DECIMAL.encode() in text
    convert = _converter(schema, exact) if schema else None
    if len(_converters) >= _SCHEMAS_KEPT or sum(map(len, list(_converters))) > _SCHEMA_BYTES_KEPT:
        _converters.clear()
    read = _converters[text] = convert and partial(_read_payload, _read_exactly if exact else values.decode, convert)
    return read


def _read_payload(decode: values.Decode, convert: Convert, payload: bytes) -> Any:
    try:
        return None if (value := decode(payload)) is None else convert(value)
    except (*values.CODEC_ERRORS, ArithmeticError, LookupError, AttributeError) as error:
        raise InvalidValue(f"the envelope's payload does not fit its schema: {error!r:.200}") from None


def _converter(schema: _Schema, exact: bool) -> Convert | None:
    def inner(part: _Schema | None) -> Convert | None:
        if part is None:
            raise ValueError(f"the {schema.type} lacks the schema of its contents")
        return _converter(part, exact)

    convert: Convert | None = None
    if schema.type == "struct":
        if schema.fields is None:
            raise ValueError("the struct lacks its fields")
        convert = logical.of_fields({field.field: inner(field) for field in schema.fields})
    elif schema.type == "array":
        convert = logical.of_items(inner(schema.items))
    elif schema.type == "map":
        convert = logical.of_entries(inner(schema.keys), inner(schema.values))
    elif schema.type == "bytes":
        convert = _bytes
    elif exact and schema.type in get_args(_Floats):
        convert = _float
    return logical.named(schema.name, schema.parameters or {}, convert)


def _float(value: Any) -> Any:
    """Connect writes NaN and infinity as text, which stays text."""
    return float(value) if isinstance(value, Decimal) else value


def _bytes(value: Any) -> Any:
    return b64decode(value, validate=True) if isinstance(value, str) else value
