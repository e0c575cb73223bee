"""A behaviour: the user's function, and the decoders that its annotations ask for."""

import inspect
import types
from collections.abc import Callable
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec

from chronograph.model import values
from chronograph.model.errors import DefinitionError, InvalidValue, NotFound
from chronograph.model.outside import IoSpec, require_async
from chronograph.model.types import Message, State

_JSON_TYPES = frozenset({dict, list, str, int, float, bool})


class Behavior(msgspec.Struct, eq=False):
    name: str
    function: Callable[[Any, Any], object]
    state_type: Any = dict
    decode_state: values.Decode = values.decoder(dict)
    decode_message: values.Decode = values.decode
    accepts: frozenset[type] = _JSON_TYPES
    """A message that is already decoded as one of these types needs no second decoding."""
    declared: Callable[..., object] | None = None
    """The user's function, where that runs outside the steps and `function` only stands in for it."""
    io: IoSpec | None = None

    def refusing(self, reason: str) -> "Behavior":
        def refuse(v: Any, msg: Any) -> None:
            raise InvalidValue(reason)

        return Behavior(self.name, refuse)

    @property
    def typed(self) -> bool:
        return isinstance(self.state_type, type) and issubclass(self.state_type, State)


class UnknownKind(NotFound):
    """A message went to a kind with no behaviour."""


def absent(name: str, known: Callable[[], str]) -> Behavior:
    """Stand in for a behaviour that the code lacks. Built-in commands work on such a vertex; messages fail."""

    def refuse(v: Any, msg: Any) -> None:
        raise UnknownKind(f"the kind {name!r} has no behaviour; this graph has {known()}")

    return Behavior(name, refuse)


def same_function(one: Callable[..., object], other: Callable[..., object]) -> bool:
    """Whether one is the other defined again, as when a notebook's cell runs twice."""
    names = {(each.__module__, getattr(each, "__qualname__", "<lambda>")) for each in (one, other)}
    return one is other or (len(names) == 1 and not names.pop()[1].endswith("<lambda>"))


def require_plain(function: Callable[..., object], what: str, *arguments: str) -> None:
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(function) for test in lazy):
        raise DefinitionError(
            f"{what} must be a plain function: a step neither awaits nor yields; side effects go in @graph.io"
        )
    parameters_of(function, what, *arguments)


def parameters_of(function: Callable[..., object], what: str, *arguments: str) -> list[str]:
    try:
        return list(inspect.signature(function).bind(*arguments).arguments)
    except (TypeError, ValueError):
        count = ("one argument", "two arguments", "three arguments")[len(arguments) - 1]
        raise DefinitionError(f"{what} must take {count}, ({', '.join(arguments)})") from None


def from_function(function: Callable[..., object], name: str) -> Behavior:
    require_plain(function, f"the behaviour {name!r}", "v", "msg")
    vertex, message_type = _annotations(function, name, "v")
    if isinstance(vertex, type) and issubclass(vertex, State):
        raise DefinitionError(f"{name!r} takes the vertex, not its state; write v: cg.Vertex[{vertex.__name__}]")
    (state_type,) = get_args(vertex) or (Any,)
    return _typed(Behavior(name, function, dict if state_type is Any else state_type), message_type)


def for_io(spec: IoSpec, name: str) -> Behavior:
    """The step only takes the message in. The function runs once that is committed."""
    require_async(spec.function, f"the I/O function {name!r}")
    behavior = Behavior(name, lambda v, msg: v._accept_call(), declared=spec.function, io=spec)
    return _typed(behavior, _annotations(spec.function, name, "io")[1])


def for_source(function: Callable[..., object], name: str) -> Behavior:
    """Replies to what a source sent stand in its history, and do nothing."""
    require_async(function, f"the source {name!r}")
    parameters_of(function, f"the source {name!r}", "io")
    return Behavior(name, lambda v, msg: None, declared=function)


def _typed(behavior: Behavior, message_type: Any) -> Behavior:
    name, state_type = behavior.name, behavior.state_type
    if not (behavior.typed or (get_origin(state_type) or state_type) is dict):
        raise DefinitionError(f"the state of {name!r} is {state_type!r}; make it a subclass of cg.State, or a dict")
    try:
        behavior.decode_state = values.decoder(state_type)
        if message_type is not Any:
            behavior.decode_message, behavior.accepts = _message_decoder(message_type)
    except (TypeError, NameError) as error:
        raise DefinitionError(f"the types of {name!r} cannot be read from JSON: {error}") from None
    try:
        behavior.decode_state(b"{}")
    except msgspec.ValidationError as error:
        raise DefinitionError(
            f"the first message to {name!r} finds an empty state, so each of its fields needs a default: {error}"
        ) from None
    return behavior


def _annotations(function: Callable[..., object], name: str, first: str) -> tuple[Any, Any]:
    vertex, message, *_ = *parameters_of(function, f"the function of {name!r}", first, "msg"), ""
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise DefinitionError(
            f"the annotations of {name!r} must name types defined above it in its module: {error}"
        ) from None
    return hints.get(vertex), hints.get(message, Any)


class _NeverSent(Message, tag="\x00"):
    """msgspec lets the tag of a lone struct be left out. In a union with this one it is required."""


def _message_decoder(annotation: Any) -> tuple[values.Decode, frozenset[type]]:
    members = get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)
    messages = frozenset(member for member in members if isinstance(member, type) and issubclass(member, Message))
    return values.decoder(annotation | _NeverSent if messages else annotation), messages
