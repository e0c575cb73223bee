"""`@graph.controller`."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from chronograph.model.behavior import parameters_of, same_function
from chronograph.model.definition import Definition, check_period
from chronograph.model.errors import DefinitionError
from chronograph.model.times import Duration

if TYPE_CHECKING:
    from chronograph.log.stored import StoredGraph

F = TypeVar("F", bound=Callable[[Any, Any], object])

_EVERY_MICROS_MIN = 10_000


class Controller(NamedTuple):
    name: str
    function: Callable[[Any, Any], object]
    every: float


class Controlled(Definition):
    @cached_property
    def controllers(self) -> dict[str, Controller]:
        return {}

    @overload
    def controller(self, function: F, /, *, every: Duration = ..., name: str | None = None) -> F: ...
    @overload
    def controller(self, /, *, every: Duration = ..., name: str | None = None) -> Callable[[F], F]: ...
    def controller(
        self, function: F | None = None, /, *, every: Duration = 5.0, name: str | None = None
    ) -> F | Callable[[F], F]:
        """Register `f(g, metrics)`, which whatever runs shard 0 calls on a thread, `every` seconds after its last call.

        `g` is a connection, which also has `decide`. `cg.controllers` has some that are ready-made.
        """
        seconds = check_period(every, "every", _EVERY_MICROS_MIN).total_seconds()

        def register(function: F) -> F:
            if not callable(function):
                raise DefinitionError(f"give the period by keyword, as in every={function!r}")
            if isinstance(function, type):
                raise DefinitionError(f"a controller is a function or an object; write {function.__name__}(...)")
            known_as = getattr(function, "__name__", type(function).__name__.lower()) if name is None else name
            if not isinstance(known_as, str) or not known_as.isprintable() or not known_as:
                raise DefinitionError(f"a controller's name is one line of text, not {known_as!r}")
            _check(function, f"the controller {known_as!r}")
            if (other := self.controllers.get(known_as)) and not same_function(_code(other.function), _code(function)):
                raise DefinitionError(f"this graph has another controller named {known_as!r}; pass name=")
            self.controllers[known_as] = Controller(known_as, function, seconds)
            return function

        return register if function is None else register(function)

    def controller_chores(self, stored: "StoredGraph") -> dict[str, Callable[[], float]]:
        if not self.controllers:
            return {}
        from chronograph.control.loop import Loop  # It needs the whole client.
        from chronograph.history.lineage import lineage_of

        if (lineage := lineage_of(stored)) and not lineage.effects:
            return {}  # A controller may page somebody, or send commands that the original never had.
        return {f"run the controller {name!r}": Loop(each, stored, self) for name, each in self.controllers.items()}


def _code(function: Callable[..., object]) -> Callable[..., object]:
    return function if inspect.isroutine(function) else type(function).__call__


def _check(function: Callable[..., object], what: str) -> None:
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(each) for test in lazy for each in (function, _code(function))):
        raise DefinitionError(f"{what} must be a plain function; it has a thread of its own, so it may block")
    parameters_of(function, what, "g", "metrics")
