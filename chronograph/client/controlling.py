"""The part of a connection that changes the running graph."""

import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec

from chronograph.client.control_log import ControlEntry, read_control_log
from chronograph.client.live import Live
from chronograph.client.session import Session
from chronograph.log.epochs import write_markers
from chronograph.log.patience import within
from chronograph.model import operations, values
from chronograph.model.addresses import check_address, check_text
from chronograph.model.control import Operation
from chronograph.model.errors import ChronographError, InvalidValue, NeedsCode, NotFound, OperationFailed, Timeout
from chronograph.model.limits import PARTITIONS_MAX
from chronograph.wire.commands import MARK
from chronograph.wire.control import TIMED_OUT, Cancel, Entry, Order, Ticket
from chronograph.wire.records import Outgoing
from chronograph.wire.replies import Reply

_VERDICT_SECONDS = 2.0


class Controlling(Live):
    def control(self, operation: Operation | type[Operation], timeout: float | None = None, reason: str = "") -> Any:
        """Run an operation on every shard, and return what its `complete` does, as plain JSON values.

        It finishes once, even if this process ends first. `reason` is kept in `control_log`.
        """
        operation = _instance(operation)
        order = Order(self._name_of(operation), _arguments(operation), operation.blocking, operation.urgent)
        check_text(reason, "the reason")
        if type(needed := operation.partitions_needed()) is not int or not 0 <= needed <= PARTITIONS_MAX:
            raise InvalidValue(f"partitions_needed must be a whole number from 0 to {PARTITIONS_MAX}, not {needed!r}")
        with within(timeout), (session := self._open(create=True)).replies.expect() as (token, future):
            patience, marks = self._log.timeout, session.graph.partitions
            self.flush()
            ticket = Ticket(order, patience, self._deadline(patience), needed, token, reason, marks)
            number = self._enter(ticket) + 1
            try:
                if not order.urgent:
                    write_markers(session.graph, number, header=MARK)
                reply = session.waiter.wait(future, f"the operation {order.name}", timeout)
            except BaseException as error:
                reply = self._give_up(session, number, future, error)
        session.notice(reply)
        if reply.error is None:
            return values.decode(bytes(reply.value))
        if reply.error.startswith(TIMED_OUT):
            raise Timeout(f"the operation {order.name} changed nothing, and {reply.error}")
        raise OperationFailed(f"the operation {order.name} failed: {reply.error}")

    def _name_of(self, operation: Operation) -> str:
        kind = type(operation)
        if operations.BUILT_IN.get(name := f"cg.{kind.__name__}") is kind:
            return name
        if self._definition is not None and kind.__name__ not in self._definition.operations:
            raise NotFound(f"{kind.__name__} is not registered on {self.name!r}; put @graph.operation above it")
        return kind.__name__

    def _deadline(self, seconds: float) -> int | None:
        return int((time.time() + min(seconds, 1e9)) * 1e6)

    def _enter(self, entry: Entry) -> int:
        (offset,) = self._log.write([Outgoing(self._open().graph.topics.control, 0, msgspec.json.encode(entry))])
        return offset

    def _give_up(self, session: Session, number: int, future: Future[Reply], error: BaseException) -> Reply:
        """Call the operation off. If it is too late for that, its outcome may still come in a moment."""
        with suppress(ChronographError, TimeoutError), within(_VERDICT_SECONDS):
            self._enter(Cancel(number))
            if isinstance(error, Timeout) and session.waiter.served():
                return future.result(_VERDICT_SECONDS)
        if isinstance(error, Timeout | NeedsCode):
            words = str(error).replace(", which cancels nothing", "")
            raise type(error)(
                f"{words}. The operation is called off unless it has begun to act; g.control_log() will tell, "
                f"under the number {number}"
            ) from None
        raise error

    def control_log(self) -> list[ControlEntry]:
        """Every operation with its outcome, and every decision of a controller, in their order."""
        return read_control_log(self._open().graph)

    def pause(self, timeout: float | None = None) -> None:
        """After the commands so far and all that they cause, run nothing until `resume`. New commands are kept."""
        self.control(operations.Pause(), timeout)

    def resume(self, timeout: float | None = None) -> None:
        """End a pause."""
        self.control(operations.Resume(), timeout)

    def set(self, name: str, value: Any, timeout: float | None = None) -> None:
        """Set `v.params[name]`, with no pause. Earlier commands see the old value, and later ones the new."""
        self.control(operations.Set(name, value), timeout)

    def checkpoint(self, timeout: float | None = None) -> None:
        """Return once every shard has written a checkpoint. Steps go on meanwhile."""
        self.control(operations.Checkpoint(), timeout)

    def switch(self, kind: str, version: int, timeout: float | None = None) -> None:
        """Run another version of a behaviour, everywhere from one cut on. The workers' code must have it."""
        self.control(operations.Switch(kind, version), timeout)

    def move(self, address: str, shard: int, timeout: float | None = None) -> None:
        """Place a vertex on that shard."""
        check_address(address)
        self.control(operations.Move({address: shard}), timeout)

    def rescale(self, partitions: int, timeout: float | None = None) -> None:
        """Grow the graph to so many partitions, and spread its vertices over them."""
        if type(partitions) is not int or not 1 <= partitions <= PARTITIONS_MAX:
            raise InvalidValue(f"partitions must be a whole number from 1 to {PARTITIONS_MAX}, not {partitions!r}")
        self.control(operations.Rescale(partitions), timeout)
        self._open().graph.entries()
        self._answered({})


def _instance(operation: Operation | type[Operation]) -> Operation:
    kind = operation if isinstance(operation, type) else type(operation)
    if not issubclass(kind, Operation):
        raise InvalidValue(f"control takes a cg.Operation, not {kind.__name__}")
    try:
        return operation() if isinstance(operation, type) else operation
    except TypeError as error:
        raise InvalidValue(f"pass {kind.__name__}(...) with its arguments: {error}") from None


def _arguments(operation: Operation) -> str:
    return values.dump_exact(operation, values.decoder(type(operation)), "the operation").decode()
