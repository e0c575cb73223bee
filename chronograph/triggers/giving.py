"""The sender's side of a contribution. It keeps a memo of its targets, for taking back."""

from math import isfinite
from typing import Any

from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.addresses import as_text, check_address
from chronograph.triggers.accumulators import CONTRIBUTE, RETRACT, Accumulators

_TARGETS = "targets"


class Giving:
    """A step's `effects.layer` has the targets that it adds to the memo (True) and takes out of it (False)."""

    def __init__(self, accumulators: Accumulators) -> None:
        self._accumulators = accumulators
        self._by_kind = accumulators.by_kind

    def contribute(self, v: LiveVertex, target: str, name: str, value: Any) -> None:
        effects = v._effects
        # Most contributions replace one, so their target has been checked and is in the memo.
        try:
            head = self._by_kind[target.partition("/")[0]][name].head
            known = type(target) is str and target in v._cell.extras.memos[_TARGETS]  # type: ignore[union-attr, index]
        except (KeyError, TypeError, AttributeError):
            known = False
        if not known:
            target = check_address(target).decode()
            head = self._accumulators.find(target, as_text(name, "an accumulator's name")).head
        if type(value) is int or (type(value) is float and isfinite(value)):
            body = b"%b%b}" % (head, values.encode(value))
        else:
            body = values.check_json(b"%b%b}" % (head, values.dump(value, "the contribution")), "the contribution")
        v._post_one(target, body, CONTRIBUTE)
        if (not known or (effects and effects.layer)) and not _has_given(v, target):
            _note(v, target, True)
        if effects and effects.edges is not None and effects.edges.dropped:
            effects.edges.dropped.pop(target, None)  # It comes after the unlink, so it did not go with that edge.


def take_back(v: LiveVertex) -> None:
    """Retract what went along the edges that the step has dropped, or everything if it removes its vertex."""
    effects = v._more()
    if effects.removed:
        candidates = [*v._memos().get(_TARGETS, ()), *(effects.layer or ())]
    elif (edges := effects.edges) is not None and edges.dropped:
        candidates = [target for target in edges.dropped if not edges.reaches(target)]
        edges.dropped = None
    else:
        return
    for target in candidates:
        if _has_given(v, target):
            _note(v, target, False)
            v._post_one(target, b"{}", RETRACT)


def _has_given(v: LiveVertex, target: str) -> bool:
    noted: dict[str, bool] = v._more().layer or {}
    return noted[target] if target in noted else target in v._memos().get(_TARGETS, ())


def _note(v: LiveVertex, target: str, given: bool) -> None:
    effects = v._more()
    effects.layer = effects.layer or {}
    effects.layer[target] = given
    v._remember(_TARGETS, target, "" if given else None)
