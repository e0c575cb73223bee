"""Keeps a long loop from carrying all its items over every cut, which would cost their number squared.

The items wait in a memo of the call's partial instance, in chunks, and the loop has one in hand. A step that runs out
is given up, and runs again once its message has fetched more. So each step stays as atomic as it was.
"""

from collections.abc import Iterable, Iterator, Mapping
from operator import length_hint
from typing import Any, Final

from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.programs import forms
from chronograph.programs.ahead import reached_from
from chronograph.programs.messages import Detour, Frame, Hop, Rest, dump
from chronograph.programs.packing import Keeper, Packer
from chronograph.programs.site import Site
from chronograph.programs.stored import Stored
from chronograph.programs.unpacking import Unpacker

CHUNK_ITEMS: Final = 64
LONG_ITEMS: Final = 4 * CHUNK_ITEMS
_RANGE = type(iter(range(0)))


class RanOut(Exception):
    """Only a loop's head raises it, and that is never inside the user's `try`."""

    def __init__(self, name: str, chunks: tuple[int, int]) -> None:
        self.wanted = {name: chunks}


class Parked:
    """Stands for the loop's iterator."""

    def __init__(self, rest: Rest, fetched: Mapping[str, list[list[Any]]], classes: Mapping[str, Any]) -> None:
        self._name, self._first, self._next, self._end = rest.name, rest.next, rest.next, rest.end
        self._items = iter(rest.items)
        self._fetched = fetched.get(rest.name, [])
        self._classes = classes

    def __next__(self) -> Any:
        if not length_hint(self._items) and self._next < self._end:
            if (used := self._next - self._first) == len(self._fetched):
                raise RanOut(self._name, (self._first, min(self._end, self._next + used + 1)))
            self._items, self._next = iter(self._fetched[used]), self._next + 1
        return Unpacker(self._classes).unpack(next(self._items))

    def rest(self) -> Rest:
        return Rest(self._name, self._next, self._end, list(self._items))


def is_long(iterator: Any) -> bool:
    return _carried(iterator) > LONG_ITEMS


def _carried(iterator: Any) -> int:
    if type(iterator) in (enumerate, zip):
        _, inner, *strict = iterator.__reduce__()
        return 0 if strict else max(map(_carried, inner), default=0)
    return length_hint(iterator) if type(iterator) in forms.FORMS and type(iterator) is not _RANGE else 0


def is_private(iterator: Iterator[Any], others: list[Any], packer: Packer) -> bool:
    """Whether nothing else can change what it has left to give. `packer` knows what belongs to state."""
    own = reached_from(iterator)
    return not any(map(packer.has_met, own)) and not (
        any(_can_change(own[identity]) for identity in own.keys() & reached_from(others).keys())
        or any(isinstance(each, Iterator | Site | Stored) and type(each) not in forms.FORMS for each in own.values())
    )


def _can_change(value: Any) -> bool:
    form = forms.FORMS.get(type(value)) or forms.record_form(type(value))
    return form.mutable if form else not isinstance(value, type)


def park(v: LiveVertex, home: str, number: int, items: list[Any], classes: Mapping[str, Any]) -> Rest | None:
    """`number` tells the step's loops apart. None if the items cannot go one by one, as when two are one object."""
    try:
        nodes = Keeper(classes, None).each(items)
    except (InvalidValue, RecursionError):
        return None
    name = f"loop {number} {v.version} {v.id}"
    chunks = [nodes[start : start + CHUNK_ITEMS] for start in range(0, len(nodes), CHUNK_ITEMS)]
    v._post([home], dump(Hop(park={name: chunks[1:]}), "what a loop has left to go through"), None)
    return Rest(name, 0, len(chunks[1:]), chunks[0] if chunks else [])


def loops_of(frames: list[Frame]) -> set[str]:
    return {rest.name for frame in frames for rest in frame.parked.values()}


def release(v: LiveVertex, arrived: Hop, leaving: Iterable[str] = ()) -> None:
    """Drop the items of the loops that have ended in this step."""
    ended = loops_of(arrived.frames).difference(leaving)
    if ended and arrived.home:
        v._post([arrived.home], values.encode(Hop(park={name: [] for name in sorted(ended)})), None)


def keep(v: LiveVertex, loops: dict[str, list[list[Any]]]) -> None:
    """The partial instance's step for `park` and `release`."""
    for name, chunks in loops.items():
        for key in v._memos().get(name, ()):
            v._remember(name, key, None)
        for number, chunk in enumerate(chunks):
            v._remember(name, str(number), values.encode(chunk).decode())


def pass_on(v: LiveVertex, hop: Hop, detour: Detour) -> None:
    """Its step for a call that comes by."""
    for name, (start, stop) in detour.wanted.items():
        if (memo := v._memos().get(name)) is None:
            raise InvalidValue(f"{v.id} has lost the items of this call's loop, as it was removed; discard the call")
        hop.fetched[name] = [values.decode(memo[str(number)].encode()) for number in range(start, stop)]
    hop.detour = None
    v._post([detour.to], dump(hop, "a loop's variables, with its next items,"), None)
