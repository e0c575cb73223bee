"""Live graphs that remember everything: each vertex is an actor, Kafka is its memory, DuckDB answers about its past."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from chronograph.graph import Graph, connect, connect_async
from chronograph.model import operations
from chronograph.model.command import Command
from chronograph.model.control import Operation, Shard
from chronograph.model.errors import (
    AlreadyRunning,
    BeforeHorizon,
    ChronographError,
    DefinitionError,
    InvalidValue,
    LogDamaged,
    LogError,
    NeedsCode,
    NoRetry,
    NotFound,
    OperationFailed,
    StepFailed,
    StepsFailed,
    Timeout,
    Unreachable,
    UnsafeTopics,
)
from chronograph.model.outside import Call, CallFailed, Record, RetryAfter, Source
from chronograph.model.types import Link, Message, Put, Remove, State, Unlink
from chronograph.model.vertex import Edge, Vertex
from chronograph.programs.fields import Partial, Partitioned, everywhere

if TYPE_CHECKING:
    from chronograph import algorithms, controllers
    from chronograph import io as io
    from chronograph.client.asynchronous import AsyncConnection
    from chronograph.client.connection import Connection
    from chronograph.client.snapshot import Snapshot
else:
    _CLASSES = {"AsyncConnection": "asynchronous", "Connection": "connection", "Snapshot": "snapshot"}

    def __getattr__(name: str) -> object:
        """These need numpy, Arrow, httpx or the engine, which are slow to import. So each waits for its use."""
        if name in _CLASSES:
            return getattr(_import_module(f"chronograph.client.{_CLASSES[name]}"), name)
        if name in ("algorithms", "controllers", "io"):
            return _import_module(f"chronograph.{name}")
        raise AttributeError(f"module 'chronograph' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "io"})


__all__ = [
    "AlreadyRunning",
    "AsyncConnection",
    "BeforeHorizon",
    "Call",
    "CallFailed",
    "ChronographError",
    "Command",
    "Connection",
    "DefinitionError",
    "Edge",
    "Graph",
    "InvalidValue",
    "Link",
    "LogDamaged",
    "LogError",
    "Message",
    "NeedsCode",
    "NoRetry",
    "NotFound",
    "Operation",
    "OperationFailed",
    "Partial",
    "Partitioned",
    "Put",
    "Record",
    "Remove",
    "RetryAfter",
    "Shard",
    "Snapshot",
    "Source",
    "State",
    "StepFailed",
    "StepsFailed",
    "Timeout",
    "Unlink",
    "Unreachable",
    "UnsafeTopics",
    "Vertex",
    "algorithms",
    "connect",
    "connect_async",
    "controllers",
    "everywhere",
    "operations",
]
