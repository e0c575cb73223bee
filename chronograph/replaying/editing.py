"""Passes recorded commands through the user's `edit`."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from chronograph.model import values
from chronograph.model.addresses import check_address, check_text
from chronograph.model.command import Command
from chronograph.model.errors import InvalidValue
from chronograph.model.times import to_datetime, to_micros
from chronograph.model.types import Link, Put, Remove, Unlink
from chronograph.wire.commands import json_error, pack
from chronograph.wire.messages import Options, Row, options_of

Edit = Callable[[Command], Any]

_BUILT_IN = {"link": Link, "unlink": Unlink}
EDITABLE = frozenset({None, "put", "remove", *_BUILT_IN})
"""The ops that `g.send` has a value for."""


def edited(edit: Edit, row: Row, version: int | None, recorded_at: int | None) -> list[Row]:
    """The rows to run in a command's place. The very row is among them wherever it is left as it was."""
    if version is None and json_error(row[1]):  # It is still in flight, and will make no step.
        return [row]
    options = options_of(row)
    when = None if recorded_at is None else to_datetime(recorded_at)
    command = Command(row[0], _message(row[1], options.op), to_datetime(row[2]), options.id, version, when)
    try:
        return [_row(each, row) for each in _commands(edit(command))]
    except Exception as error:
        error.add_note(f"in edit, for the command {row[1][:200].decode(errors='replace')} to {row[0]}")
        raise


def _message(body: bytes, op: str | None) -> Any:
    """A built-in command that failed for its form comes as it was written."""
    message = values.decode(body)
    if op in _BUILT_IN:
        try:
            pack(command := msgspec.convert(message, _BUILT_IN[op]))
        except (msgspec.ValidationError, InvalidValue):
            return message
        return command
    return Remove() if op == "remove" else Put(message) if op == "put" and type(message) is dict else message


def _commands(returned: Any) -> Iterable[Command]:
    if isinstance(returned, Command) or (type(returned) is tuple and returned and isinstance(returned[0], str)):
        returned = [returned]
    if not isinstance(returned, Iterable) or isinstance(returned, str | dict):
        raise InvalidValue(
            f"edit must return the commands to run, not {returned!r:.80}: [command] keeps it, and [] drops it"
        )
    for each in returned:
        if type(each) is tuple and 2 <= len(each) <= 3:
            each = Command(*each)
        if not isinstance(each, Command):
            raise InvalidValue(
                f"edit must give commands, (address, message) or (address, message, time), not {each!r:.80}"
            )
        yield each


def _row(command: Command, recorded: Row) -> Row:
    target, was = check_address(command.target).decode(), options_of(recorded)
    time = recorded[2] if command.time is None else to_micros(command.time)
    if command.id is not None:
        check_text(command.id, "the id")
    body, op = pack(command.message)
    # Other producers lay their JSON out in other ways.
    if (body, op) == (recorded[1], was.op) or (body, op) == pack(_message(recorded[1], was.op)):
        body, op = recorded[1], was.op
        if (target, time, command.id) == (recorded[0], recorded[2], was.id):
            return recorded
    return target, body, time, recorded[3], recorded[4], Options(op, id=command.id) if op or command.id else None
