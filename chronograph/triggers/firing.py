"""Which triggers a step sets off, and what they are told."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.behavior import Behavior
from chronograph.model.errors import InvalidValue
from chronograph.model.fields import Path, pick
from chronograph.model.limits import TRIGGER_WAVES_MAX
from chronograph.triggers.echoes import kept_firing
from chronograph.triggers.giving import take_back


class Trigger(NamedTuple):
    path: Path
    edges: bool
    when: Callable[[Any, Any], object] | None
    function: Callable[..., object]
    name: str


def fire(v: LiveVertex, triggers: list[Trigger], edge_changes: int) -> list[str]:
    """Run triggers in waves, and name them. Each of a wave is told of the same whole change, the next of what they did.

    `edge_changes` is the count of the step's changes of edges that is to pass for none.
    """
    stored = v._cell.state
    fired: list[str] = []
    wrote = behavior = v._cell.behavior
    for wave in range(TRIGGER_WAVES_MAX + 1):
        changes = 0
        if effects := v._effects:
            if effects.removed:
                break
            if effects.tables:
                _refuse_tables(v, triggers)
            changes = 0 if effects.edges is None else effects.edges.changes
            behavior = effects.behavior or behavior
        try:
            data = values.encode(v.state)
        except values.CODEC_ERRORS:
            break  # The step is about to fail, naming the field.
        relinked, before = changes != edge_changes, len(fired)
        if data == stored and not relinked:
            break
        try:
            old_state, new_state = stored and wrote.decode_state(stored), behavior.decode_state(data)
        except msgspec.ValidationError:
            old_state, new_state = _read(wrote, behavior, stored), _read(behavior, wrote, data)
        for path, edges, when, function, name in triggers:
            old, new = pick(old_state, path), pick(new_state, path)
            if new is not None and ((edges and relinked) or (old != new and (when is None or when(old, new)))):
                if wave == TRIGGER_WAVES_MAX:
                    raise kept_firing(fired[-len(triggers) :], f"{TRIGGER_WAVES_MAX} times in one step")
                function(v, old, new)
                fired.append(name)
        if len(fired) == before:
            break
        stored, edge_changes, wrote = data, changes, behavior
        if (effects := v._effects) and (effects.removed or (effects.edges is not None and effects.edges.dropped)):
            take_back(v)
    return fired


def _refuse_tables(v: LiveVertex, triggers: list[Trigger]) -> None:
    """A table looks like a field in history, and a trigger on one would just never fire."""
    for trigger in triggers:
        if trigger.path and trigger.path[0] in v._more().tables:
            raise InvalidValue(
                f"the trigger {trigger.name} watches {trigger.path[0]!r}, which is a table; watch a field of the state"
            )


def _read(first: Behavior, second: Behavior, data: bytes | None) -> Any:
    """Around `become`, or a `put` that mends a state, it may fit only one of the types or neither."""
    if data is None:
        return None
    for behavior in (first, second):
        try:
            return behavior.decode_state(data)
        except msgspec.ValidationError:
            continue
    return values.decode(data)
