"""Turns a failure into a dead letter that says what went wrong and can be sent again."""

from contextlib import suppress

import msgspec

from chronograph.engine.store import Cell
from chronograph.model.behavior import UnknownKind
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX, MIB
from chronograph.model.reports import clip, describe
from chronograph.model.times import MICROS_MAX, to_datetime
from chronograph.wire import commands
from chronograph.wire.calls import Result
from chronograph.wire.commands import Unreadable
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import WITHIN, Options, Row, options_of, read_input_name, sender_of
from chronograph.wire.records import Record

_VALUE_BYTES = 3 * MIB


class Overrun(BaseException):
    """Raised inside a step that takes too much time or memory. `except Exception` in a behaviour lets it pass."""


def _diagnose(error: BaseException, row: Row, cell: Cell, op: str | None) -> tuple[str, str | None]:
    """The sort of failure and, where the exception alone would mislead, better words for it."""
    if broken := commands.json_error(row[1]):
        return "unreadable", broken
    if isinstance(error, Overrun | MemoryError):
        return "overrun", str(error) or "the step ran out of memory, or ran for too long"
    if isinstance(error, UnknownKind):
        return "unknown kind", str(error)
    if isinstance(error, InvalidValue):
        return "over a limit" if "limit" in str(error) else "bad value", str(error)
    if op == "migrate":
        return "raised", None
    behavior = cell.behavior
    checks = [("wrong state", "the stored state", behavior.decode_state, cell.state or b"{}")]
    if op in (None, "timer", "notify"):
        checks.insert(0, ("wrong message", "the message", behavior.decode_message, row[1]))
    for cause, what, decode, data in checks:
        try:
            decode(data)
        except msgspec.ValidationError as invalid:
            way_out = "; change the type, or put or remove the vertex" if cause == "wrong state" else ""
            if "'CallFailed'" in str(invalid):
                way_out = "; a call that it made has failed, so list cg.CallFailed among its messages"
            return cause, f"{what} does not fit {behavior.name!r}: {invalid}{way_out}"
        except Exception:  # The type's own __post_init__ raised.
            break
    return "raised", None


def for_step(error: BaseException, row: Row, cell: Cell, partition: int, now: int) -> DeadLetter:
    """The letter has no version if the message could not be read, which makes no step."""
    target, body, time, origin, number, _ = row
    sender, options = sender_of(row), options_of(row)
    recorded = sender is None and origin != WITHIN
    if recorded and origin:
        partition = read_input_name(origin)[1]
    cause, words = _diagnose(error, row, cell, options.op)
    last_line, traceback = describe(error)
    op = None if options.op in ("timer", "notify") else options.op
    first = (sender, number) if sender is not None and op in (None, *commands.LAYER_OPS) else None
    again = Options(op, id=options.id, sender=first, unasked=options.by_appointment)
    letter = DeadLetter(
        recorded_at=to_datetime(now),
        cause=cause,
        error=last_line if words is None else clip(words),
        traceback=traceback,
        vertex=target,
        version=None if cause == "unreadable" else cell.version + 1,
        sender=sender,
        partition=partition if recorded else None,
        offset=number if recorded else None,
        key=target.encode(),
        value=body if op in (None, *commands.OPS) else None,
        headers={},
    )
    letter.headers = _headers(letter, time, again)
    return letter


def for_record(error: Unreadable, record: Record, now: int) -> DeadLetter:
    """A record too large to copy stays where it is, in `commands`."""
    key, value = record.key(), record.value()
    try:
        headers = commands.own_headers(record)
    except Unreadable:
        headers = {}
    if 0 < (time := record.timestamp()[1] * 1000) <= MICROS_MAX:
        headers.setdefault(*commands.time_header(time))
    return DeadLetter(
        recorded_at=to_datetime(now),
        cause=error.cause,
        error=clip(str(error)),
        traceback="",
        vertex=key[:ADDRESS_BYTES_MAX].decode(errors="backslashreplace") if key else None,
        version=None,
        sender=None,
        partition=record.partition(),
        offset=record.offset(),
        key=key and key[: 2 * ADDRESS_BYTES_MAX],
        value=value if value is None or len(value) <= _VALUE_BYTES else None,
        headers=headers,
    )


def for_ingress(error: BaseException, record: Record, input: str, offset: int, now: int) -> DeadLetter:
    letter = for_record(Unreadable("", "ingress"), record, now)
    words, letter.traceback = describe(error)
    topic, letter.partition = read_input_name(input)
    letter.offset, letter.error = offset, f"the ingress from {topic} failed: {words}"
    letter.headers = {}
    with suppress(UnicodeDecodeError, SystemError):
        own = {name: value for name, value in record.headers() or () if not name.startswith(commands.PREFIX)}
        letter.headers = {name: value or b"" for name, value in own.items()}
    key = record.key()
    beside = len(key or b"") + sum(len(name) + len(value) + 8 for name, value in letter.headers.items())
    if beside > MIB // 2 or (record.value() and letter.value is None):
        letter.value, letter.headers = None, {}  # A part of it must not come back in its place.
        letter.error += "; the record is too large to keep here"
        return letter
    letter.key = key
    letter.headers[commands.TIME] = b"%d" % record.timestamp()[1]
    letter.headers[commands.INGRESS] = f"{input} {offset}".encode()
    return letter


def for_call(result: Result, now: int) -> DeadLetter:
    """A call that failed for the last time, or a source that failed. The source has nothing to send again."""
    call, error = result.call, result.outcome.error or ""
    letter = DeadLetter(
        to_datetime(now), "source", error, result.traceback, result.address, None, None, None, None, None, None, {}
    )
    if call is not None:
        pending = call.pending
        letter.cause, letter.version, letter.sender = "call", call.version, pending.sender
        letter.key, letter.value = call.address.encode(), bytes(pending.message)
        again = Options(sender=None if pending.sender is None else (pending.sender, pending.cause))
        letter.headers = _headers(letter, pending.time, again)
    return letter


def _headers(letter: DeadLetter, time: int, options: Options) -> dict[str, bytes]:
    plain = commands.plain_headers(letter.key or b"", letter.value or b"")
    return dict([commands.time_header(time), *commands.option_headers(options), *plain])
