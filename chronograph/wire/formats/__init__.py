"""What other producers put in a record: plain JSON, Kafka Connect's JSON envelope, or Schema Registry Avro.

Nothing here does I/O. An Avro schema that is not at hand raises `MissingSchema`, and the runtime fetches it.
"""

from typing import TYPE_CHECKING, Any

import msgspec

from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import VALUE_BYTES_MAX
from chronograph.wire.formats import envelope

if TYPE_CHECKING:
    from chronograph.wire.formats.registered import RegisteredSchema

_HEAD_BYTES = 5
"""A zero byte, with which no JSON starts, and the schema's id."""
_decode = msgspec.json.Decoder().decode


class MissingSchema(BaseException):
    """The record must wait while `id` is wanted. An ingress function's `except Exception` lets this pass."""

    def __init__(self, id: int) -> None:
        self.id = id


class Formats:
    def __init__(self) -> None:
        self.schemas: dict[int, RegisteredSchema | str] = {}
        """By id: the schema, or why it cannot be had."""
        self.wanted: set[int] = set()
        """The ids for which records wait."""
        self.trouble = ""
        """Why they have to wait, once a try has failed."""

    def value(self, data: bytes | None) -> Any:
        """A record's value, with its logical types as Python's."""
        if not data:
            return None
        if data[0] == 0:
            return self._avro(data)
        payload, read = (envelope.MARK in data and envelope.opened(data)) or (data, None)
        if read is not None:
            return read(payload)
        try:
            return _decode(payload)
        except values.CODEC_ERRORS as error:
            raise InvalidValue(f"the value is neither Avro nor valid JSON: {error}") from None

    def message(self, data: bytes) -> bytes:
        """A command's value as JSON."""
        if data[0] == 0:
            if len(data) > VALUE_BYTES_MAX:
                raise InvalidValue(f"the message is {len(data):,} bytes of Avro, over the limit of {VALUE_BYTES_MAX:,}")
            return _as_json(self._avro(data))
        if (found := envelope.opened(data)) is None:
            return data
        payload, read = found
        return bytes(payload) if read is None else _as_json(read(payload))

    def messages(self, values: list[bytes]) -> list[bytes]:
        return list(map(self.message, values))

    def key(self, data: bytes | None) -> Any:
        """A record's key. Bare text stays text, even if it is a number."""
        if data is None:
            return None
        if may_be_encoded(data):
            try:
                return self.value(data)
            except InvalidValue:
                if data[0] == 0:
                    raise
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise InvalidValue(f"the key is not UTF-8: {error.reason} at byte {error.start}") from None

    def key_text(self, data: bytes) -> str | None:
        """A command's key. A struct of one field, as a database's primary key comes, is that field."""
        key = self.key(data)
        if isinstance(key, dict) and len(key) == 1:
            (key,) = key.values()
        if key is None or isinstance(key, str):
            return key
        if type(key) is int:
            return str(key)
        text = _as_json(key).decode()
        return values.decode(text.encode()) if text[0] == '"' else text

    def _avro(self, data: bytes) -> Any:
        if len(data) < _HEAD_BYTES:
            raise InvalidValue("the record starts like Avro, but ends before its schema's id")
        id = int.from_bytes(data[1:_HEAD_BYTES])
        schema = self.schemas.get(id)
        if schema is None:
            self.wanted.add(id)
            raise MissingSchema(id)
        if isinstance(schema, str):
            raise InvalidValue(f"the record is Avro with the schema {id}, but {schema}")
        return schema.read(data[_HEAD_BYTES:])


def may_be_wrapped(values: bytes) -> bool:
    """Whether any of these values, joined, may be other than plain JSON."""
    return b"\0" in values or envelope.MARK in values


def may_be_encoded(key: bytes) -> bool:
    return key[:1] in (b"\0", b"{", b'"')


def _repacks(value: Any, data: bytes) -> bool:
    """Whether the JSON has all of the value. Decimals and times are text on both sides, so nothing is walked."""
    return bool(msgspec.to_builtins(value) == _decode(data))


def _as_json(value: Any) -> bytes:
    """Decimals become text, which keeps every digit, and times ISO 8601."""
    try:
        data = values.encode(value)
        if b"null" not in data or _repacks(value, data):  # NaN turns into null.
            return data
    except values.CODEC_ERRORS:
        pass
    return values.dump(value, "the message")
