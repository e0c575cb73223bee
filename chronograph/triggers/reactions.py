"""What a step of a graph with triggers or accumulators does around its own function."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.behavior import Behavior, same_function
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.model.fields import Path, pick
from chronograph.model.limits import TRIGGER_WAVES_MAX
from chronograph.triggers.accumulators import Accumulators

_CREATE_NOTHING = frozenset({"unlink", "remove", "retract"})


class Trigger(NamedTuple):
    path: Path
    edges: bool
    when: Callable[[Any, Any], object] | None
    function: Callable[..., object]


class Reactions:
    def __init__(self) -> None:
        self.accumulators = Accumulators()
        self._triggers: defaultdict[str, list[Trigger]] = defaultdict(list)

    @property
    def kinds(self) -> list[str]:
        return [*self._triggers, *self.accumulators.by_kind]

    def add_trigger(
        self,
        kind: str,
        path: Path,
        edges: bool,
        when: Callable[[Any, Any], object] | None,
        function: Callable[..., object],
    ) -> None:
        # A notebook cell that runs again registers the same function again, which replaces it.
        kept = [old for old in self._triggers[kind] if old.path != path or not same_function(old.function, function)]
        self._triggers[kind] = [*kept, Trigger(path, edges, when, function)]

    def check_fields(self, behaviors: Mapping[str, Behavior]) -> None:
        """A misspelt field would just never fire."""
        for kind, triggers in self._triggers.items():
            if kind in behaviors and behaviors[kind].typed:
                known = {
                    name for each in behaviors.values() if each.typed for name in each.state_type.__struct_fields__
                }
                for path, *_, function in triggers:
                    if path and path[0] not in known:
                        raise DefinitionError(
                            f"the trigger {function.__name__} watches {path[0]!r}, but the state of {kind!r} has "
                            f"{', '.join(behaviors[kind].state_type.__struct_fields__)}"
                        )

    def step(self, v: LiveVertex, function: Callable[[Any, Any], object], msg: Any) -> None:
        kind, stored = v._row[0].partition("/")[0], v._cell.state
        op = v._effects.options.op if v._effects and v._effects.options else None
        if op == "migrate" or (stored is None and op in _CREATE_NOTHING):
            function(v, msg)
            return
        if stored is None:
            self.accumulators.create(v, kind)
        function(v, msg)
        if v._effects is not None and (v._effects.edges is not None or v._effects.removed):
            self.accumulators.take_back(v)
        if triggers := self._triggers.get(kind):
            self._fire(v, triggers, stored)

    def _fire(self, v: LiveVertex, triggers: list[Trigger], stored: bytes | None) -> None:
        """In waves. Each trigger of a wave is told of the same whole change, and the next wave of what they did."""
        edge_changes = 0
        fired: list[str] = []
        for _ in range(TRIGGER_WAVES_MAX):
            effects = v._effects
            if effects is not None and effects.removed:
                return
            changes = effects.edges.changes if effects is not None and effects.edges is not None else 0
            try:
                data = values.encode(v.state)
            except values.CODEC_ERRORS:
                return  # The step is about to fail, naming the field.
            if data == stored and changes == edge_changes:
                return
            behavior = (effects and effects.behavior) or v._cell.behavior
            old_state, new_state = _read(v._cell.behavior, behavior, stored), _read(behavior, v._cell.behavior, data)
            relinked, stored, edge_changes, fired = changes != edge_changes, data, changes, []
            for path, edges, when, function in triggers:
                old, new = pick(old_state, path), pick(new_state, path)
                if new is not None and ((edges and relinked) or (old != new and (when is None or when(old, new)))):
                    function(v, old, new)
                    fired.append(function.__name__)
            if not fired:
                return
            self.accumulators.take_back(v)
        raise InvalidValue(
            f"the trigger {' and '.join(fired)} kept firing, and reached the limit of {TRIGGER_WAVES_MAX} times in one "
            "step: it changes what it watches, so give it a when= that ends that"
        )


def _read(first: Behavior, second: Behavior, data: bytes | None) -> Any:
    """A private copy. Around `become`, or a `put` that mends a state, it may fit only one of the types or neither."""
    if data is None:
        return None
    for behavior in (first, second):
        try:
            return behavior.decode_state(data)
        except msgspec.ValidationError:
            continue
    return values.decode(data)
