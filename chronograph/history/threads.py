"""Work shared among the cores. It pays where Arrow and numpy do it, since they release the interpreter's lock."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Final, TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

WIDTH: Final[int] = min(4, pa.cpu_count())
_NAME = "chronograph-history"


def each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. No thread outlives the call, even if it is interrupted."""
    if len(items) < 2 or _is_alone():
        return [function(item) for item in items]
    with ThreadPoolExecutor(WIDTH, _NAME) as pool:
        return list(pool.map(function, items))


def alongside(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """As `each`, while the calling thread makes the next items. It stays only a few ahead. Close the generator."""
    if _is_alone():
        yield from map(function, items)
        return
    started: deque[Future[R]] = deque()
    with ThreadPoolExecutor(WIDTH, _NAME) as pool:
        for item in items:
            started.append(pool.submit(function, item))
            while started and (len(started) > WIDTH or started[0].done()):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def _is_alone() -> bool:
    """Where work is shared already, more threads only wait for the lock. An exiting Python starts none."""
    return WIDTH < 2 or threading.current_thread().name.startswith(_NAME) or not threading.main_thread().is_alive()
