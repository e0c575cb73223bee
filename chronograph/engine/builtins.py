"""The built-in commands. Each stands in for the behaviour during its step, and gets the command's JSON."""

from collections.abc import Callable
from typing import Any

import msgspec

from chronograph.engine.calls import conclude
from chronograph.engine.migrating import migrate
from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.types import Link, Unlink


def read_body(body: bytes, shape: Any, op: str) -> Any:
    try:
        return values.decoder(shape)(body)
    except msgspec.ValidationError as error:
        raise InvalidValue(f"this is no valid {op} command: {error}") from None


def _put(v: LiveVertex, body: bytes) -> None:
    merged = values.decode(v._cell.state or values.encode(v.state)) | read_body(body, dict, "put")
    try:
        v.state = v._cell.behavior.decode_state(values.encode(merged))
    except msgspec.ValidationError as error:
        raise InvalidValue(f"the fields do not fit the state of {v._cell.behavior.name!r}: {error}") from None


def _spawn(v: LiveVertex, body: bytes) -> None:
    if v._cell.state is None:
        _put(v, body)
    else:
        read_body(body, dict, "spawn")  # It enters the history all the same.


def _link(v: LiveVertex, body: bytes) -> None:
    link = read_body(body, Link, "link")
    v.link(link.target, link.label, link.props)


def _unlink(v: LiveVertex, body: bytes) -> None:
    unlink = read_body(body, Unlink, "unlink")
    v.unlink(unlink.target, unlink.label)
    v._more().inert = v._cell.state is None


def _remove(v: LiveVertex, body: bytes) -> None:
    values.decode(body)  # It enters the history, so it must be JSON.
    v.remove()


BUILTINS: dict[str, Callable[[LiveVertex, bytes], None]] = {
    "put": _put,
    "spawn": _spawn,
    "link": _link,
    "unlink": _unlink,
    "remove": _remove,
    # No record can ask for these. The engine makes their rows.
    "result": conclude,
    "migrate": migrate,
}
