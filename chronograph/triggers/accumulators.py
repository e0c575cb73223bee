"""Contributions, from the sender's step to the accumulator's.

A receiver keeps each accumulator's parts in a memo, by sender. A contribution to a sync one first rests in a memo of
its own stamp, until a notification says that its round is complete. A sender keeps a memo of its targets, for taking
back.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from chronograph.engine.builtins import read_body
from chronograph.engine.stepper import NoStep
from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.addresses import check_address
from chronograph.model.behavior import same_function
from chronograph.model.errors import DefinitionError, InvalidValue
from chronograph.model.kinds import Op
from chronograph.triggers.parts import TAKEN_BACK, Parts
from chronograph.wire.messages import Options
from chronograph.wire.stamps import next_round

_TARGETS = "targets"
_CONTRIBUTE, _RETRACT = Options("contribute"), Options("retract")


class _Contribution(msgspec.Struct, gc=False):
    name: str
    value: msgspec.Raw


class _Accumulator(NamedTuple):
    name: str
    sync: bool
    function: Callable[..., object]

    @property
    def memo(self) -> str:
        return f"parts {self.name}"


class _Giving(msgspec.Struct):
    """One step's contributions."""

    targets: dict[str, int | None] = {}
    """How many edge events the step had at its last contribution to each, or None if it has taken those back."""
    edge_events: int = 0
    """Those that have been looked at."""


class Accumulators:
    def __init__(self) -> None:
        self.by_kind: dict[str, dict[str, _Accumulator]] = {}

    def add(self, kind: str, name: str, sync: bool, function: Callable[..., object]) -> None:
        named = self.by_kind.setdefault(kind, {})
        if name in named and not same_function(named[name].function, function):
            raise DefinitionError(f"{kind!r} has an accumulator {name!r} already")
        named[name] = _Accumulator(name, sync, function)

    def ops(self) -> dict[str, Op]:
        return {"contribute": self._receive, "retract": self._retract, "accumulate": self._accumulate}

    def _find(self, address: str, name: str) -> _Accumulator:
        named = self.by_kind.get(address.partition("/")[0], {})
        if name not in named:
            has = f"it has {', '.join(map(repr, named))}" if named else "register one with @graph.accumulator"
            raise InvalidValue(f"{address} has no accumulator {name!r}; {has}")
        return named[name]

    # The sender's side.

    def contribute(self, v: LiveVertex, target: str, name: str, value: Any) -> None:
        target = check_address(target).decode()
        name = self._find(target, name).name
        v._post(
            [target],
            values.encode(_Contribution(name, msgspec.Raw(values.dump(value, "the contribution")))),
            _CONTRIBUTE,
        )
        giving, edges = _giving(v), v._more().edges
        if not _has_given(v, giving, target):
            v._remember(_TARGETS, target, "")
        giving.targets[target] = len(edges.events) if edges is not None else 0

    def take_back(self, v: LiveVertex) -> None:
        """Retract what went along the edges that the step has dropped, or everything if it removes its vertex."""
        effects = v._effects
        if effects is None or not self.by_kind:
            return
        giving = _giving(v)
        if effects.removed:
            candidates = [*v._memos().get(_TARGETS, ()), *giving.targets]
        elif (edges := effects.edges) is not None:
            candidates = [
                target
                for index, (target, _, count, *_) in enumerate(edges.events[giving.edge_events :], giving.edge_events)
                if not count and (giving.targets.get(target) or 0) <= index and not edges.reaches(target)
            ]
            giving.edge_events = len(edges.events)
        else:
            return
        for target in candidates:
            if _has_given(v, giving, target):
                giving.targets[target] = None
                v._remember(_TARGETS, target, None)
                v._post([target], b"{}", _RETRACT)

    # The receiver's side.

    def create(self, v: LiveVertex, kind: str) -> None:
        for accumulator in self.by_kind.get(kind, {}).values():
            accumulator.function(v, Parts({}, {}))

    def _receive(self, v: LiveVertex, body: bytes) -> None:
        contribution = read_body(body, _Contribution, "contribute")
        self._take(v, self._find(v.id, contribution.name), bytes(contribution.value).decode())

    def _retract(self, v: LiveVertex, body: bytes) -> None:
        memos, sender = v._memos(), v.sender or ""
        concerned = [
            accumulator
            for accumulator in self.by_kind.get(v.kind, {}).values()
            if any(
                sender in memos.get(memo, ()) for memo in (accumulator.memo, *dict(_staged(v, accumulator)).values())
            )
        ]
        if not concerned:
            raise NoStep
        read_body(body, dict, "retract")  # It enters the history, so it must be JSON.
        for accumulator in concerned:
            self._take(v, accumulator, TAKEN_BACK)

    def _take(self, v: LiveVertex, accumulator: _Accumulator, value: str) -> None:
        if (sender := v.sender) is None:
            raise InvalidValue("a contribution must come from a vertex")
        if not accumulator.sync:
            _run(v, accumulator, {sender: value})
            return
        # Epochs overlap, so what the sender said earlier may be waiting for a later round. It is out of date.
        memos = v._memos()
        for stamp, memo in _staged(v, accumulator):
            if stamp > v._stamp and sender in memos[memo]:
                v._remember(memo, sender, None)
        v._remember(f"{v._stamp} {accumulator.name}", sender, value)
        v._notify(next_round(v._stamp), values.encode(accumulator.name), "accumulate")

    def _accumulate(self, v: LiveVertex, body: bytes) -> None:
        accumulator, memos = self._find(v.id, read_body(body, str, "accumulate")), v._memos()
        news: dict[str, str] = {}
        for stamp, memo in sorted(_staged(v, accumulator)):  # Several, if the step for an earlier round failed.
            if stamp < v._stamp:
                news |= memos[memo]
                for sender in memos[memo]:
                    v._remember(memo, sender, None)
        if news:
            _run(v, accumulator, news)


def _giving(v: LiveVertex) -> _Giving:
    effects = v._more()
    giving: _Giving = effects.layer or _Giving()
    effects.layer = giving
    return giving


def _has_given(v: LiveVertex, giving: _Giving, target: str) -> bool:
    if target in giving.targets:
        return giving.targets[target] is not None
    return target in v._memos().get(_TARGETS, ())


def _staged(v: LiveVertex, accumulator: _Accumulator) -> Iterator[tuple[int, str]]:
    """The stamp and name of each memo in which contributions wait."""
    for memo in v._memos():
        stamp, _, name = memo.partition(" ")
        if name == accumulator.name and stamp.isdigit():
            yield int(stamp), memo


def _run(v: LiveVertex, accumulator: _Accumulator, news: dict[str, str]) -> None:
    memo = accumulator.memo
    for sender, value in news.items():
        v._remember(memo, sender, value or None)
    accumulator.function(v, Parts(v._memos().get(memo, {}), news))
