"""Chunks on an executor: a few at a time, with their results in order."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future

from chronograph.analytics.chunks import Chunk, Groups, Map, VertexChunk
from chronograph.analytics.frozen import EdgesWanted, States
from chronograph.model.errors import InvalidValue

_AHEAD = max(32, 2 * (os.cpu_count() or 1))
"""An executor does not say how many workers it has."""


def run_on(executor: Executor, map: Map, chunks: Iterable[Chunk], states: States) -> Iterator[Groups]:
    _check_sendable(executor, map, states)
    waiting: deque[tuple[Chunk, Future[Groups | None]]] = deque()
    whole = False

    def submit(chunk: Chunk) -> tuple[Chunk, Future[Groups | None]]:
        return chunk, executor.submit(_run, chunk.packed(whole), map)

    def oldest() -> Groups:
        nonlocal whole
        while (groups := waiting[0][1].result()) is None:
            whole = True
            waiting[0] = submit(waiting[0][0])
        waiting.popleft()
        return groups

    try:
        for chunk in chunks:
            waiting.append(submit(chunk))
            while waiting and (len(waiting) >= _AHEAD or waiting[0][1].done()):
                yield oldest()
        while waiting:
            yield oldest()
    finally:
        for _, future in waiting:
            future.cancel()


def _run(chunk: Chunk, map: Map) -> Groups | None:
    """None asks for the chunk again, whole."""
    try:
        return chunk.run(map)
    except EdgesWanted:
        return None


def _check_sendable(executor: Executor, map: Map, states: States) -> None:
    """Each executor has its own idea of what can be sent, so ask it, with a chunk in which nothing else can fail."""
    if not callable(getattr(executor, "submit", None)) or isinstance(executor, type):
        raise TypeError(f"executor must be a concurrent.futures.Executor, like ProcessPoolExecutor(), not {executor!r}")
    try:
        executor.submit(_run, VertexChunk([], states), map).result()
    except Exception as error:
        if isinstance(error, RuntimeError) and not isinstance(error, BrokenExecutor) and "shutdown" in str(error):
            raise
        raise InvalidValue(
            f"{getattr(map, '__qualname__', map)} cannot be sent to this {type(executor).__name__}: {error}. "
            "Define it, and the graph's state types, at the top level of a module that the workers can import, "
            "and let it use no connection, snapshot or lock; or leave out executor="
        ) from error
