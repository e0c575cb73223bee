"""A Pregel run: its supersteps, and how it pauses, shifts and resumes."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import reduce
from operator import attrgetter
from typing import Any, Self

from chronograph.analytics.pregel.shifting import Graph, Via, shift
from chronograph.analytics.pregel.topology import Topology
from chronograph.analytics.pregel.vertex import Combine, PregelVertex, Superstep
from chronograph.analytics.reading import read_rows, read_states
from chronograph.analytics.values import Values
from chronograph.history.display import counted, html_table
from chronograph.history.progress import Bar
from chronograph.history.scope import Scope, scope_of
from chronograph.model.errors import ChronographError, InvalidValue

Compute = Callable[[PregelVertex, list[Any]], object]

_rank = attrgetter("_rank")


class Run:
    """Vertices run in order of address, and later arrivals after them, so the same run always gives the same values."""

    def __init__(
        self,
        scope: Scope,
        compute: Compute,
        combine: Combine | None,
        aggregators: Mapping[str, Combine],
        via: Via | None,
    ) -> None:
        _check_functions(compute, combine, aggregators, via)
        self._compute, self._combine, self._via = compute, combine, via
        self._step = Superstep(aggregators)
        self._topology = Topology(self._step, read_states(scope), scope.moment.at)
        for row in read_rows(scope, "Reading vertices"):
            self._topology.add(row)
        self._last: list[PregelVertex] = []
        self._shifted: Graph | None = None
        self._values: Values[Any] | None = None
        self._torn = False
        self.calls = 0
        """How often `compute` was called."""
        self.messages = 0
        """How many messages were delivered, counted before they were combined."""

    @property
    def values(self) -> Values[Any]:
        """Each vertex's value after the latest superstep."""
        if self._values is None:
            self._values = Values({address: vertex.value for address, vertex in self._topology.vertices.items()})
        return self._values

    @property
    def supersteps(self) -> int:
        """How many have run, over all resumptions."""
        return self._step.number

    @property
    def aggregated(self) -> dict[str, Any]:
        """What each aggregator made of the latest superstep's values; None if it was given none."""
        return dict(self._step.aggregated)

    @property
    def halted(self) -> bool:
        """Whether nothing is left to do."""
        return not (self._step.next or self._shifted or self._torn)

    def shift(self, newer: Any) -> Self:
        """Read another snapshot or view, on which `resume` will go on from the present values."""
        scope = scope_of(newer, "shift")
        self._shifted = Graph(list(read_rows(scope, "Reading vertices")), read_states(scope), scope.moment.at)
        return self

    def resume(self, max_supersteps: int | None = None) -> Self:
        """Go on until every vertex has halted and no message is left, or for at most so many more supersteps."""
        check_limit(max_supersteps)
        if self._torn:
            raise ChronographError(
                f"this run was cut short within superstep {self.supersteps}, so its values are half updated; "
                "start a new one. To pause between supersteps, pass max_supersteps"
            )
        if max_supersteps == 0:
            return self
        step, vertices = self._step, self._topology.vertices
        end = None if max_supersteps is None else step.number + max_supersteps
        self._torn, self._values = True, None
        graph, self._shifted = self._shifted, None
        woken = shift(self._topology, graph, self._via, self._last) if graph else []
        with closing(Bar("Halted vertices", len(vertices))) as bar:
            while step.next and step.number != end:
                bar.show(len(vertices) - len(step.next))
                self._superstep()
                while woken:
                    woken.pop().before = None
        self._torn = False
        return self

    def _superstep(self) -> None:
        step, compute, combine = self._step, self._compute, self._combine
        self._topology.begin()
        active, step.next = step.next, []
        active.sort(key=_rank)
        inboxes: list[Any] = [vertex._mail for vertex in reversed(active)]
        for vertex in active:
            vertex._mail = None
        self._last = active
        self.calls += len(active)
        self.messages += sum(map(len, inboxes))
        # Freeing each inbox as it is read offsets the new ones, so the garbage collector seldom starts.
        take = inboxes.pop
        for vertex in active:
            messages = take()
            if combine is not None and len(messages) > 1:
                try:
                    messages = [reduce(combine, messages)]
                except Exception as error:
                    error.add_note(f"in combine(a, b), for the vertex {vertex.id} in superstep {step.number}")
                    raise
            vertex._halted = False
            try:
                compute(vertex, messages)
            except Exception as error:
                error.add_note(f"in compute(v, messages), for the vertex {vertex.id} in superstep {step.number}")
                raise
            if not vertex._halted and vertex._mail is None:
                vertex._mail = []
                step.next.append(vertex)
        self._aggregate()
        self._topology.commit()
        step.number += 1

    def _aggregate(self) -> None:
        step = self._step
        for name, combine in step.aggregators.items():
            try:
                step.aggregated[name] = reduce(combine, step.given.pop(name)) if name in step.given else None
            except Exception as error:
                error.add_note(f"in the aggregator {name!r}, which takes two values, in superstep {step.number}")
                raise

    def _summary(self) -> str:
        status = "cut short" if self._torn else "halted" if self.halted else "paused"
        size = counted(len(self._topology.vertices), "vertex", "vertices")
        return f"Pregel run on {size}, {status} after {counted(self.supersteps, 'superstep')}"

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        vertices = self._topology.vertices
        rows = ((address, vertex.value) for address, vertex in vertices.items())
        return html_table(self._summary(), ["id", "value"], rows, len(vertices))


def check_limit(max_supersteps: int | None) -> None:
    if max_supersteps is not None and not (hasattr(max_supersteps, "__index__") and max_supersteps >= 0):
        raise InvalidValue(f"max_supersteps must be a whole number, 0 or more, or None; not {max_supersteps!r}")


def _check_functions(compute: object, combine: object, aggregators: object, via: object) -> None:
    if not callable(compute):
        raise TypeError(f"compute must be a function of (v, messages), not {compute!r}")
    if combine is not None and not callable(combine):
        raise TypeError(f"combine must be a function of two messages, like min or operator.add, not {combine!r}")
    if not isinstance(aggregators, Mapping) or not all(map(callable, aggregators.values())):
        raise TypeError("aggregators must map each name to a function of two values, like {'total': operator.add}")
    if via is not None and not callable(via):
        raise TypeError(f"via must be a function from a value to the address that it came from, not {via!r}")
