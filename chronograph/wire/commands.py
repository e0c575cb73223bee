"""Commands: one record each in the `commands` topic, from any producer."""

import re
from typing import Any, Final

import msgspec

from chronograph.model import values
from chronograph.model.addresses import TOPIC_NAME, check_address, check_text
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX
from chronograph.model.times import check_micros, parse_time, to_datetime
from chronograph.model.types import Builtin, Link, Put, Unlink
from chronograph.wire.formats import Formats, may_be_encoded, may_be_wrapped
from chronograph.wire.messages import Options, Row
from chronograph.wire.records import Record

PREFIX: Final = "chronograph-"
KIND: Final = PREFIX + "kind"
TIME: Final = PREFIX + "time"
ID: Final = PREFIX + "id"
OP: Final = PREFIX + "op"
REPLY: Final = PREFIX + "reply"
SENDER: Final = PREFIX + "sender"
UNASKED: Final = PREFIX + "unasked"
BARE: Final = PREFIX + "bare"
PLAIN: Final = PREFIX + "plain"
"""The key is text and the value JSON, whatever they look like."""
INGRESS: Final = PREFIX + "ingress"
"""For a dead letter sent again: the `topic:partition` and offset of the record, which goes to that topic's ingress."""
CLOSE: Final = PREFIX + "close"
"""Marks no command, but the end of all epochs up to that number. The value is the graph's UUID."""
MARK: Final = PREFIX + "mark"
"""Likewise marks the place of the control operation of that number."""
BULK: Final = "bulk"
"""In the header `OP`: the value holds many commands. See `wire.bulk`."""

LAYER_OPS: Final = ("contribute", "retract", "accumulate")
"""Steps send these. They come as commands only when they are dead letters sent again."""
OPS: Final = ("put", "link", "unlink", "remove", "spawn", "get", *LAYER_OPS)


class Unreadable(InvalidValue):
    """A record that is no command. `cause` is the sort of failure, for its dead letter."""

    def __init__(self, message: str, cause: str = "unreadable") -> None:
        super().__init__(message)
        self.cause = cause


class Marker(msgspec.Struct):
    header: str
    number: int


class Resent(msgspec.Struct):
    """A record that failed in ingress, sent again."""

    record: Record
    input: str
    offset: int
    id: str | None


def pack(msg: Any) -> tuple[bytes, str | None]:
    """A message or a built-in command as JSON, and its op."""
    if not isinstance(msg, Builtin):
        return values.dump(msg, "the message"), None
    if isinstance(msg, Put):
        return pack_object(msg.fields, "the fields"), msg.op
    if isinstance(msg, Link | Unlink):
        check_address(msg.target)
        check_text(msg.label, "the label")
    if isinstance(msg, Link) and msg.props is not None:
        pack_object(msg.props, "the properties")
    return values.check_json(values.encode(msg), "the command"), msg.op


def pack_object(fields: Any, what: str) -> bytes:
    data = values.dump(fields, what)
    if not data.startswith(b"{"):
        raise InvalidValue(f"{what} must be a dict, not a {type(fields).__name__}")
    return data


def plain_headers(key: bytes, body: bytes) -> list[tuple[str, bytes]]:
    """What keeps a command of our own from being taken for Avro or an envelope. Few need anything."""
    return [(PLAIN, b"")] if may_be_encoded(key) or may_be_wrapped(body) else []


def time_header(micros: int) -> tuple[str, bytes]:
    return TIME, to_datetime(micros).isoformat().encode()


def stamp(micros: int) -> tuple[int, list[tuple[str, bytes]]]:
    """An event time as a record's timestamp or, where that cannot hold it, as a header."""
    return (micros // 1000, []) if micros > 0 and micros % 1000 == 0 else (0, [time_header(micros)])


def option_headers(options: Options) -> list[tuple[str, bytes]]:
    sender = options.sender and f"{options.sender[1]} {options.sender[0]}"
    named = [(OP, options.op), (REPLY, options.reply), (ID, options.id), (SENDER, sender), (BARE, options.bare)]
    named += [(UNASKED, "")] * options.unasked
    return [(name, text.encode()) for name, text in named if text is not None]


def own_headers(record: Record) -> dict[str, bytes]:
    """The headers that mean something to us, each cut to just over the longest that would be valid."""
    try:
        headers = record.headers() or ()
    except (UnicodeDecodeError, SystemError):  # confluent-kafka cannot list headers whose names are not UTF-8.
        raise Unreadable("a header's name is not UTF-8") from None
    return {
        name: value[: 2 * ADDRESS_BYTES_MAX]
        for name, value in headers
        if value is not None and name in (KIND, TIME, ID, OP, REPLY, SENDER, UNASKED, BARE, PLAIN, INGRESS, CLOSE, MARK)
    }


def read_command(record: Record, formats: Formats) -> Row | Marker | Resent | None:
    """A record as a row, a marker, a record for ingress, or None for a bulk command.

    Whether the value is valid JSON shows when its vertex decodes it, so that it is parsed only once.
    """
    try:
        headers = {name: _text(value, f"the header {name}") for name, value in own_headers(record).items()}
        for name in (CLOSE, MARK):
            if name in headers:
                return Marker(name, _number(headers[name], name))
        if headers.get(OP) == BULK:
            return None
        if INGRESS in headers:
            return _resent(record, headers)
        decoding = formats if headers.pop(PLAIN, None) is None else None
        target = _target(record.key(), headers.pop(KIND, None), decoding)
        time = parse_time(headers.pop(TIME)) if TIME in headers else check_micros(record.timestamp()[1] * 1000)
        options = read_options(headers) if headers else None
        return target, _body(record.value(), options, decoding), time, None, record.offset(), options
    except Unreadable:
        raise
    except InvalidValue as error:
        raise Unreadable(str(error)) from None


def _text(data: bytes, what: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise Unreadable(f"{what} is not UTF-8: {error.reason} at byte {error.start}") from None


def _number(text: str, name: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise Unreadable(f"the header {name} must hold a whole number, not {text[:40]!r}")
    return int(text)


def _resent(record: Record, headers: dict[str, str]) -> Resent:
    if not (found := re.fullmatch(rf"({TOPIC_NAME.pattern}:[0-9]{{1,9}}) ([0-9]{{1,18}})", headers[INGRESS])):
        raise Unreadable(f"the header {INGRESS} must hold `topic:partition offset`, not {headers[INGRESS][:40]!r}")
    return Resent(record, found[1], int(found[2]), read_options(headers).id)


def _target(key: bytes | None, kind: str | None, formats: Formats | None) -> str:
    if key is None:
        target = None
    else:
        target = formats.key_text(key) if formats and may_be_encoded(key) else _text(key, "the key")
    if target is None or not (target or kind):
        raise Unreadable("the record has no key; give it the vertex's address, like account/alice", "missing key")
    if kind is not None:
        if "/" in kind:
            raise Unreadable(f"the header {KIND} must hold a kind, with no slash, not {kind[:40]!r}")
        target = f"{kind}/{target}"
    check_address(target)
    return target


def _body(value: bytes | None, options: Options | None, formats: Formats | None) -> bytes:
    if not value:
        if options and options.op == "remove":
            return b"{}"
        raise Unreadable("the record has no value; give it a message as JSON")
    if formats:
        value = formats.message(value)
    try:
        values.check_json(value, "the message")
    except InvalidValue as error:
        raise Unreadable(str(error), "over a limit") from None
    if not value.isascii():
        _text(value, "the value")
    return value


def read_options(headers: dict[str, str]) -> Options:
    options = Options(headers.get(OP), headers.get(REPLY), headers.get(ID))
    options.unasked, options.bare = UNASKED in headers, headers.get(BARE)
    if options.op is not None and options.op not in OPS:
        raise Unreadable(f"the header {OP} must be one of {', '.join(OPS)}, not {options.op[:40]!r}")
    for name in (ID, REPLY):
        if name in headers:
            check_text(headers[name], f"the header {name}")
    if SENDER in headers:
        version, _, sender = headers[SENDER].partition(" ")
        check_address(sender)
        options.sender = sender, _number(version, SENDER)
    return options


def json_error(body: bytes) -> str | None:
    """Why `body` is not JSON, if it is not."""
    try:
        values.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        return f"the value is not valid JSON: {error}"
    return None
