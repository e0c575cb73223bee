"""Kafka Connect's JSON envelope: `{"schema": ..., "payload": ...}`."""

from base64 import b64decode
from decimal import Decimal
from functools import lru_cache
from typing import Any, Final, Literal

import msgspec

from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.wire.formats import logical
from chronograph.wire.formats.logical import Convert

MARK: Final = b'"payload"'
"""Every envelope holds this."""

_DECIMAL = "org.apache.kafka.connect.data.Decimal"


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: msgspec.Raw


class _Schema(msgspec.Struct):
    type: Literal[
        "boolean", "int8", "int16", "int32", "int64", "float", "double", "bytes", "string", "array", "map", "struct"
    ]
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


def opened(data: bytes) -> tuple[Any] | None:
    """The payload, if this is an envelope: exactly its two keys, and a valid schema."""
    if MARK not in data:
        return None
    try:
        envelope = _read_envelope(data)
    except values.CODEC_ERRORS:
        return None
    if (read := _reader(bytes(envelope.schema))) is None:
        return None
    try:
        return (read(envelope.payload),)
    except (*values.CODEC_ERRORS, ArithmeticError, LookupError, AttributeError) as error:
        raise InvalidValue(f"the envelope's payload does not fit its schema: {error}") from None


@lru_cache(256)
def _reader(text: bytes) -> Convert | None:
    try:
        schema = _read_schema(text)
        # A decimal may come as a number. Then all numbers are read exactly, and the floats are made floats again.
        exact = _DECIMAL.encode() in text
        convert = schema and _converter(schema, exact)
    except values.CODEC_ERRORS:
        return None
    decode = _read_exactly if exact else values.decode
    if not convert:
        return values.decode
    return lambda payload: None if (value := decode(payload)) is None else convert(value)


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
    elif exact and schema.type in ("float", "double"):
        convert = float
    return logical.named(schema.name, schema.parameters or {}, convert)


def _bytes(value: Any) -> Any:
    return b64decode(value, validate=True) if isinstance(value, str) else value
