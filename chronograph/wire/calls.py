"""What passes between the engine and the functions of I/O vertices.

A call takes two steps. The first puts the message in the vertex's table `pending`, which makes it as durable as any
state. Once that is committed the function runs, and the second step takes its outcome: it sends what the function sent
and drops the entry. A source's steps are only of the second sort.
"""

from collections.abc import Callable
from typing import Any, Final

import msgspec
from msgspec import Raw

PENDING: Final = "pending"
"""The table of an I/O vertex's calls, by the version of the step that took each in."""


class Pending(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    message: Raw
    time: int
    stamp: int
    cause: int
    sender: str | None = None
    reply: str | None = None
    id: str | None = None


class OpenCall(msgspec.Struct, eq=False):
    address: str
    version: int
    pending: Pending
    tokens: list[str]
    """Of the clients that wait for it."""
    live: bool = True
    """False once it has an outcome, or its vertex was removed."""
    interrupt: Callable[[], Any] | None = None
    """Set by whatever runs the call. It ends the try under way, or the wait for the next, from any thread."""


class Send(msgspec.Struct, omit_defaults=True, gc=False):
    target: str
    message: Raw
    op: str | None = None
    time: int | None = None
    id: str | None = None


class Outcome(msgspec.Struct, omit_defaults=True):
    """The command of the second step. So history holds all that came from outside."""

    call: int | None = None
    sends: list[Send] = []
    reply: Raw = Raw()
    error: str | None = None
    cursor: Raw = Raw()


class Result(msgspec.Struct, eq=False):
    """An outcome on its way to its step."""

    address: str
    outcome: Outcome
    call: OpenCall | None = None
    traceback: str = ""
    on_commit: Callable[[], Any] | None = None
