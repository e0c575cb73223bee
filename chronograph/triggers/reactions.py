"""What a step of a graph with triggers or accumulators does around its own function."""

from collections.abc import Callable, Mapping
from typing import Any, Final

import msgspec

from chronograph.engine.vertex import LiveVertex
from chronograph.model.behavior import Behavior, same_function
from chronograph.model.errors import DefinitionError
from chronograph.model.fields import Path, may_have
from chronograph.model.hooks import Op
from chronograph.triggers import echoes
from chronograph.triggers.accumulators import Accumulators
from chronograph.triggers.firing import Trigger, fire
from chronograph.triggers.giving import Giving, take_back
from chronograph.triggers.parts import Parts
from chronograph.wire.stamps import next_round

HUB_EDGES: Final = 32
"""Past so many edges, a load's links set off a vertex's triggers together. One by one would cost the degree squared."""

_GATHERED_LINKS = b'{"edges":true}'
_BY_APPOINTMENT = frozenset({"timer", "notify"})
_CREATE_NOTHING = frozenset({"unlink", "remove", "retract", "accumulate"})


class Reactions(Accumulators):
    """The engine's `Hook`."""

    def __init__(self) -> None:
        super().__init__()
        self.giving = Giving(self)
        self._triggers: dict[str, list[Trigger]] = {}

    @property
    def kinds(self) -> list[str]:
        return [*self._triggers, *self.by_kind]

    def ops(self) -> dict[str, Op]:
        return {"contribute": self.receive, "retract": self.retract, "accumulate": self._end}

    def add_trigger(
        self,
        kind: str,
        path: Path,
        edges: bool,
        when: Callable[[Any, Any], object] | None,
        function: Callable[..., object],
    ) -> None:
        added = Trigger(path, edges, when, function, getattr(function, "__name__", repr(function)))
        triggers = self._triggers.setdefault(kind, [])
        for index, old in enumerate(triggers):
            # A notebook cell that runs again registers the same function again, which replaces it.
            if old.path == path and old.name == added.name and same_function(old.function, function):
                triggers[index] = added
                return
        triggers.append(added)

    def check_fields(self, behaviors: Mapping[str, Behavior]) -> None:
        """A misspelt field would just never fire. A vertex may become any behaviour, so each one's fields count."""
        types = [msgspec.inspect.type_info(behavior.state_type) for behavior in behaviors.values() if behavior.typed]
        for kind, triggers in self._triggers.items():
            for trigger in triggers if kind in behaviors and behaviors[kind].typed else ():
                if not any(may_have(each, trigger.path) for each in types):
                    raise DefinitionError(
                        f"the trigger {trigger.name} watches {'.'.join(trigger.path)!r}, which the state of {kind!r} "
                        f"lacks; its fields are {', '.join(behaviors[kind].state_type.__struct_fields__)}"
                    )

    def watches(self, kind: str) -> bool:
        return kind in self._triggers or kind in self.by_kind

    def __call__(self, v: LiveVertex, function: Callable[[Any, Any], object], msg: Any) -> None:
        row, effects = v._row, v._effects
        kind, op = row[0].partition("/")[0], effects.options.op if effects and effects.options else None
        if v._cell.state is None:
            if op in _CREATE_NOTHING:
                function(v, msg)
                return
            for accumulator in self.by_kind.get(kind, {}).values():
                accumulator.function(v, Parts({}, {}))
        function(v, msg)
        if (effects := v._effects) and (effects.removed or effects.edges is not None):
            take_back(v)
        if (triggers := self._triggers.get(kind)) is None or op == "migrate":
            return
        if op == "accumulate":
            fire(v, triggers, -1 if msg == _GATHERED_LINKS else 0)
        elif effects and effects.loaded and len(v.edges) > HUB_EDGES and any(each.edges for each in triggers):
            v._notify(next_round(v._stamp), _GATHERED_LINKS, "accumulate")
            fire(v, triggers, v.edges.changes)
        elif row[3] != row[0] or op in _BY_APPOINTMENT or echoes.has_sent_itself(v):
            fire(v, triggers, 0)
        elif (fired := fire(v, triggers, 0)) and echoes.has_sent_itself(v):
            echoes.count(v, fired)

    def _end(self, v: LiveVertex, body: bytes) -> None:
        """The step for what has gathered in a round: contributions to the accumulator that it names, or links."""
        if body != _GATHERED_LINKS:
            self.accumulate(v, body)
        if v._cell.state is None:
            v._more().inert = True
