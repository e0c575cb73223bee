"""What `graph.connect` and `cg.connect` return."""

import atexit
import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, overload

from chronograph.client.reading import read_live
from chronograph.client.session import Session
from chronograph.client.status import ShardStatus, status
from chronograph.history.present import present
from chronograph.log import urls
from chronograph.log.patience import within
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.addresses import check_address, check_text
from chronograph.model.definition import Definition
from chronograph.model.errors import ChronographError, NeedsCode, NotFound, StepFailed, Timeout
from chronograph.model.times import to_micros
from chronograph.model.types import Link, Put, Remove, Unlink
from chronograph.wire import commands
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import Options
from chronograph.wire.records import partition_of

if TYPE_CHECKING:
    from chronograph.history.snapshot import Snapshot
    from chronograph.history.steps import History

Time = datetime | str | None
_logger = logging.getLogger("chronograph")


class Connection:
    """A connection to one graph. Threads may share it. Use it in a `with` block, or call `close`."""

    def __init__(
        self,
        name: str,
        url: urls.Url,
        definition: Definition | None = None,
        *,
        run: bool = True,
        kafka: Mapping[str, Any] | None = None,
        timeout: float = urls.TIMEOUT,
    ) -> None:
        self.name = name
        self.url = urls.resolve(url, name)
        self._definition = definition
        self._partitions = (definition or Definition(name)).partitions
        self._run = run
        self._log = urls.open_log(self.url, name, kafka, timeout)
        self._lock = threading.Lock()
        self._session: Session | None = None
        self._unanswered: dict[int, object] = {}
        """A token for the last command sent to each shard, until that command is known to be handled."""
        self._unsettled = False
        self._closed = False
        try:
            # Without the code, the first write creates the graph. So reading a misspelt name is an error.
            with suppress(NotFound):
                self._open(create=definition is not None and run, since_start=False)
        except BaseException:
            self._log.close()
            raise
        atexit.register(self.close)

    def _open(self, create: bool = False, since_start: bool = True) -> Session:
        with self._lock:
            if self._closed:
                raise ChronographError(f"this connection to {self.name!r} is closed; connect again")
            if self._session is None:
                graph = StoredGraph(self._log, self.name, self._partitions if create else None)
                self._session = Session(graph, self._definition, self._run, since_start)
            return self._session

    def __repr__(self) -> str:
        return f"<{'closed ' * self._closed}connection to {self.name!r} at {self.url}>"

    def send(self, target: str, msg: Any, time: Time = None, id: str | None = None) -> None:
        """Buffer a command. It is durable once `flush`, `settle` or `close` returns.

        `time` is its event time, by default now. An `id` that the target has seen within a day drops the command.
        """
        self._send(target, msg, time, id, None)

    def _send(self, target: str, msg: Any, time: Time, id: str | None, token: str | None) -> None:
        key = check_address(target)
        body, op = commands.pack(msg)
        headers, timestamp_ms = [], 0
        if id is not None:
            check_text(id, "the id")
        if op or token or id is not None:
            headers = commands.option_headers(Options(op, token, id))
        if time is not None:
            timestamp_ms, time_headers = commands.stamp(to_micros(time))
            headers += time_headers
        graph = (self._session or self._open(create=True)).graph
        shard = partition_of(key, graph.partitions)
        graph.log.append(graph.topics.commands, shard, body, key, headers or None, timestamp_ms)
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

    def flush(self) -> None:
        """Return once all that was sent is durable, or raise."""
        self._log.flush()

    def ask(self, target: str, msg: Any, timeout: float | None = None, id: str | None = None, time: Time = None) -> Any:
        """Send a command and return its committed reply, as plain JSON values. A timeout cancels nothing."""
        with within(timeout), (session := self._open(create=True)).replies.expect() as (token, future):
            self._send(target, msg, time, id, token)
            self.flush()
            reply = session.waiter.wait(future, f"asking {target}", timeout)
        if reply.error is not None:
            raise StepFailed(f"the step of {target} failed: {reply.error}")
        return values.decode(bytes(reply.value))

    @overload
    def get(self, address: str, timeout: float | None = None) -> Any: ...
    @overload
    def get(self, address: Iterable[str], timeout: float | None = None) -> list[Any]: ...
    def get(self, address: str | Iterable[str], timeout: float | None = None) -> Any:
        """The latest committed state of a vertex, or of each in a list; None for one that is not alive.

        While the graph runs, the answer follows this connection's own commands to that vertex.
        """
        if isinstance(address, str):
            return self.get([address], timeout)[0]
        with within(timeout):
            return self._get(list(address), timeout)

    def _get(self, addresses: list[str], timeout: float | None) -> list[Any]:
        session = self._open()
        shards = {partition_of(check_address(each), session.graph.partitions) for each in addresses}
        behind = {shard: token for shard, token in self._unanswered.copy().items() if shard in shards}
        self.flush()
        states = {}
        if addresses and (session.waiter.served() or (behind and session.waiter.codeless())):
            with suppress(NeedsCode):
                live = read_live(session.graph, session.replies, session.waiter, addresses, set(behind), timeout)
                self._answered(behind)
                states = {each: found and present(self._definition, found) for each, found in live.items()}
        if missing := [each for each in addresses if each not in states]:
            states.update(zip(missing, self.snapshot().states(missing), strict=True))
        return [states[each] for each in addresses]

    def _answered(self, sent: dict[int, object]) -> None:
        for shard, token in sent.items():
            if self._unanswered.get(shard) is token:
                self._unanswered.pop(shard, None)

    def settle(self, timeout: float | None = None, strict: bool = True) -> None:
        """Return once every command already in the log, and all that it caused except timers, is committed.

        If `strict`, raises `StepsFailed` for the steps that failed since this connection opened or last settled.
        """
        session = self._open(create=True)
        self._unsettled = False
        sent = self._unanswered.copy()
        with within(timeout):
            self.flush()
            session.settle(timeout)
        self._answered(sent)
        if (failures := session.letters.new_failures()) and strict:
            raise failures

    def snapshot(self, name: str | None = None, *, at: Time = None) -> "Snapshot":
        """The graph now, at a past moment of recording, or as it was saved under a name."""
        session = self._open()
        if isinstance(name, datetime):
            name, at = None, name
        if name is not None:
            if at is not None:
                raise TypeError("pass a saved snapshot's name or at=, not both")
            return session.archive.saved(name)
        return session.archive.snapshot(session.replies.floor, None if at is None else to_micros(at))

    def history(self, address: str) -> "History":
        """Every step of one vertex."""
        check_address(address)
        session = self._open()
        return session.archive.history(address, session.replies.floor)

    def dead_letters(self, closed: bool = False) -> list[DeadLetter]:
        """The failed steps and unreadable records; with `closed`, also those that were resent or discarded."""
        return [letter for letter in self._open().letters.all() if closed or letter.status == "open"]

    def resend(self, letters: Sequence[DeadLetter | int], target: str | None = None, msg: Any = None) -> None:
        """Send dead letters again, each once: as they were, or to another target or with another message."""
        session = self._open()
        session.letters.resend(session.letters.open(map(_letter_id, letters)), target, msg)
        self._unanswered |= dict.fromkeys(range(session.graph.partitions), object())
        self._unsettled = True

    def discard(self, letters: Sequence[DeadLetter | int]) -> None:
        """Close dead letters without sending them again."""
        session = self._open()
        session.letters.close(session.letters.open(map(_letter_id, letters)), "discarded")

    def status(self, seconds: float = 0.0) -> list[ShardStatus]:
        """Each shard's owner, lag and steps. With `seconds`, also its rate over that time."""
        return status(self._open().graph, seconds)

    @property
    def runs_here(self) -> bool:
        """Whether this connection runs the behaviours itself."""
        return self._session is not None and self._session.runner is not None

    def is_running(self) -> bool:
        """Whether anything runs the behaviours. Raises what stopped them, if this connection ran them."""
        return self._open().waiter.served()

    def stored(self, create: bool = False) -> StoredGraph:
        """The graph's log and topics, for tools."""
        return self._open(create).graph

    def close(self) -> None:
        """Flush, and disconnect. A connection that runs an embedded graph first finishes what it sent."""
        self._close(finish=True)

    def _close(self, finish: bool) -> None:
        if self._closed:
            return
        atexit.unregister(self.close)
        session = self._session
        try:
            self.flush()
            if finish and session and self._unsettled and self._log.embedded:
                self._finish(session)
        finally:
            self._closed, self._session = True, None
            if session is not None:
                session.close()
            self._log.close()

    def _finish(self, session: Session) -> None:
        if session.runner is not None or (session.waiter.codeless() and not session.waiter.served()):
            try:
                session.settle(None)
            except (NeedsCode, RuntimeError):  # As the interpreter ends, it may refuse to start a thread.
                return
            except Timeout as error:
                _logger.warning("Closing with work left, which the next runner takes up: %s", error)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._close(finish=error is None)


def _letter_id(letter: DeadLetter | int) -> int:
    return letter.id if isinstance(letter, DeadLetter) else letter
