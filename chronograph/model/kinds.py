"""A graph's kinds of vertex: their behaviours, their names and the shapes of their states."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar, overload

import msgspec

from chronograph.model.behavior import Behavior, absent, from_function, same_function
from chronograph.model.errors import DefinitionError
from chronograph.model.hooks import Hook, Op

F = TypeVar("F", bound=Callable[..., object])
Migration = Callable[[dict[str, Any]], dict[str, Any]]
M = TypeVar("M", bound=Migration)

VIEW_NAMES = ("vertices", "edges", "events", "edge_events", "in_flight")
"""SQL has a view for each kind beside these, and ignores letter case."""


class Kinds:
    def __init__(self) -> None:
        self.behaviors: dict[str, Behavior] = {}
        self.versions: dict[str, dict[int, Behavior]] = {}
        """`behaviors` has the lowest of each kind's, which runs until the graph is switched to another."""
        self.migrations: dict[str, dict[int, Migration]] = {}
        self.shapes: dict[str, int] = {}
        """The version of each kind's latest migration."""
        self.hook: Hook | None = None
        self.ops: dict[str, Op] = {}
        """Built-in commands of the further programming models."""
        self._absent = lru_cache(1024)(lambda kind: absent(kind, self._known))

    @overload
    def behavior(self, function: F, /, *, kind: str | None = None, version: int = 1) -> F: ...
    @overload
    def behavior(self, /, *, kind: str | None = None, version: int = 1) -> Callable[[F], F]: ...
    def behavior(
        self, function: F | None = None, /, *, kind: str | None = None, version: int = 1
    ) -> F | Callable[[F], F]:
        """Register `f(v, msg)` as the behaviour that vertices of a kind start with. The kind is the function's name.

        Of several versions of one kind the lowest runs, until `g.switch` picks another.
        """
        if type(version) is not int or version < 1:
            raise DefinitionError(f"a behaviour's version is a whole number from 1, not {version!r}")
        return self._register(from_function, function, kind, version)

    def _register(
        self, make: Callable[[Any, str], Behavior], function: F | None, kind: str | None, version: int = 1
    ) -> F | Callable[[F], F]:
        """A decorator that works with and without brackets."""

        def register(function: F) -> F:
            if not callable(function):
                raise DefinitionError(f"name the kind by keyword, as in kind={function!r}")
            behavior = make(function, function.__name__ if kind is None else kind)
            self._check_names(behavior, version)
            versions = self.versions.setdefault(behavior.name, {})
            if any(_shape(other) != _shape(behavior) for number, other in versions.items() if number != version):
                raise DefinitionError(
                    f"the versions of {behavior.name!r} must share one type of state; to change it, write a migration"
                )
            versions[version] = behavior
            self.behaviors[behavior.name] = versions[min(versions)]
            return function

        return register if function is None else register(function)

    def migration(self, kind: str, version: int) -> Callable[[M], M]:
        """Register `f(state) -> state`, on dicts, which brings a kind's stored states up to `version`.

        States start at version 0, or at the latest if there are migrations by then. Each gets those above its own, in
        order, in one logged step.
        """
        if not isinstance(kind, str) or type(version) is not int or version < 1:
            raise DefinitionError('write @graph.migration("kind", version), with a whole number from 1')

        def register(function: M) -> M:
            earlier = self.migrations.setdefault(kind, {}).get(version)
            if earlier is not None and not same_function(earlier, function):
                raise DefinitionError(f"{kind!r} has a migration to version {version} already")
            self.migrations[kind][version] = function
            self.shapes[kind] = max(self.migrations[kind])
            return function

        return register

    def find(self, name: str) -> Behavior:
        """The behaviour of that name, or a stand-in that refuses messages."""
        return self.behaviors.get(name) or self._absent(name)

    def version_of(self, kind: str, version: int) -> Behavior:
        if type(version) is not int or version not in self.versions.get(kind, ()):
            raise DefinitionError(
                f"this code has no version {version!r} of {kind!r}; deploy code with "
                f"@graph.behavior(kind={kind!r}, version={version!r}) to every worker"
            )
        return self.versions[kind][version]

    def resolve(self, behavior: Callable[..., object] | str) -> Behavior:
        """The registered behaviour with this function or name."""
        for candidate in chain(self.behaviors.values(), *(each.values() for each in self.versions.values())):
            if behavior in (candidate.function, candidate.name) and candidate.declared is None:
                return self.behaviors[candidate.name]
        name = getattr(behavior, "__name__", behavior)
        raise DefinitionError(f"{name!r} is not registered with @graph.behavior; this graph has {self._known()}")

    def schemas(self) -> dict[str, dict[str, Any] | None]:
        """Each kind's state as JSON Schema, or None where it is untyped. Readers without the code go by these."""
        return {
            name: schema_of(behavior.state_type) if behavior.typed else None
            for name, behavior in self.behaviors.items()
        }

    def _known(self) -> str:
        return ", ".join(map(repr, self.behaviors)) or "none"

    def _check_names(self, behavior: Behavior, version: int = 1) -> None:
        name = behavior.name
        if not re.fullmatch(r"\w[\w.-]{0,127}", name):
            raise DefinitionError(f"{name!r} cannot name a kind: pass kind= with letters, digits, '.', '-' and '_'")
        # A notebook cell that runs again registers the same function again, which replaces it.
        earlier = self.versions.get(name, {}).get(version) or self.behaviors.get(name)
        again = earlier is not None and (
            same_function(earlier.declared or earlier.function, behavior.declared or behavior.function)
            or (
                name in self.versions
                and version not in self.versions[name]
                and not (earlier.declared or behavior.declared)
            )
        )
        if not again and version > 1 and version in self.versions.get(name, ()):
            raise DefinitionError(f"{name!r} has a version {version} already; give this function another number")
        for other in (*VIEW_NAMES, *self.behaviors):
            if other.lower() == name.lower() and not (again and other == name):
                raise DefinitionError(f"the kind {name!r} collides with the SQL view {other!r}; rename it with kind=")
        columns = {"id": "id", "key": "key"}
        for field in behavior.state_type.__struct_encode_fields__ if behavior.typed else ():
            if field.lower() in columns:
                raise DefinitionError(
                    f"the field {field!r} of {name!r} collides with the SQL column {columns[field.lower()]!r}; "
                    "rename it"
                )
            columns[field.lower()] = field


def _shape(behavior: Behavior) -> object:
    """By name, since a notebook's cell that runs again makes its classes anew."""
    return getattr(behavior.state_type, "__qualname__", None)


def schema_of(state_type: Any) -> dict[str, Any]:
    """msgspec names the format of a datetime only if its zone is constrained. SQL reads one without a zone as UTC."""
    schema = msgspec.json.schema(state_type)
    properties = schema["$defs"][schema["$ref"].rpartition("/")[2]]["properties"]
    for field in msgspec.structs.fields(state_type):
        if field.type in (datetime, datetime | None):
            described = properties[field.encode_name]
            for option in described.get("anyOf", [described]):
                if option["type"] == "string":
                    option["format"] = "date-time"
    return schema
