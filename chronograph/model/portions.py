"""Cuts a stream into portions that fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def portions(items: Iterable[T], weigh: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Each ends with the item that makes it weigh `enough`, and comes before the next item is read."""
    portion: list[T] = []
    weight = 0
    for item in items:
        portion.append(item)
        weight += weigh(item)
        if weight >= enough:
            yield portion
            portion, weight = [], 0
    if portion:
        yield portion
