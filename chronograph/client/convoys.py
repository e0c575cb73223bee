"""Group commit for asyncio: commands that come while one flush is under way share the next."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")


class Convoys(Generic[T]):
    def __init__(self, write: Callable[[list[T]], None]) -> None:
        """`write` makes its items durable, or raises. One thread calls it, with the items in the order they came."""
        self._write = write
        self._thread = ThreadPoolExecutor(1, "chronograph-send")
        self._items: list[T] = []
        self._waiting: list[asyncio.Future[None]] = []
        self._driver: asyncio.Task[None] | None = None

    def add(self, *items: T) -> asyncio.Future[None]:
        """Done once these, and all before them, are written. Cancelling it takes nothing back."""
        written: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._items += items
        self._waiting.append(written)
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())
        return written

    async def _drive(self) -> None:
        while self._waiting:
            items, waiting, self._items, self._waiting = self._items, self._waiting, [], []
            try:
                await asyncio.wrap_future(self._thread.submit(self._write, items))
            except Exception as error:
                fail(waiting, error)
            for written in waiting:
                if not written.done():
                    written.set_result(None)

    async def close(self) -> None:
        """Write what is left, and end. Nothing may be added from now on."""
        if self._driver is not None:
            await asyncio.wait([self._driver])
        self._thread.shutdown(wait=False)


def fail(futures: list[asyncio.Future[T]], error: BaseException) -> None:
    """Each gets a copy, or else one traceback would grow with every task that it passed through."""
    for future in futures:
        if not future.done():
            own = copy.copy(error)
            own.__cause__ = error.__cause__
            future.set_exception(own)
