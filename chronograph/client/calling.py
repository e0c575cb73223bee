"""`g.call` and `g.submit`: the methods of the graph's programs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from chronograph.client.live import Live
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.programs.registry import Imperative

if TYPE_CHECKING:
    from chronograph.programs.program import Program

T = TypeVar("T")


class Calling(Live):
    def call(self, method: Callable[..., T], /, *args: Any, timeout: float | None = None, **kwargs: Any) -> T:
        """Run a program's method, as in `g.call(Bank.balance, "alice")`, and return its result once that is committed.

        Raises `StepFailed` if any of its steps does. A timeout cancels nothing.
        """
        target, message, read = self._invocation(method, args, kwargs, timeout)
        return read(self.ask(target, message, timeout))

    def submit(self, method: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Start a program's method without waiting. It is buffered like `send`, and `settle` waits for its end."""
        target, message, _ = self._invocation(method, args, kwargs)
        self.send(target, message)

    def _invocation(
        self, method: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any], timeout: float | None = None
    ) -> tuple[str, Any, Callable[[Any], T]]:
        """Where the call starts, its message, and what turns its reply into its result."""
        program, name = self._program_of(method)
        code = program.source.methods[name].function.__code__
        if (
            timeout is not None
            and "timeout" in code.co_varnames[len(args) + 1 : code.co_argcount + code.co_kwonlyargcount]
        ):
            raise InvalidValue(f"timeout= is g.call's own, and {name} has one too; pass the method's by position")
        message = msgspec.to_builtins(program.call(name, args, kwargs), str_keys=True)
        partitions = (self._session or self._open(create=True)).graph.first_partitions
        return program.start(name, args, kwargs, partitions), message, program.result

    def _program_of(self, method: Callable[..., object]) -> tuple["Program", str]:
        if not isinstance(self._definition, Imperative):
            raise NotFound("calling a program takes the graph's code; connect with graph.connect(url)")
        function, owner = getattr(method, "__func__", method), type(getattr(method, "__self__", None))
        found = [
            (program, name)
            for program in self._definition.programs.values()
            if (name := program.name_of(function)) and (function is method or program.cls is owner)
        ]
        if len(found) == 1:
            return found[0]
        title = getattr(method, "__qualname__", repr(method))
        if found:
            raise InvalidValue(
                f"several programs inherit {title}; name one, as in {found[0][0].cls.__name__}().{found[0][1]}"
            )
        raise NotFound(f"{title} is not a method of a class that is registered with @graph.program on {self.name!r}")
