"""Live graphs that remember everything: each vertex is an actor, Kafka is its memory, DuckDB answers about its past."""

from chronograph.graph import Graph, connect
from chronograph.model.errors import (
    AlreadyRunning,
    ChronographError,
    DefinitionError,
    InvalidValue,
    LogDamaged,
    LogError,
    NeedsCode,
    NotFound,
    StepFailed,
    StepsFailed,
    Timeout,
    Unreachable,
    UnsafeTopics,
)
from chronograph.model.types import Link, Message, Put, Remove, State, Unlink
from chronograph.model.vertex import Edge, Vertex

__all__ = [
    "AlreadyRunning",
    "ChronographError",
    "DefinitionError",
    "Edge",
    "Graph",
    "InvalidValue",
    "Link",
    "LogDamaged",
    "LogError",
    "Message",
    "NeedsCode",
    "NotFound",
    "Put",
    "Remove",
    "State",
    "StepFailed",
    "StepsFailed",
    "Timeout",
    "Unlink",
    "Unreachable",
    "UnsafeTopics",
    "Vertex",
    "connect",
]
