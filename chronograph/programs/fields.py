"""`cg.Partitioned`, `cg.Partial` and `cg.everywhere`, and what they do in plain Python."""

import copy
import types
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, Union, get_args, get_origin

from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.programs.keys import key_text

T = TypeVar("T")
P = ParamSpec("P")

SITE = "_cg_at"
"""On the graph, the attribute of `self` and the variable that hold the vertex at which the method is."""

_TABLES = (dict, defaultdict, Counter, set, list)


class Field(Generic[T]):
    def __init__(self, type: type[T], *, start: Callable[[], T] | None = None) -> None:
        self.name = ""
        self.type = type
        origin = get_origin(type) or type
        self.table: Any = origin if origin in _TABLES else None
        """The sort of collection, if it rests in a table, an entry at a time."""
        if start is not None and (self.table or not callable(start)):
            raise DefinitionError("start= is a function that makes the first value; a dict, set or list starts empty")
        self.start: Callable[[], Any] = start or _starter(type)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def checked(self, value: Any) -> Any:
        """A table has no room to say that it holds another sort of collection than was declared."""
        if self.table and (
            type(value) is not self.table
            or (self.table is defaultdict and value.default_factory is not self.start().default_factory)
        ):
            raise InvalidValue(
                f"self.{self.name} is declared as {self.described}, so it cannot take this {type(value).__name__}"
            )
        return value

    @property
    def described(self) -> str:
        return self.type.__name__ if isinstance(self.type, type) else repr(self.type).replace("collections.", "")


def _starter(annotation: Any) -> Callable[[], Any]:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Any or (origin in (Union, types.UnionType) and type(None) in arguments):
        return type(None)
    if origin is defaultdict:
        return partial(defaultdict, _starter(arguments[1] if len(arguments) == 2 else None))
    try:
        origin()
    except TypeError:
        raise DefinitionError(
            f"{annotation!r} has no empty value to start from; name a type like dict[str, int], or pass start=function"
        ) from None
    return origin  # type: ignore[no-any-return]


class Partitioned(Field[T]):
    """A program's field that is reached by key, as `self.field[key]`. Each key is a vertex, and starts empty."""

    def __get__(self, instance: Any, owner: type | None = None) -> "Keyed[T]":
        if instance is None:
            return self  # type: ignore[return-value]
        if SITE in vars(instance):
            raise InvalidValue(f"self.{self.name} was reached by code that is not in the class's source")
        return vars(instance).setdefault(self.name, Keyed(self))  # type: ignore[no-any-return]


class Keyed(Generic[T]):
    """A partitioned field in plain Python. It allows what the graph allows."""

    __iter__ = None

    def __init__(self, field: Field[T]) -> None:
        self._field = field
        self._values: defaultdict[str, T] = defaultdict(field.start)

    def __getitem__(self, key: Any) -> T:
        return self._values[key_text(key)]

    def __setitem__(self, key: Any, value: T) -> None:
        self._values[key_text(key)] = self._field.checked(value)

    def __delitem__(self, key: Any) -> None:
        self._values.pop(key_text(key), None)

    def __repr__(self) -> str:
        return f"<{self._field.name}: {dict(self._values)}>"


class Partial(Field[T]):
    """A program's field with one instance a partition. A call uses one of them, and `cg.everywhere` reaches all."""

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        own = vars(instance)
        if SITE in own:
            return own[SITE].whole(self.name)  # type: ignore[no-any-return]
        if self.name not in own:
            own[self.name] = self.start()
        return own[self.name]  # type: ignore[no-any-return]

    def __set__(self, instance: Any, value: T) -> None:
        own = vars(instance)
        if SITE in own:
            own[SITE].assign(self.name, value)
        else:
            own[self.name] = self.checked(value)


def everywhere(method: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> list[T]:
    """Run one of a program's own methods on every partial instance, and return the list of results.

    Arguments and results are copies. In plain Python there is one instance.
    """
    if SITE in getattr(getattr(method, "__self__", None), "__dict__", ()):
        raise InvalidValue("write cg.everywhere(self.method, ...) in a method of the class, where it can be translated")
    args, kwargs = copy.deepcopy((args, kwargs))
    return [copy.deepcopy(method(*args, **kwargs))]
