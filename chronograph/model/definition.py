"""A graph's plain definition: its name, options and behaviours."""

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Self, TypeVar, overload

from chronograph.model import values
from chronograph.model.addresses import TOPIC_NAME
from chronograph.model.behavior import Behavior, for_io, for_source, parameters_of, require_plain, same_function
from chronograph.model.control import Operation
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.model.kinds import Kinds
from chronograph.model.limits import MIB, PARTITIONS_MAX
from chronograph.model.operations import BUILT_IN
from chronograph.model.outside import SOURCE_KEY, IngressSpec, IoFunction, IoSpec
from chronograph.model.times import Duration, duration_micros

A = TypeVar("A", bound=IoFunction)
G = TypeVar("G", bound=Callable[..., Any])
C = TypeVar("C", bound=type[Operation])

_PERIOD_MICROS_MIN = 10_000


class Definition(Kinds):
    def __init__(
        self,
        name: str,
        partitions: int = 8,
        *,
        epoch_every: Duration | None = 1.0,
        ordered: bool = False,
        step_timeout: float = 10.0,
        step_memory: int = 2048 * MIB,
        snapshot_every: Duration | None = None,
        snapshots_kept: int | None = None,
        change_feed: bool = False,
        schema_registry: str | None = None,
        params: Mapping[str, Any] | None = None,
        keep: Duration | None = None,
    ) -> None:
        """Define a graph.

        `partitions` counts only when the graph is created. While a notification waits, the epoch is closed every
        `epoch_every` seconds, or with None only by a client. If `ordered`, an epoch's commands wait until the one
        before is complete.

        A step that runs for `step_timeout` seconds, or grows the process by `step_memory` bytes, is interrupted. With
        `snapshot_every`, whatever runs the graph saves a snapshot that often, and deletes all but the latest
        `snapshots_kept` of those. With `change_feed`, each step is also a plain record in the topic `<name>.changes`.
        `schema_registry` is the URL for Avro, by default `$CHRONOGRAPH_SCHEMA_REGISTRY`. `params` has the defaults of
        `v.params`. With `keep`, history older than that is pruned. A period is a timedelta, seconds or text like `7d`.
        """
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}", name):
            raise DefinitionError(
                f"{name!r} cannot name a graph, whose name starts its topics' names: "
                "use up to 128 letters, digits, '-' and '_'"
            )
        if not isinstance(partitions, int) or not 1 <= partitions <= PARTITIONS_MAX:
            raise DefinitionError(f"partitions must be a whole number from 1 to {PARTITIONS_MAX}, not {partitions!r}")
        if step_timeout <= 0 or step_memory <= 0:
            raise DefinitionError("step_timeout and step_memory must be above 0")
        if snapshots_kept is not None and (type(snapshots_kept) is not int or snapshots_kept < 1):
            raise DefinitionError(f"snapshots_kept must be a whole number from 1, or None, not {snapshots_kept!r}")
        if snapshots_kept is not None and snapshot_every is None:
            raise DefinitionError("snapshots_kept bounds the periodic snapshots, so it needs snapshot_every")
        self.snapshot_every = (
            None if snapshot_every is None else check_period(snapshot_every, "snapshot_every", _PERIOD_MICROS_MIN)
        )
        self.snapshots_kept = snapshots_kept
        self.epoch_every = (
            None if epoch_every is None else check_period(epoch_every, "epoch_every", 1000).total_seconds()
        )
        self.ordered = ordered
        self.name = name
        self.partitions = partitions
        self.step_timeout = step_timeout
        self.step_memory = step_memory
        self.change_feed = change_feed
        self.schema_registry = schema_registry
        self.keep = None if keep is None else check_period(keep, "keep", _PERIOD_MICROS_MIN)
        self.params = {name: values.dump(value, f"the parameter {name!r}") for name, value in (params or {}).items()}
        self.operations = dict(BUILT_IN)
        self.ingresses: dict[str, IngressSpec] = {}
        self.sources: dict[str, IoFunction] = {}
        """By address."""
        super().__init__()

    @overload
    def io(
        self,
        function: A,
        /,
        *,
        kind: str | None = None,
        concurrency: int = ...,
        retries: int = ...,
        timeout: float | None = ...,
        backoff: float = ...,
    ) -> A: ...
    @overload
    def io(
        self,
        /,
        *,
        kind: str | None = None,
        concurrency: int = 32,
        retries: int = 5,
        timeout: float | None = 20.0,
        backoff: float = 0.1,
    ) -> Callable[[A], A]: ...
    def io(
        self,
        function: A | None = None,
        /,
        *,
        kind: str | None = None,
        concurrency: int = 32,
        retries: int = 5,
        timeout: float | None = 20.0,
        backoff: float = 0.1,
    ) -> A | Callable[[A], A]:
        """Register `async f(io, msg)` for a kind of I/O vertex, which has side effects.

        It runs at least once for each message, in order for each address, and only after the message is committed. A
        worker runs `concurrency` of them at once. One that raises or outlasts `timeout` seconds is tried `retries` more
        times, after `backoff` seconds that double.
        """

        def make(function: A, name: str) -> Behavior:
            return for_io(IoSpec(function, concurrency, retries, timeout, backoff), name)

        return self._register(make, function, kind)

    @overload
    def source(self, function: A, /, *, kind: str | None = None) -> A: ...
    @overload
    def source(self, /, *, kind: str | None = None) -> Callable[[A], A]: ...
    def source(self, function: A | None = None, /, *, kind: str | None = None) -> A | Callable[[A], A]:
        """Register `async f(io)`, which one worker runs to bring commands in. `io.cursor` is committed with them."""

        def make(function: A, name: str) -> Behavior:
            behavior = for_source(function, name)
            self._check_names(behavior)
            self.sources[f"{name}/{SOURCE_KEY}"] = function
            return behavior

        return self._register(make, function, kind)

    def ingress(self, topic: str, *, skip_deleted: bool = False) -> Callable[[G], G]:
        """Register `f(record)` for an existing topic. It yields (address, message) or (address, message, time).

        It gets each record once, from the topic's start. If records are deleted before they are read, the worker stops,
        unless `skip_deleted`.
        """
        if not isinstance(topic, str) or not TOPIC_NAME.fullmatch(topic):
            raise DefinitionError('write @graph.ingress("topic"); its name has letters, digits, ".", "-" and "_"')

        def register(function: G) -> G:
            if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
                raise DefinitionError(f"the ingress from {topic} must be a plain function or generator, not async")
            parameters_of(function, f"the ingress from {topic}", "record")
            if topic in self.ingresses and not same_function(self.ingresses[topic].function, function):
                raise DefinitionError(f"{topic} has an ingress already; yield all its messages from that one")
            self.ingresses[topic] = IngressSpec(function, skip_deleted)
            return function

        return register

    def operation(self, operation: C, /) -> C:
        """Register a subclass of `cg.Operation`, for `g.control`."""
        if not (isinstance(operation, type) and issubclass(operation, Operation)):
            raise DefinitionError(f"@graph.operation goes on a subclass of cg.Operation, not on {operation!r}")
        name = operation.__name__
        require_plain(operation.at_shard, f"{name}.at_shard", "self", "shard")
        require_plain(operation.complete, f"{name}.complete", "self", "results")
        try:
            values.decoder(operation)
        except (TypeError, NameError) as error:
            raise DefinitionError(f"the fields of {name} cannot be read from JSON: {error}") from None
        if name in self.operations and not same_function(self.operations[name], operation):
            raise DefinitionError(f"this graph has another operation named {name!r}; rename one")
        self.operations[name] = operation
        return operation

    def under(self, name: str) -> Self:
        """The same code for the graph of another name, such as a branch: `graph.under("trial").connect(url)`."""
        other = copy.copy(self)
        other.name = Definition(name).name  # Which refuses a name that no graph can have.
        return other

    def contribute(self, v: Any, target: str, name: str, value: Any) -> None:
        """`v.contribute`. Accumulators come from a layer that the engine cannot import."""
        raise InvalidValue(f"{target} has no accumulator {name!r}; register one with @graph.accumulator")

    def chores(self, stored: Any) -> Mapping[str, Callable[[], float]]:
        """Recurring work on the stored graph, by what it does. It comes from layers that the runtime cannot import."""
        return {}


def check_period(every: Duration, name: str, least: int) -> timedelta:
    try:
        micros = duration_micros(every)
    except InvalidValue as error:
        raise DefinitionError(f"{name}: {error}") from None
    if micros < least or isinstance(every, bool):
        raise DefinitionError(f"{name} must be at least {least / 1e6} seconds, not {every!r}")
    return timedelta(microseconds=micros)
