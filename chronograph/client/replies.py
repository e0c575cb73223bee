"""Listens to the `replies` topic for the answers that one connection waits for."""

import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from itertools import count, zip_longest
from typing import Any

import msgspec

from chronograph.log.stored import StoredGraph
from chronograph.model.errors import ChronographError
from chronograph.wire.records import Record
from chronograph.wire.replies import COMPLETION, Completion, Reply
from chronograph.wire.steps import widened

_WAIT_SECONDS = 0.05
_read_reply = msgspec.json.Decoder(Reply).decode
_read_completion = msgspec.json.Decoder(Completion).decode


class Replies:
    def __init__(self, graph: StoredGraph) -> None:
        self.floor = [0] * graph.partitions
        """Each shard's steps that this connection has seen settled or answered."""
        self.epoch = -1
        """The latest that it has seen complete."""
        self._graph = graph
        self._prefix = uuid.uuid4().hex
        self._numbers = count()
        self._lock = threading.Lock()
        self._asked: dict[bytes, Future[Reply]] = {}
        self._settling: dict[Future[None], int] = {}
        self._thread: threading.Thread | None = None
        self._closed = False

    def listen(self) -> None:
        """Call this before writing what will be answered."""
        with self._lock:
            if self._thread is None:
                place = self._graph.topics.replies, 0
                start = self._graph.log.bounds([place])[place].end
                self._thread = threading.Thread(target=self._run, args=[start], name="chronograph-replies", daemon=True)
                self._thread.start()

    @contextmanager
    def expect(self, listen: bool = True) -> Iterator[tuple[str, Future[Reply]]]:
        """A token to send along, and its answer. It blocks only to `listen`, which a caller may do by itself."""
        if listen:
            self.listen()
        token, future = f"{self._prefix}-{next(self._numbers)}", Future[Reply]()
        self._asked[token.encode()] = future
        try:
            yield token, future
        finally:
            self._asked.pop(token.encode(), None)

    @contextmanager
    def expect_epoch(self, epoch: int) -> Iterator[Future[None]]:
        """Done once the epoch is complete. A later one may be by now, so each marker brings the news again."""
        future = Future[None]()
        self._settling[future] = epoch
        try:
            yield future
        finally:
            self._settling.pop(future, None)

    def _run(self, start: int) -> None:
        try:
            with closing(self._graph.log.reader({(self._graph.topics.replies, 0): start})) as reader:
                while not self._closed:
                    for record in reader.take(1000, _WAIT_SECONDS):
                        self._dispatch(record)
        except (ChronographError, msgspec.DecodeError, InvalidStateError) as error:
            if not self._closed:
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._thread = None
            waiting: list[Future[Any]] = [*self._asked.copy().values(), *self._settling.copy()]
            for future in waiting:
                with suppress(InvalidStateError):
                    future.set_exception(error)

    def _dispatch(self, record: Record) -> None:
        key = record.key()
        if key == COMPLETION and self._settling:
            completion = _read_completion(record.value() or b"")
            for future, epoch in self._settling.copy().items():
                if epoch <= completion.epoch and not future.done():
                    self.floor = list(map(max, zip_longest(self.floor, completion.steps, fillvalue=0)))
                    self.epoch = max(self.epoch, completion.epoch)
                    future.set_result(None)
        elif key and (asked := self._asked.pop(key, None)):
            reply = _read_reply(record.value() or b"")
            self.floor = widened(self.floor, reply.shard + 1)
            self.floor[reply.shard] = max(self.floor[reply.shard], reply.steps)
            asked.set_result(reply)

    def close(self) -> None:
        self._closed = True
        # An embedded reader holds nothing that needs closing, and ends by itself within a moment.
        if (thread := self._thread) is not None and not self._graph.log.embedded:
            thread.join()
        self._fail(ChronographError("the connection was closed before the answer came, which cancels nothing"))
