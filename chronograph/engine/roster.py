"""A shard's addresses in a form that a checkpoint can walk while steps add more."""

from collections.abc import Iterator
from itertools import chain, islice

from chronograph.engine.store import Cell

_STRETCH = 4096


class Roster:
    """Between batches `cells` has only ever grown at its end, so keeping up costs no more than the growth."""

    def __init__(self, cells: dict[str, Cell]) -> None:
        self._cells = cells
        self._stretches: list[tuple[str, ...]] = []
        """The garbage collector soon leaves tuples of text alone."""
        self._count = 0
        self.catch_up()

    def catch_up(self, least: int = _STRETCH) -> None:
        if (new := len(self._cells) - self._count) >= least:
            self._stretches.append(tuple(islice(reversed(self._cells), new))[::-1])
            self._count += new

    def so_far(self) -> Iterator[str]:
        self.catch_up(least=1)
        return chain.from_iterable(self._stretches.copy())
