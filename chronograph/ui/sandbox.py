"""Runs the SQL box's queries in other processes.

DuckDB's own limit misses memory that one huge value takes, and its interrupt waits for that value. A process can be
watched from outside and ended at once. `confined` is what runs in it.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import suppress

import msgspec
import psutil

from chronograph.model.errors import InvalidValue
from chronograph.ui.requests import Sql

_AT_ONCE = 2
_OWN_MEGABYTES = 400
"""For Python, the libraries and the part of the history that is in no file yet."""
_WATCH_SECONDS = 0.02
_ANSWER_BYTES = 2**26


class _Outcome(msgspec.Struct):
    error: str | None = None
    result: msgspec.Raw = msgspec.Raw()


class _Child:
    def __init__(self, process: asyncio.subprocess.Process, folder: tempfile.TemporaryDirectory[str]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self.process, self._input, self._output = process, process.stdin, process.stdout
        self._folder = folder

    async def ask(self, request: object, megabytes: int) -> _Outcome:
        self._input.write(msgspec.json.encode(request) + b"\n")
        line = asyncio.ensure_future(self._output.readline())
        try:
            while not (await asyncio.wait([line], timeout=_WATCH_SECONDS))[0]:
                with suppress(psutil.NoSuchProcess):
                    if psutil.Process(self.process.pid).memory_info().rss > (megabytes + _OWN_MEGABYTES) * 10**6:
                        raise InvalidValue(
                            f"the query needs more than {megabytes:,} MB of memory; narrow it, or raise --sql-memory"
                        )
        finally:
            line.cancel()
        if not line.result().endswith(b"\n"):
            raise InvalidValue("the query's process died; try it with `chronograph sql`, which shows why")
        return msgspec.json.decode(line.result(), type=_Outcome)

    async def end(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        try:
            await self.process.communicate()
        finally:
            self._folder.cleanup()


class Sandbox:
    """A process that has answered is kept for the next query."""

    def __init__(self, name: str, url: str, megabytes: int) -> None:
        self._graph = name, url
        self._megabytes = megabytes
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._idle: list[_Child] = []

    async def run(self, asked: Sql) -> msgspec.Raw:
        """Cancelling it ends the query."""
        async with self._turns:
            child = await self._take()
            try:
                outcome = await child.ask((*self._graph, self._megabytes, asked), self._megabytes)
            except BaseException:
                await child.end()
                raise
            self._idle.append(child)
        if outcome.error is not None:
            raise InvalidValue(outcome.error)
        return outcome.result

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().end()

    async def _take(self) -> _Child:
        while self._idle:
            child = self._idle.pop()
            if child.process.returncode is None:
                return child
            await child.end()
        folder = tempfile.TemporaryDirectory(prefix="chronograph-sql-")  # A process that is killed cannot tidy up.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "chronograph.ui.confined"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=os.environ | {"TMPDIR": folder.name, "CHRONOGRAPH_MEMORY_LIMIT": f"{self._megabytes}MB"},
            limit=_ANSWER_BYTES,
            start_new_session=True,  # Ctrl-C is for the server.
        )
        return _Child(process, folder)
