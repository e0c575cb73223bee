"""What workers tell clients, in the `replies` topic."""

from typing import Final

import msgspec
from msgspec import Raw

COMPLETION: Final = b"epoch"
"""The key of a `Completion`. A `Reply`'s key is the token that its request brought."""
ELSEWHERE: Final = "elsewhere"
"""The error of a `get` for a vertex of another shard. The reply's value is the placement."""
IF_PAUSED: Final = "get-if-paused"
"""The op of a `get` that also waits in `commands`, and may pass them only while those are not read."""
NOT_ORDERED: Final = "consistency= needs epochs that do not overlap; define the graph with ordered=True"


class Reply(msgspec.Struct, omit_defaults=True):
    shard: int
    steps: int
    """A snapshot that shows what this reply saw holds at least so many of the shard's steps."""
    value: Raw = Raw(b"null")
    error: str | None = None
    paused: bool = False
    partitions: int = 0
    """How many the graph has, if it has grown or moved a vertex."""


class Completion(msgspec.Struct):
    """Every epoch up to this one is complete, within so many steps of each shard."""

    epoch: int
    steps: list[int]


class Live(msgspec.Struct, array_like=True):
    """One vertex in the answer to a `get`. The answer is a list of these, or null if it would be too large."""

    behavior: str
    state: Raw
    tables: dict[str, dict[str, Raw]] = {}


class EpochQuestion(msgspec.Struct):
    """A `get` as of the last epoch that the shard knows to be complete, or the client does."""

    addresses: list[str]
    least: int


class EpochAnswer(msgspec.Struct):
    epoch: int
    vertices: list[Live | None] | None
