"""What the vertices of a program send each other."""

from typing import Any

import msgspec

from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.model.limits import SHALLOW_BYTES


class Rest(msgspec.Struct, array_like=True):
    """A long loop: the memo of its items, the chunks there that it has yet to take, and the items in hand."""

    name: str
    next: int
    end: int
    items: list[Any]


class Detour(msgspec.Struct, array_like=True):
    """The way of a call that goes by its partial instance, and the range of chunks that each loop wants there."""

    to: str
    wanted: dict[str, tuple[int, int]] = {}


class Frame(msgspec.Struct, array_like=True, omit_defaults=True):
    """A method that is under way."""

    method: str
    version: str
    block: int
    variables: dict[str, Any]
    parked: dict[str, Rest] = {}


class Hop(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A new call, the frames of one that goes on, one instance's result for `cg.everywhere`, or a long loop's items."""

    call: str | None = None
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    frames: list[Frame] = []
    """The innermost is last."""
    results: list[Any] | None = None
    """What `cg.everywhere` returns to the innermost frame."""
    result: Any = None
    gather: str | None = None
    """Set on each part of an `everywhere` on its way to where they meet: the frames that wait, and the results."""
    token: str | None = None
    """That of the client that waits."""
    home: str | None = None
    """The call's partial instance."""
    join: tuple[str, str] | None = None
    """In a branch of `everywhere`: the address and the `gather` for its result."""
    lenders: list[str] = []
    """In such a branch: the vertices of whose state the waiting frames hold copies."""
    park: dict[str, list[list[Any]]] = {}
    """Chunks for the partial instance to keep, by memo. With none, it drops the memo."""
    detour: Detour | None = None
    fetched: dict[str, list[list[Any]]] = {}
    """The chunks that its detours were for."""


read_hop = msgspec.json.Decoder(Hop).decode


def dump(node: Any, what: str) -> bytes:
    try:
        data = values.encode(node)
    except values.CODEC_ERRORS as error:
        raise InvalidValue(f"{what} cannot be written as JSON: {error}") from None
    return values.check_json(data, what) if len(data) > SHALLOW_BYTES else data
