"""A trace: one step, the chain that led to it, and the tree that it led to. Nothing here recurses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, Final

from chronograph.history.display import Tabular, as_json, clipped, counted, html_table, printable
from chronograph.model.errors import BeforeHorizon

if TYPE_CHECKING:
    from chronograph.history.steps import History, Origin

STEPS_MAX: Final = 10_000
"""How many causes a trace holds unless it is told otherwise, and how many effects."""

_INDENTS_MAX = 12
_MESSAGE_CHARACTERS = 100


@dataclass(eq=False, repr=False, slots=True)
class Traced:
    """A step or, with no version, a message still in flight to `vertex`."""

    vertex: str
    command: Any
    sender: str | None
    sender_version: int | None
    version: int | None = None
    recorded_at: datetime | None = None
    time: datetime | None = None
    origin: "Origin | None" = None
    op: str | None = None
    error: str | None = None
    effects: list["Traced"] = field(default_factory=list)
    """What this step sent. It is empty in a cause, whose other effects are no part of the trace."""
    _history: "Callable[[str], History] | None" = None

    @property
    def in_flight(self) -> bool:
        return self.version is None

    @property
    def patch(self) -> Any:
        """As in the vertex's history, which is read for it."""
        return self._recorded("patch")

    @property
    def state(self) -> Any:
        """As in the vertex's history, which is read for it."""
        return self._recorded("state")

    def _recorded(self, name: str) -> Any:
        if self._history is None or self.version is None:
            return None
        history = self._history(self.vertex)
        return getattr(history[self.version - history.pruned - 1], name)

    def __str__(self) -> str:
        parts = [
            f"{self.vertex} (in flight)" if self.in_flight else f"{self.vertex} v{self.version}",
            f"{self.op or ''} {clipped(as_json(self.command), _MESSAGE_CHARACTERS)}".lstrip(),
            "(from outside)" if self.sender is None else "",
            "" if self.error is None else f"FAILED: {clipped(self.error)}",
        ]
        return printable("  ".join(filter(None, parts)))

    def __repr__(self) -> str:
        return f"<{self}>"


@dataclass(eq=False, repr=False)
class Trace(Tabular):
    """`print` draws it as a tree."""

    step: Traced
    known_causes: list[Traced]
    """`causes`, as far back as the horizon."""
    more_causes: bool
    more_effects: bool
    """Whether the limit left some out."""
    pruned: BeforeHorizon | None = None
    """Set if the chain of causes goes on before the horizon."""

    columns = ("depth", "vertex", "version", "recorded_at", "sender", "sender_version", "op", "command", "error")

    @property
    def causes(self) -> list[Traced]:
        """From the step that sent this one's message back to the step that handled the outside command."""
        if self.pruned is not None:
            raise self.pruned
        return self.known_causes

    @property
    def effects(self) -> list[Traced]:
        """What the step sent. Each has `effects` of its own."""
        return self.step.effects

    def walk(self) -> Iterator[tuple[int, Traced]]:
        """All of it with its depth, in the printed order. Causes are below 0, and the step itself is at 0."""
        yield from enumerate(reversed(self.known_causes), -len(self.known_causes))
        for depth, _, traced in self._tree():
            yield depth, traced

    def __len__(self) -> int:
        return sum(1 for _ in self.walk())

    def rows(self) -> Iterator[tuple[Any, ...]]:
        for depth, traced in self.walk():
            yield depth, *(getattr(traced, name) for name in self.columns[1:])

    def lines(self) -> Iterator[str]:
        if self.more_causes:
            yield "… earlier causes are beyond the limit"
        if self.pruned is not None:
            yield f"… {self.pruned}"
        yield from (f"↓ {cause}" for cause in reversed(self.known_causes))
        yield from (f"{branch}{traced}" for _, branch, traced in self._tree())
        if self.more_effects:
            yield "… further effects are beyond the limit"

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def __repr__(self) -> str:
        causes = counted(len(self.known_causes), "cause") + " or more" * (self.more_causes or bool(self.pruned))
        effects = counted(len(self) - len(self.known_causes) - 1, "effect") + " or more" * self.more_effects
        return f"<Trace of {self.step.vertex!r} v{self.step.version}: {causes}, {effects}>"

    def _repr_html_(self) -> str:
        """The nearest causes only, so that a long chain does not push the step itself out of sight."""
        causes = ((f"↓ {cause}",) for cause in reversed(self.known_causes[:5]))
        tree = ((f"{branch}{traced}",) for _, branch, traced in self._tree())
        return html_table(repr(self)[1:-1], ["step"], chain(causes, tree), len(self))

    def _tree(self) -> Iterator[tuple[int, str, Traced]]:
        """The step and its effects, depth first, each with the branch drawn to it. Deep ones state their depth."""
        stack = [(0, "● ", "  ", self.step)]
        while stack:
            depth, branch, indent, traced = stack.pop()
            yield depth, branch, traced
            for index, effect in enumerate(reversed(traced.effects)):
                fork, below = ("├─ ", "│  ") if index else ("└─ ", "   ")
                if depth >= _INDENTS_MAX:
                    fork, below = f"{fork}[depth {depth + 1}] ", ""
                stack.append((depth + 1, indent + fork, indent + below, effect))
