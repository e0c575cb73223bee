"""A generator cannot stop at one vertex and go on at another, so at a cut it is read to its end.

That is allowed only where the method cannot tell: the generator shares nothing that can change with the rest of the
method or with state, and gives only values that cannot change. The same goes for `map`, `itertools` and the like.
"""

import gc
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

from chronograph.model.errors import InvalidValue
from chronograph.programs import forms
from chronograph.programs.packing import ATOMS, Packer, owner_of
from chronograph.programs.site import Site
from chronograph.programs.stored import Stored

_FIXED = frozenset(type(iter(each)) for each in ({0}, "", "é", b""))
"""What these have left to give cannot change."""
_LEAVES = ATOMS | {float}
_CHANGING = Iterator, MutableMapping, MutableSequence, MutableSet


class ReadAhead:
    """For the variables that leave together."""

    def __init__(self, classes: Mapping[str, Any], assigned_later: Callable[[], Collection[str]]) -> None:
        self.variable: Any = None
        """Set it to whatever names the variable that is being packed."""
        self._classes = classes
        self._assigned_later = assigned_later
        self._read: list[tuple[Any, Iterator[Any], dict[int, Any]]] = []

    def drain(self, iterator: Iterator[Any]) -> list[Any]:
        if type(iterator) in _FIXED:
            return list(iterator)
        reached = reached_from(iterator)
        for each in (iterator, *reached.values()):
            if isinstance(each, Site | Stored):
                raise _refusal(iterator, "uses self or its state")
            if (names := _closed_over(each)) and (names := names.intersection(self._assigned_later())):
                raise _refusal(iterator, f"uses `{min(names)}`, which the method may assign later")
        items: list[Any] = forms.ITERATOR.parts(iterator)
        (trial := Packer(self._classes)).each(items)
        if trial.seen:
            raise _refusal(iterator, "gives objects that can change")
        self._read.append((self.variable, iterator, reached))
        return items

    def find_sharing(self, packer: Packer) -> tuple[Any, InvalidValue] | None:
        """Once all is packed: a variable that should not have been read, and why."""
        taken: set[int] = set()
        for variable, iterator, reached in self._read:
            if any(map(packer.has_met, reached)) or not taken.isdisjoint(reached):
                return variable, _refusal(iterator, "uses state, or an object that the method goes on using")
            taken.update(identity for identity, each in reached.items() if isinstance(each, _CHANGING))
        return None


def reached_from(root: Any) -> dict[int, Any]:
    """By identity, what it holds and what that holds. Modules and their variables are each worker's own anyway."""
    reached: dict[int, Any] = {}
    unread: list[Any] = [root]
    while unread:
        holder = unread.pop()
        if isinstance(holder, Site | Stored | type | ModuleType | CodeType):
            continue
        if isinstance(holder, FunctionType):
            held = [holder.__closure__, holder.__defaults__, holder.__kwdefaults__]
        else:
            held = [owner_of(holder)] if hasattr(type(holder), "__array_interface__") else gc.get_referents(holder)
        for each in () if set(map(type, held)) <= _LEAVES else held:
            if type(each) not in _LEAVES and each is not root and id(each) not in reached:
                reached[id(each)] = each
                unread.append(each)
    return reached


def _closed_over(value: Any) -> set[str] | None:
    if isinstance(value, GeneratorType):
        return set(value.gi_code.co_freevars)
    return set(value.__code__.co_freevars) if isinstance(value, FunctionType) else None


def _refusal(iterator: Iterator[Any], reason: str) -> InvalidValue:
    return InvalidValue(
        f"holds a {type(iterator).__name__} that {reason}, and such an iterator cannot go on at another vertex; "
        "put list() around it, or write its work into the loop"
    )
