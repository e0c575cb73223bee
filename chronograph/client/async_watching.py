"""`watch` for asyncio."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from chronograph.client.change import Change
from chronograph.client.watching import Watch

_POLL_SECONDS = 1.0
"""A watch that was merely dropped holds its thread for this long."""


class AsyncWatch(AsyncIterator[Change]):
    """Changes for `async for`. It has begun once it is awaited or entered. A cancelled wait loses no change."""

    def __init__(self, begin: Callable[[], Watch]) -> None:
        self._thread = ThreadPoolExecutor(1, "chronograph-watch")
        self._watch = self._thread.submit(begin)
        self._polling: Future[list[Change]] | None = None
        self._changes: deque[Change] = deque()

    async def _begun(self) -> Watch:
        return await asyncio.shield(asyncio.wrap_future(self._watch))

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._begun()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __anext__(self) -> Change:
        while not self._changes:
            watch = await self._begun()
            if watch.closed:
                raise StopAsyncIteration
            seconds = _POLL_SECONDS if watch.timeout is None else watch.timeout
            polling = self._polling = self._polling or self._thread.submit(watch.poll, seconds)
            changes = await asyncio.shield(asyncio.wrap_future(polling))
            if self._polling is polling:  # Several tasks may wait for one poll.
                self._polling = None
                self._changes += changes
            if not changes and watch.timeout is not None:
                raise StopAsyncIteration
        return self._changes.popleft()

    async def close(self) -> None:
        await asyncio.to_thread((await self._begun()).close)
        self._changes.clear()
        self._thread.shutdown(wait=False)
