"""An I/O function that writes JSON lines over TCP, and connects again when it must."""

import asyncio
from contextlib import nullcontext, suppress
from typing import Any

from chronograph.gateway.io_loop import PerLoop
from chronograph.gateway.tcp_in import check_port
from chronograph.model import values
from chronograph.model.errors import NoRetry
from chronograph.model.limits import VALUE_BYTES_MAX
from chronograph.model.outside import Call, IoFunction


def tcp_out(port: int, *, host: str = "127.0.0.1", answers: bool = False) -> IoFunction:
    """An I/O function that writes each message as a line. With `answers`, the peer's next line is the reply.

    Without, a call ends once the system has taken the line, and TCP may still lose it if the connection breaks.
    """
    check_port(port)
    pools = PerLoop(lambda: _Pool(host, port, answers))

    async def tcp_out(io: Call, msg: Any) -> None:
        answer = await pools.get().exchange(values.encode(msg) + b"\n")
        if answers:
            io.reply(answer)

    return tcp_out


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, answers: bool) -> None:
        self.reader, self.writer = reader, writer
        writer.transport.set_write_buffer_limits(0)  # So that `drain` leaves nothing in this process.
        self._listening = None if answers else asyncio.create_task(self._discard())

    @property
    def usable(self) -> bool:
        return not (self.reader.at_eof() or self.writer.is_closing())

    async def _discard(self) -> None:
        """What the peer says would otherwise hide that it has hung up."""
        with suppress(OSError):
            while await self.reader.read(VALUE_BYTES_MAX):
                pass


class _Pool:
    """Answers keep each address in order, on any number of connections. Without them, only sharing one does."""

    def __init__(self, host: str, port: int, answers: bool) -> None:
        self._host, self._port, self._answers = host, port, answers
        self._turn = nullcontext() if answers else asyncio.Lock()
        self._idle: list[_Connection] = []

    async def exchange(self, line: bytes) -> Any:
        async with self._turn:
            connection = await self._take()
            try:
                connection.writer.write(line)
                await connection.writer.drain()
                answer = await self._answer(connection.reader) if self._answers else None
            except BaseException:
                connection.writer.transport.abort()  # Half a line, or a late answer, must not meet the next call.
                raise
            self._idle.append(connection)
            return answer

    async def _take(self) -> _Connection:
        while self._idle:
            if (connection := self._idle.pop()).usable:
                return connection
            connection.writer.close()
        reader, writer = await asyncio.open_connection(self._host, self._port, limit=VALUE_BYTES_MAX)
        return _Connection(reader, writer, self._answers)

    async def _answer(self, reader: asyncio.StreamReader) -> Any:
        peer = f"{self._host}:{self._port}"
        try:
            return values.decode(await reader.readuntil(b"\n"))
        except asyncio.IncompleteReadError:
            raise ConnectionError(f"{peer} hung up without an answer") from None
        except asyncio.LimitOverrunError:
            raise NoRetry(f"the answer of {peer} has more than {VALUE_BYTES_MAX:,} bytes, the limit") from None
        except values.CODEC_ERRORS as error:
            raise NoRetry(f"the answer of {peer} is not JSON: {error}") from None
