"""`@graph.trigger` and `@graph.accumulator`, and how they enter a step."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from chronograph.model.behavior import require_plain
from chronograph.model.definition import Definition
from chronograph.model.errors import DefinitionError
from chronograph.model.fields import Path, field_path

if TYPE_CHECKING:
    from chronograph.triggers.reactions import Reactions

F = TypeVar("F", bound=Callable[..., object])


class Reactive(Definition):
    @cached_property
    def _reactions(self) -> "Reactions":
        from chronograph.triggers.reactions import Reactions  # The engine is slow to import.

        self.hook = reactions = Reactions()
        self.ops |= reactions.ops()
        self.contribute = reactions.giving.contribute  # type: ignore[method-assign]
        return reactions

    def trigger(
        self,
        kind: str,
        field: str | Sequence[str] | None = None,
        *,
        edges: bool = False,
        when: Callable[[Any, Any], object] | None = None,
    ) -> Callable[[F], F]:
        """Register `f(v, old, new)`, which runs as a step ends that changed a field of a vertex of this kind.

        `field` may be nested, like "address.city"; without it, old and new are whole states. `when(old, new)` is a
        condition. With `edges`, it also runs when the vertex's edges change, whatever `when` says.
        """
        if not isinstance(kind, str):
            raise DefinitionError('name the kind first, as in @graph.trigger("page", field="rank")')
        if when is not None:
            require_plain(when, "when=", "old", "new")
        path: Path = () if field is None else field_path(field, DefinitionError)

        def register(function: F) -> F:
            require_plain(function, f"a trigger of {kind!r}", "v", "old", "new")
            self._check_kind(kind)
            self._reactions.add_trigger(kind, path, edges, when, function)
            return function

        return register

    def accumulator(self, kind: str, name: str, *, sync: bool = False) -> Callable[[F], F]:
        """Register `f(v, parts)`, where `parts` maps each sender to its latest `v.contribute(target, name, value)`.

        It runs on each contribution or, if `sync`, once a round. It also runs, with no parts, as a vertex is created.
        """
        if not (isinstance(kind, str) and isinstance(name, str) and name):
            raise DefinitionError('write @graph.accumulator("kind", "name")')

        def register(function: F) -> F:
            require_plain(function, f"the accumulator {name!r} of {kind!r}", "v", "parts")
            self._check_kind(kind)
            self._reactions.add(kind, name, sync, function)
            return function

        return register

    def schemas(self) -> dict[str, dict[str, Any] | None]:
        if self.hook is None:
            return super().schemas()
        self._reactions.check_fields(self.behaviors)
        return dict.fromkeys(self._reactions.kinds) | super().schemas()

    def _check_kind(self, kind: str) -> None:
        if kind not in self.behaviors:
            self._check_names(self.find(kind))
