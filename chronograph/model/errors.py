"""Every error that Chronograph raises.

ChronographError
├── DefinitionError     the graph's code is wrong
├── InvalidValue        an address, message, state or time cannot be stored
├── NotFound            no such graph, snapshot, step or dead letter
│   └── BeforeHorizon   the history that it needs was pruned
├── StepFailed          the step that `ask` waited for
├── StepsFailed         the steps that `settle` waited for
├── OperationFailed     a control operation raised
├── NoRetry             for an I/O function to raise
├── RetryAfter          likewise
├── HttpError           a service answered with a status that is no success
├── NotConverged        an algorithm reached its limit of iterations
├── NeedsCode           there is work, and nothing runs the behaviours
├── AlreadyRunning      another connection runs this embedded graph
├── Timeout             no answer in time; nothing was cancelled
└── LogError            the log refused, or failed
    ├── Unreachable     no answer from the brokers
    ├── Denied          this user lacks a right
    ├── Fenced          a transaction failed, or its outcome is unknown
    ├── UnsafeTopics    the topics would lose or misplace history
    └── LogDamaged      records are missing or unreadable
"""

from collections.abc import Sequence
from typing import Any


class ChronographError(Exception):
    """The base of every error that Chronograph raises."""


class DefinitionError(ChronographError):
    """The graph's code cannot be used as written."""


class InvalidValue(ChronographError, ValueError):
    """An address, message, state or time cannot be stored, or would not read back the same."""


class NotFound(ChronographError, LookupError):
    """The graph, snapshot, step or dead letter does not exist."""


class StepFailed(ChronographError):
    """The step that `ask` waited for failed. It had no effect and is kept as a dead letter."""


class StepsFailed(ChronographError):
    """Steps failed before `settle` returned. `count` says how many; `letters` holds the first dead letters."""

    def __init__(self, message: str, letters: Sequence[Any] = (), count: int = 0) -> None:
        super().__init__(message)
        self.letters = list(letters)
        self.count = count


class NoRetry(ChronographError):
    """Raise it in an I/O function to fail the call at once, where trying again would not help."""


class NeedsCode(ChronographError):
    """Commands wait for behaviours, and nothing runs them."""


class AlreadyRunning(ChronographError):
    """An embedded graph has one runner at a time, and it has one."""


class Timeout(ChronographError, TimeoutError):
    """No answer came in time. The work itself goes on."""


class LogError(ChronographError):
    """The log refused a request, or failed."""


class Unreachable(LogError, Timeout):
    """The log did not answer."""


class Denied(LogError):
    """The log does not let this user do that, so waiting will not help."""


class Fenced(LogError):
    """A transaction failed, or its outcome is unknown. The one cure is to rejoin, fence and restore."""


class UnsafeTopics(LogError):
    """The graph's topics are set up so that history would be lost or misplaced."""


class LogDamaged(LogError):
    """Records that the graph needs are missing or unreadable."""


class OperationFailed(ChronographError):
    """A control operation raised, on a shard or as it completed."""


class BeforeHorizon(NotFound):
    """The answer needs history that was pruned, or that a branch left with its original."""
