"""A source that listens for JSON lines over TCP, and acknowledges them once they are committed."""

import asyncio
from contextlib import closing, suppress
from typing import Any

import msgspec

from chronograph.model import values
from chronograph.model.addresses import check_address
from chronograph.model.errors import DefinitionError
from chronograph.model.limits import MIB
from chronograph.model.outside import IoFunction, Source
from chronograph.model.reports import clip

_READ_BYTES = MIB // 4
_PARTING_SECONDS = 1.0


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    to: str
    message: Any
    time: str | None = None
    id: str | None = None


_read_line = msgspec.json.Decoder(_Line).decode


def check_port(port: int) -> None:
    if type(port) is not int or not 0 < port < 65536:
        raise DefinitionError(f"a port is a whole number from 1 to 65535, not {port!r}")


def tcp_in(
    port: int,
    *,
    host: str = "127.0.0.1",
    to: str | None = None,
    max_line_bytes: int = MIB,
    max_connections: int = 256,
) -> IoFunction:
    """A source that takes lines of `{"to", "message", "time", "id"}` or, with `to`, bare messages for that address.

    It answers `{"committed": n}` once the connection's first n lines are. A bad line gets `{"line", "error"}` and ends
    the connection, so that no later line overtakes it, and a web page cannot pass lines off as an HTTP request's body.
    """
    check_port(port)
    if to is not None:
        check_address(to)
    if max_line_bytes < 1 or max_connections < 1:
        raise DefinitionError("max_line_bytes and max_connections must be above 0")

    async def tcp_in(io: Source) -> None:
        clients: set[_Client] = set()

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            clients.add(client := _Client(io, to, max_line_bytes, reader, writer))
            # Python 3.11 logs a handler that ends by being cancelled as an error.
            with closing(writer), suppress(OSError, asyncio.CancelledError):
                if len(clients) > max_connections:
                    await client.refuse(f"there are {max_connections} connections already, the limit")
                else:
                    await client.serve()
            clients.remove(client)

        with closing(await asyncio.start_server(serve, host, port, limit=_READ_BYTES)):
            await asyncio.Event().wait()

    return tcp_in


class _Client:
    def __init__(
        self, io: Source, to: str | None, max_bytes: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._io = io
        self._to = to
        self._max_bytes = max_bytes
        self._reader = reader
        self._writer = writer
        self._taken = self._committed = 0
        self._rest = bytearray()

    async def serve(self) -> None:
        try:
            while data := await self._reader.read(_READ_BYTES):
                self._take(data)
                await self._acknowledge()
            if self._rest.strip():
                raise ValueError("the last line has no line feed, so it may be cut short")
        except values.CODEC_ERRORS as error:
            await self._acknowledge()
            await self.refuse(str(error))

    def _take(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._extend(end)
            if self._rest.strip():
                line = _read_line(self._rest) if self._to is None else _Line(self._to, values.decode(bytes(self._rest)))
                self._io.send(line.to, line.message, line.time, line.id)
            self._rest.clear()
            self._taken += 1
        self._extend(rest)

    def _extend(self, piece: bytes) -> None:
        self._rest += piece
        if len(self._rest) > self._max_bytes:
            raise ValueError(f"the line has more than {self._max_bytes:,} bytes, the limit")

    async def _acknowledge(self) -> None:
        if self._taken > self._committed:
            await self._io.flush()
            self._committed = self._taken
            self._writer.write(b'{"committed":%d}\n' % self._committed)
            await self._writer.drain()

    async def refuse(self, error: str) -> None:
        self._writer.write(values.encode({"line": self._taken + 1, "error": clip(error)}) + b"\n")
        self._writer.write_eof()
        # Closing with input unread would reset the connection, and the client might never see why.
        async with asyncio.timeout(_PARTING_SECONDS):
            while await self._reader.read(_READ_BYTES):
                pass
