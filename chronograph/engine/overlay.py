"""Lets steps change a large dict while a checkpoint walks it. Copying it first would hold them up."""

from collections import OrderedDict
from collections.abc import Iterator, Mapping, MutableMapping
from itertools import chain, filterfalse
from typing import TypeVar, cast

K = TypeVar("K")
V = TypeVar("V")

_MERGE_ENTRIES = 10_000


class Overlay(MutableMapping[K, V]):
    """Behaves as `base` would, order included, but keeps the changes aside until `merge`."""

    def __init__(self, base: MutableMapping[K, V]) -> None:
        self.base = base
        self._gone: set[K] = set()
        self._replaced: dict[K, V] = {}
        self._added: OrderedDict[K, V] = OrderedDict()
        """They come after those of `base`. A key that was deleted and set again is here, and in `_gone` too."""

    def _rests(self, key: object) -> bool:
        return key in self.base and key not in self._gone

    def __contains__(self, key: object) -> bool:
        return key in self._added or self._rests(key)

    def __getitem__(self, key: K) -> V:
        if not self._rests(key):
            return self._added[key]
        return self._replaced[key] if key in self._replaced else self.base[key]

    def __setitem__(self, key: K, value: V) -> None:
        (self._replaced if self._rests(key) else self._added)[key] = value

    def __delitem__(self, key: K) -> None:
        if self._rests(key):
            self._gone.add(key)
            self._replaced.pop(key, None)
        else:
            del self._added[key]

    def __iter__(self) -> Iterator[K]:
        return chain(filterfalse(self._gone.__contains__, self.base), self._added)

    def __reversed__(self) -> Iterator[K]:
        resting = reversed(cast(dict[K, V], self.base))  # It is a dict, or another overlay.
        return chain(reversed(self._added), filterfalse(self._gone.__contains__, resting))

    def __len__(self) -> int:
        return len(self.base) - len(self._gone) + len(self._added)

    def __or__(self, other: Mapping[K, V]) -> dict[K, V]:
        return {**self, **other}

    def _pending(self) -> int:
        return len(self._gone) + len(self._replaced) + len(self._added)

    def merge(self) -> Iterator[None]:
        """Move the changes into `base`, some at each `next`: always more than were made since the last."""
        left = self._pending()
        while True:
            left = max(0, left - _MERGE_ENTRIES)
            for _ in range(self._pending() - left):
                if self._gone:
                    del self.base[self._gone.pop()]
                else:
                    key, value = self._replaced.popitem() if self._replaced else self._added.popitem(last=False)
                    self.base[key] = value
            if not left:
                return
            yield
