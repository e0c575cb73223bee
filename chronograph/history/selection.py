"""What a view keeps of a snapshot.

A view by event time is a filter on link events, and its edges are those that have one left. So views compose by
intersection, in any order. Times are microseconds.
"""

from typing import Final, NamedTuple

from chronograph.model.times import MICROS_MAX, MICROS_MIN

Names = frozenset[str] | None
"""None stands for all."""


class Selection(NamedTuple):
    by_time: bool = False
    start: int | None = None
    end: int | None = None
    """Keeps the links of [start, end)."""
    alive_at: int | None = None
    """Keeps the links up to and at this time that nothing had undone by then."""
    kinds: Names = None
    labels: Names = None

    @property
    def span(self) -> tuple[int, int]:
        """Every event that it keeps has a time in this half-open range."""
        start = MICROS_MIN if self.start is None else self.start
        end = MICROS_MAX + 1 if self.end is None else self.end
        return start, max(start, end if self.alive_at is None else min(end, self.alive_at + 1))

    def has_states_of(self, kind: str) -> bool:
        return not self.by_time and (self.kinds is None or kind in self.kinds)

    def as_of(self, time: int) -> "Selection":
        """A view knows nothing after its own time, so the earlier one holds."""
        return self._replace(by_time=True, alive_at=time if self.alive_at is None else min(time, self.alive_at))

    def window(self, start: int | None, end: int | None) -> "Selection":
        start = max((time for time in (start, self.start) if time is not None), default=None)
        end = min((time for time in (end, self.end) if time is not None), default=None)
        if start is not None and end is not None:
            end = max(start, end)
        return self._replace(by_time=True, start=start, end=end)

    def subgraph(self, kinds: Names, labels: Names) -> "Selection":
        return self._replace(kinds=_common(kinds, self.kinds), labels=_common(labels, self.labels))


EVERYTHING: Final = Selection()


def _common(one: Names, other: Names) -> Names:
    return other if one is None else one if other is None else one & other
