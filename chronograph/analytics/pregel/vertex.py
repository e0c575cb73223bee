"""What `compute` sees. There is one object a vertex for the whole run, and it is its own mailbox."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from chronograph.analytics.frozen import FrozenVertex, Row
from chronograph.model.addresses import check_address, check_text
from chronograph.model.errors import InvalidValue
from chronograph.model.vertex import Edge

if TYPE_CHECKING:
    from chronograph.analytics.pregel.topology import Topology

Combine = Callable[[Any, Any], Any]


class Superstep:
    """What the vertices share during a superstep."""

    __slots__ = ("aggregated", "aggregators", "given", "next", "number")

    def __init__(self, aggregators: Mapping[str, Combine]) -> None:
        self.number = 0
        self.next: list[PregelVertex] = []
        """Those that run in the next superstep: each whose `_mail` is not None."""
        self.aggregators = dict(aggregators)
        self.given: defaultdict[str, list[Any]] = defaultdict(list)
        self.aggregated: dict[str, Any] = dict.fromkeys(aggregators)

    def wake(self, vertex: "PregelVertex") -> None:
        if vertex._mail is None:
            vertex._mail = []
            self.next.append(vertex)

    def check(self, name: str) -> None:
        if name not in self.aggregators:
            raise InvalidValue(
                f"no aggregator is named {name!r}; declare it: pregel(..., aggregators={{{name!r}: max}})"
            )


class PregelVertex(FrozenVertex):
    """One vertex of a run. Nothing that is done through it reaches the live graph."""

    __slots__ = ("_halted", "_mail", "_rank", "_step", "_targets", "_topology", "before", "removed", "value")

    def __init__(self, row: Row, topology: "Topology", rank: int) -> None:
        super().__init__(row, topology.states)
        self.value: Any = None
        """The algorithm's own."""
        self.before: FrozenVertex | None = None
        """Set in the one call for which a shift wakes this vertex: its state and edges until then."""
        self.removed = False
        """Whether a shift took this vertex away. It is called once more, with no edges, to take back what it sent."""
        self._topology = topology
        self._step = topology.step
        self._rank = rank
        self._mail: list[Any] | None = None
        self._halted = False
        self._targets: list[PregelVertex] | None = None

    @property
    def superstep(self) -> int:
        """From 0. It goes on counting after a pause or a shift."""
        return self._step.number

    def vote_to_halt(self) -> None:
        """Sleep until a message or a shift wakes this vertex."""
        self._halted = True

    def send(self, target: str, msg: Any) -> None:
        """Deliver `msg`, which is not copied, in the next superstep. The first message creates a vertex."""
        vertex = self._topology.vertices.get(target) or self._topology.reach(target)
        if vertex is None:
            return
        if vertex._mail is None:
            vertex._mail = [msg]
            self._step.next.append(vertex)
        else:
            vertex._mail.append(msg)

    def broadcast(self, msg: Any, label: str | None = None) -> None:
        """Send a message along each outgoing edge, or along those with `label`."""
        targets = self._targets
        if label is not None:
            vertices = self._topology.vertices
            targets = [vertices[edge.target] for edge in self.edges if edge.label == label]
        elif targets is None:
            targets = self._targets = list(map(self._topology.vertices.__getitem__, self.edges.targets()))
        for vertex in targets:
            mail = vertex._mail
            if mail is None:
                vertex._mail = [msg]
                self._step.next.append(vertex)
            else:
                mail.append(msg)

    def aggregate(self, name: str, value: Any) -> None:
        """Give a value to an aggregator."""
        step = self._step
        if name not in step.given:
            step.check(name)
        step.given[name].append(value)

    def aggregated(self, name: str, default: Any = None) -> Any:
        """What an aggregator made of the previous superstep's values, or `default` if it was given none."""
        result = self._step.aggregated.get(name)
        if result is None:
            self._step.check(name)
            return default
        return result

    def link(self, target: str, label: str = "", props: dict[str, Any] | None = None) -> None:
        """Add an edge, or replace its properties, as this superstep ends."""
        check_address(target)
        check_text(label, "the label")
        topology = self._topology
        topology.edit(self, target, label, Edge(target, label, dict(props or {}), 1, topology.time))

    def unlink(self, target: str, label: str = "") -> None:
        """Drop an edge, if it exists, as this superstep ends."""
        self._topology.edit(self, target, label, None)

    def spawn(self, address: str, value: Any = None) -> str:
        """Create a vertex with this value, unless it exists, as this superstep ends. It runs in the next."""
        check_address(address)
        self._topology.spawning.setdefault(address, value)
        return address

    def remove(self) -> None:
        """Drop this vertex, its value, and the edges and messages to it, as this superstep ends."""
        self._topology.leaving[self.id] = self
