"""What a behaviour sees: the vertex `v` and its edges."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, MutableMapping
from datetime import datetime
from random import Random
from typing import Any, Generic, Literal, TypeVar

import msgspec

from chronograph.model.addresses import key_of, kind_of
from chronograph.model.times import Duration

S = TypeVar("S")


class Edge(msgspec.Struct, frozen=True):
    """An outgoing edge. `props` is a copy: link again to change it."""

    target: str
    label: str
    props: dict[str, Any]
    count: int
    """How often it was linked since it last did not exist."""
    time: datetime
    """The latest event time among those links."""


class Addressed(ABC):
    """A vertex, live or as history has it."""

    __slots__ = ()

    @property
    @abstractmethod
    def id(self) -> str:
        """The address, `kind/key`."""

    @property
    def kind(self) -> str:
        return kind_of(self.id)

    @property
    def key(self) -> str:
        return key_of(self.id)


class Vertex(Addressed, Generic[S]):
    """One vertex during one step. All that is done through it commits together, or not at all."""

    __slots__ = ("state",)

    state: S
    """Change it in place, or assign it."""

    @property
    @abstractmethod
    def version(self) -> int:
        """This step's number among the vertex's steps, from 1."""

    @property
    @abstractmethod
    def sender(self) -> str | None:
        """The vertex that sent the message, or None for a command from outside."""

    @property
    @abstractmethod
    def time(self) -> datetime:
        """Event time: the command's own, inherited by all that it causes."""

    @property
    @abstractmethod
    def epoch(self) -> int:
        """The epoch of the command that this step stems from."""

    @property
    @abstractmethod
    def round(self) -> int:
        """From 0 in each epoch. A notification starts the next; a message stays in its sender's."""

    @property
    @abstractmethod
    def edges(self) -> Collection[Edge]:
        """The outgoing edges. `len(v.edges)` and `target in v.edges` take constant time."""

    @property
    @abstractmethod
    def random(self) -> Random:
        """A generator seeded by address and version."""

    @property
    @abstractmethod
    def params(self) -> Mapping[str, Any]:
        """The graph's parameters, which `g.set` changes while it runs."""

    @abstractmethod
    def table(self, name: str, type: Any = None) -> MutableMapping[str, Any]:
        """A mapping from text to values of `type`, whose accesses cost the same at any size."""

    @abstractmethod
    def send(self, target: str, msg: Any) -> None:
        """Send a message, or a built-in command, to any address."""

    @abstractmethod
    def broadcast(self, msg: Any, label: str | None = None) -> None:
        """Send a message along each outgoing edge, or along those with `label`."""

    @abstractmethod
    def timer(self, name: str, msg: Any, after: Duration | None = None, at: datetime | None = None) -> None:
        """Send a durable message to this vertex later, by the wall clock. It replaces the timer of that name."""

    @abstractmethod
    def cancel(self, name: str) -> None:
        """Drop the timer of that name, if it is set."""

    @abstractmethod
    def notify(self, msg: Any, until: Literal["round", "quiet"] = "round") -> None:
        """Send a message to this vertex once no work is left anywhere up to this round, or in all of this epoch."""

    @abstractmethod
    def contribute(self, target: str, name: str, value: Any) -> None:
        """Replace this vertex's contribution to the target's accumulator of that name."""

    @abstractmethod
    def spawn(self, address: str, state: Any = None) -> str:
        """Create a vertex unless it is alive, and return its address. A bare kind gets a fresh key."""

    @abstractmethod
    def link(self, target: str, label: str = "", props: dict[str, Any] | None = None) -> None:
        """Add an edge. Linking again replaces its properties and raises its count."""

    @abstractmethod
    def unlink(self, target: str, label: str = "") -> None:
        """Drop an edge, if it exists."""

    @abstractmethod
    def become(self, behavior: Callable[..., None] | str) -> None:
        """Hand the next message to another registered behaviour."""

    @abstractmethod
    def remove(self) -> None:
        """Drop state, tables, edges and timers as this step ends. History stays."""

    @abstractmethod
    def reply(self, value: Any) -> None:
        """Answer `g.ask`, or message the sender."""

    @abstractmethod
    def emit(self, topic: str, value: Any, key: str | None = None) -> None:
        """Write a plain JSON record to a Kafka topic, in this step's transaction."""
