"""The part of a connection that talks to the running graph."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, overload

from chronograph.client.past import Past
from chronograph.client.reading import Behind, read_live
from chronograph.client.stale import read_as_of_epoch
from chronograph.history.present import present
from chronograph.log.epochs import take_ticket, write_markers
from chronograph.log.patience import within
from chronograph.log.stored import MANUAL_EPOCHS
from chronograph.model import values
from chronograph.model.addresses import check_address, check_text
from chronograph.model.errors import ChronographError, InvalidValue, NeedsCode, StepFailed
from chronograph.model.times import Time, to_micros
from chronograph.model.types import Link, Put, Remove, Unlink
from chronograph.wire import commands
from chronograph.wire.messages import Options
from chronograph.wire.records import Headers, partition_of
from chronograph.wire.replies import Reply

Command = tuple[bytes, bytes, Headers | None, int]
"""A record's key, value, headers and timestamp."""


def pack_command(target: str, msg: Any, time: Time, id: str | None, token: str | None) -> Command:
    key = check_address(target)
    body, op = commands.pack(msg)
    headers, timestamp_ms = commands.plain_headers(key, body), 0
    if id is not None:
        check_text(id, "the id")
    if op or token or id is not None:
        headers += commands.option_headers(Options(op, token, id))
    if time is not None:
        timestamp_ms, time_headers = commands.stamp(to_micros(time))
        headers += time_headers
    return key, body, headers or None, timestamp_ms


def reply_value(target: str, reply: Reply) -> Any:
    if reply.error is not None:
        raise StepFailed(f"the step of {target} failed: {reply.error}")
    return values.decode(bytes(reply.value))


Consistency = Literal["epoch", "fresh"] | None


class Live(Past):
    def send(self, target: str, msg: Any, time: Time = None, id: str | None = None) -> None:
        """Buffer a command. It is durable once `flush`, `settle` or `close` returns.

        `time` is its event time, by default now. An `id` that the target has seen within a day drops the command.
        """
        self._send(target, msg, time, id, None)

    def _send(self, target: str, msg: Any, time: Time, id: str | None, token: str | None) -> None:
        self._append(*pack_command(target, msg, time, id, token))

    def _append(self, key: bytes, body: bytes, headers: Headers | None, timestamp_ms: int) -> None:
        session = self._session or self._open(create=True)
        with self._routing:
            shard = partition_of(key, session.routes)
            self._log.append(session.graph.topics.commands, shard, body, key, headers, timestamp_ms)
            self._unanswered[shard] = object()
        self._unsettled = True

    def put(self, address: str, fields: Mapping[str, Any], time: Time = None) -> None:
        """Merge fields into a vertex's state, without running its behaviour."""
        self.send(address, Put(fields), time)  # type: ignore[arg-type]

    def link(
        self, source: str, target: str, label: str = "", props: dict[str, Any] | None = None, time: Time = None
    ) -> None:
        """Add an edge, or replace its properties."""
        self.send(source, Link(target, label, props), time)

    def unlink(self, source: str, target: str, label: str = "", time: Time = None) -> None:
        """Drop an edge."""
        self.send(source, Unlink(target, label), time)

    def remove(self, address: str, time: Time = None) -> None:
        """Drop a vertex's state, tables, edges and timers. Its history stays."""
        self.send(address, Remove(), time)

    def ask(self, target: str, msg: Any, timeout: float | None = None, id: str | None = None, time: Time = None) -> Any:
        """Send a command and return its committed reply, as plain JSON values. A timeout cancels nothing."""
        with within(timeout), (session := self._open(create=True)).replies.expect() as (token, future):
            self._send(target, msg, time, id, token)
            self.flush()
            reply = session.waiter.wait(future, f"asking {target}", timeout)
        return reply_value(target, reply)

    @overload
    def get(self, address: str, timeout: float | None = None, *, consistency: Consistency = None) -> Any: ...
    @overload
    def get(
        self, address: Iterable[str], timeout: float | None = None, *, consistency: Consistency = None
    ) -> list[Any]: ...
    def get(
        self, address: str | Iterable[str], timeout: float | None = None, *, consistency: Consistency = None
    ) -> Any:
        """The latest committed state of a vertex, or of each in a list; None for one that is not alive.

        While the graph runs, the answer follows this connection's own commands to that vertex. In an ordered graph,
        `consistency="epoch"` reads them all as at the end of the last complete epoch, and `"fresh"` settles first.
        """
        if isinstance(address, str) or not isinstance(address, Iterable):
            return self.get([address], timeout, consistency=consistency)[0]
        if consistency not in (None, "epoch", "fresh"):
            raise InvalidValue(f"consistency must be 'epoch' or 'fresh', not {consistency!r}")
        with within(timeout):
            if consistency is None:
                return self._get(list(address), timeout)
            if consistency == "fresh":
                self.flush()
                self._open().settle(timeout)
            return read_as_of_epoch(self._open(), list(address), timeout)

    def _get(self, addresses: list[str], timeout: float | None) -> list[Any]:
        session = self._open()
        with self._routing:
            routes, sent = session.routes, self._unanswered.copy()
        shards = {partition_of(check_address(each), routes) for each in addresses}
        behind = {shard: token for shard, token in sent.items() if shard in shards}
        self.flush()
        states = {}
        if addresses and (session.waiter.served() or (behind and session.waiter.codeless())):
            with suppress(NeedsCode):
                live = read_live(session, addresses, Behind(routes, behind.keys()), timeout)
                # A command that was passed on to another shard may still wait there.
                self._answered({} if session.paused or session.graph.scattered else behind)
                states = {each: found and present(self._definition, found) for each, found in live.items()}
        if missing := [each for each in addresses if each not in states]:
            states.update(zip(missing, self.snapshot().states(missing), strict=True))
        return [states[each] for each in addresses]

    def _answered(self, sent: dict[int, object]) -> None:
        with self._routing:
            for shard, token in sent.items():
                if self._unanswered.get(shard) is token:
                    del self._unanswered[shard]
            if not self._unanswered and self._session is not None:
                self._session.routes = self._session.graph.partitions

    def close_epoch(self) -> int:
        """In a graph with `epoch_every=None`: end the epoch after all that was sent, and return its number."""
        graph, code = self._open(create=True).graph, self._definition
        if code.epoch_every is not None if code else not graph.entries().get(MANUAL_EPOCHS):
            raise ChronographError(
                f"{self.name!r} closes its own epochs, so their numbers tell nothing; define it with epoch_every=None"
            )
        self.flush()
        write_markers(graph, epoch := take_ticket(graph))
        self._unsettled = True
        return epoch

    def settle(self, timeout: float | None = None, strict: bool = True) -> None:
        """Return once every command already in the log, and all that it caused except timers, is committed.

        If `strict`, raises `StepsFailed` for the steps that failed since this connection opened or last settled.
        """
        self._settle(timeout)
        self._report_failures(strict)

    def _settle(self, timeout: float | None) -> None:
        session = self._open(create=True)
        self._unsettled = False
        sent = self._unanswered.copy()
        with within(timeout):
            self.flush()
            session.settle(timeout)
        self._answered(sent)

    def _report_failures(self, strict: bool) -> None:
        if (failures := self._open().letters.new_failures()) and strict:
            raise failures
