"""Typed state and messages, and the built-in commands."""

from typing import Any, ClassVar

import msgspec


class State(msgspec.Struct, forbid_unknown_fields=True):
    """A vertex's typed state. Give every field a default: the first message finds the vertex in that state."""


class Message(msgspec.Struct, tag=lambda name: name.rpartition(".")[2], tag_field="type", forbid_unknown_fields=True):
    """A typed message. As JSON it is an object whose `type` is the class's name, or the class's `tag=`."""


class Builtin(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A command that any vertex obeys without running its behaviour."""

    op: ClassVar[str]


class Put(Builtin):
    """Merge `fields` into the state."""

    op = "put"
    fields: dict[str, Any]


class Link(Builtin):
    """Add an edge, or replace its properties."""

    op = "link"
    target: str
    label: str = ""
    props: dict[str, Any] | None = None


class Unlink(Builtin):
    """Drop an edge."""

    op = "unlink"
    target: str
    label: str = ""


class Remove(Builtin):
    """Drop the vertex's state, tables, edges and timers."""

    op = "remove"
