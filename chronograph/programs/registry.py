"""`@graph.program`."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, overload

from chronograph.model.definition import Definition
from chronograph.model.errors import DefinitionError

if TYPE_CHECKING:
    from chronograph.programs.program import Program

C = TypeVar("C", bound=type)


class Imperative(Definition):
    @cached_property
    def programs(self) -> dict[str, "Program"]:
        """By the kind of their partial instances."""
        return {}

    @overload
    def program(self, cls: C, /, *, kind: str | None = None) -> C: ...
    @overload
    def program(self, /, *, kind: str | None = None) -> Callable[[C], C]: ...
    def program(self, cls: C | None = None, /, *, kind: str | None = None) -> C | Callable[[C], C]:
        """Translate a class with `cg.Partitioned` and `cg.Partial` fields into behaviours. The class stays as it is.

        Its kinds are named after it, `word_count` and `word_count_<field>` for `WordCount`, or after `kind`.
        """

        def register(cls: C) -> C:
            if not isinstance(cls, type):
                raise DefinitionError('@graph.program goes on a class; to rename it, write @graph.program(kind="name")')
            from chronograph.programs.program import Program  # The engine is slow to import.
            from chronograph.programs.running import behaviors

            program = Program(cls, kind or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower())
            made = behaviors(program)
            for behavior in made:
                self._check_names(behavior)
            if earlier := self.programs.get(program.kind):  # A notebook cell ran again.
                for name in (earlier.kind, *earlier.kinds.values()):
                    del self.behaviors[name]
            self.behaviors |= {behavior.name: behavior for behavior in made}
            self.programs[program.kind] = program
            return cls

        return register if cls is None else register(cls)
