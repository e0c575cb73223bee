"""Any number of `ask`s on an event loop, with a few threads to find out why answers fail to come."""

import asyncio
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from chronograph.client.convoys import fail
from chronograph.client.session import Session
from chronograph.model.errors import NeedsCode, Timeout
from chronograph.wire.replies import Reply

_PROMPT_SECONDS = 0.02
"""Most answers come sooner, and need no looking after."""
_GROUPS = 10
"""An ask joins a group within the time-out divided by this, and so may outlast the time-out by that much."""


class Asks:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._threads = ThreadPoolExecutor(_GROUPS + 2, "chronograph-ask")
        self._open: dict[asyncio.Future[Reply], bool] = {}
        """Whether each has a time limit of its own."""
        self._unminded: set[asyncio.Future[Reply]] = set()
        self._groups: set[asyncio.Task[None]] = set()
        self._arrived: deque[tuple[Future[Reply], asyncio.Future[Reply]]] = deque()
        self._woken = False
        self._minder: asyncio.Task[None] | None = None

    async def wait(self, reply: Future[Reply], timed: bool) -> Reply:
        answer: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._open[answer] = timed
        reply.add_done_callback(partial(self._arrive, answer))
        self._enlist(answer)
        try:
            return await answer
        finally:
            del self._open[answer]
            self._unminded.discard(answer)

    def _enlist(self, answer: asyncio.Future[Reply]) -> None:
        self._unminded.add(answer)
        if self._minder is None or self._minder.done():
            self._minder = asyncio.create_task(self._mind())

    def _arrive(self, answer: asyncio.Future[Reply], reply: Future[Reply]) -> None:
        """On the listener's thread. Waking the loop is a system call, so a run of replies shares one."""
        self._arrived.append((reply, answer))
        if not self._woken:
            self._woken = True
            with suppress(RuntimeError):  # The loop has ended.
                answer.get_loop().call_soon_threadsafe(self._hand_out)

    def _hand_out(self) -> None:
        self._woken = False
        while self._arrived:
            reply, answer = self._arrived.popleft()
            if error := reply.exception():
                fail([answer], error)
            elif not answer.done():
                answer.set_result(reply.result())

    async def _mind(self) -> None:
        """Wait for all the open asks as a plain connection waits for one, and then for those that came meanwhile."""
        while self._unminded:
            earlier, self._unminded = self._unminded, set()
            await asyncio.sleep(_PROMPT_SECONDS)
            if late := [answer for answer in earlier if not answer.done()]:
                self._groups.add(group := asyncio.create_task(self._wait_for(late)))
                group.add_done_callback(self._groups.discard)
                await asyncio.wait([group], timeout=self._session.graph.log.timeout / _GROUPS)

    async def _wait_for(self, answers: list[asyncio.Future[Reply]]) -> None:
        all_done: Future[None] = Future()
        gathering = asyncio.create_task(asyncio.wait(answers))
        gathering.add_done_callback(lambda _: all_done.set_result(None))
        try:
            await asyncio.wrap_future(self._threads.submit(self._session.waiter.wait, all_done, "ask", None))
        except Exception as error:
            may_pass = isinstance(error, Timeout) or (
                isinstance(error, NeedsCode) and not self._session.graph.log.embedded
            )
            fail([answer for answer in answers if not (may_pass and self._open.get(answer))], error)
            for answer in answers:
                if not answer.done():
                    self._enlist(answer)
        finally:
            gathering.cancel()

    def close(self) -> None:
        self._threads.shutdown(wait=False)
