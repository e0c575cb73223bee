"""Turns a failure into a dead letter that says what went wrong and can be sent again."""

import traceback
from pathlib import Path

import msgspec

from chronograph.engine.store import Cell
from chronograph.model.behavior import UnknownKind
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX, MIB
from chronograph.model.times import MICROS_MAX, to_datetime
from chronograph.wire import commands
from chronograph.wire.commands import Unreadable
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import Options, Row, options_of
from chronograph.wire.records import Record

_ERROR_CHARACTERS = 1000
_TRACEBACK_CHARACTERS = 16_000
_VALUE_BYTES = 3 * MIB
_OUR_CODE = str(Path(__file__).parent.parent)


class Overrun(BaseException):
    """Raised inside a step that takes too much time or memory. `except Exception` in a behaviour lets it pass."""


def _clip(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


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
    behavior = cell.behavior
    checks = [("wrong state", "the stored state", behavior.decode_state, cell.state or b"{}")]
    if op in (None, "timer"):
        checks.insert(0, ("wrong message", "the message", behavior.decode_message, row[1]))
    for cause, what, decode, data in checks:
        try:
            decode(data)
        except msgspec.ValidationError as invalid:
            way_out = "; change the type, or put or remove the vertex" if cause == "wrong state" else ""
            return cause, f"{what} does not fit {behavior.name!r}: {invalid}{way_out}"
        except Exception:  # The type's own __post_init__ raised.
            break
    return "raised", None


def for_step(error: BaseException, row: Row, cell: Cell, partition: int, now: int) -> DeadLetter:
    """The letter has no version if the message could not be read, which makes no step."""
    target, body, time, sender, number, _ = row
    options = options_of(row)
    cause, words = _diagnose(error, row, cell, options.op)
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_CODE)]
    if words is None:
        words = "".join(report.format_exception_only()).strip()
    op = None if options.op == "timer" else options.op
    again = Options(op, id=options.id, sender=(sender, number) if sender is not None and op is None else None)
    return DeadLetter(
        recorded_at=to_datetime(now),
        cause=cause,
        error=_clip(words, _ERROR_CHARACTERS),
        traceback=_clip("".join(report.format()), _TRACEBACK_CHARACTERS) if report.stack else "",
        vertex=target,
        version=None if cause == "unreadable" else cell.version + 1,
        sender=sender,
        partition=partition if sender is None else None,
        offset=number if sender is None else None,
        key=target.encode(),
        value=body,
        headers=dict([commands.time_header(time), *commands.option_headers(again)]),
    )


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
        error=_clip(str(error), _ERROR_CHARACTERS),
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
