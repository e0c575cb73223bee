"""Work shared among the cores. It pays where Arrow and numpy do it, since they release the interpreter's lock."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Final, TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

WIDTH: Final[int] = min(4, pa.cpu_count())


def each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. No thread outlives the call, even if it is interrupted."""
    if min(WIDTH, len(items)) < 2 or not threading.main_thread().is_alive():  # An exiting Python starts no thread.
        return [function(item) for item in items]
    with ThreadPoolExecutor(WIDTH, "chronograph-history") as pool:
        return list(pool.map(function, items))
