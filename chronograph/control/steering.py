"""The connection that a controller is given."""

import logging
from typing import Any

from chronograph.client.connection import Connection
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.addresses import check_text
from chronograph.model.control import Operation
from chronograph.model.definition import Definition
from chronograph.wire.control import Decision

_logger = logging.getLogger("chronograph")


class Steering(Connection):
    """A controller's `g`: a connection on the log of the worker that runs it, which can also record decisions."""

    def __init__(self, controller: str, stored: StoredGraph, definition: Definition) -> None:
        self._controller = controller
        self._memory = f"controller/{controller}"
        super().__init__(stored.name, stored.log.address, definition, run=False, log=stored.log)

    def decide(self, action: str, reason: str, operation: Operation | None = None, timeout: float | None = None) -> Any:
        """Log a decision with its reason, durably too. Then run the operation, if any, and return its result."""
        check_text(action, "the action")
        check_text(reason, "the reason")
        self._enter(Decision(self._controller, action, reason))
        _logger.info("The controller %r of %r decides to %s: %s", self._controller, self.name, action, reason)
        return None if operation is None else self.control(operation, timeout, reason)

    def remember(self, value: Any) -> None:
        """Keep a small JSON value for this controller, whichever worker runs it next."""
        data = values.dump(value, "the value to remember")
        if values.decode(data) != self.recall():
            self.stored().put(self._memory, values.decode(data))

    def recall(self) -> Any:
        """What this controller last remembered, or None."""
        return values.decode(values.encode(self.stored().entries().get(self._memory)))

    def _close(self, finish: bool) -> None:
        """The next call needs the connection again."""
        self.flush()

    def release(self) -> None:
        super()._close(finish=False)
