"""Dead letters, in the `dead-letters` topic."""

from datetime import datetime
from typing import Final

import msgspec

from chronograph.wire.avro import Schema

_SCHEMA = Schema("dead-letter")

CLOSES: Final = "chronograph-closes"
"""A record with this header is no letter. It says that the letter at that offset was `resent` or `discarded`."""


class DeadLetter(msgspec.Struct):
    """A failed step, or a record that could not be read. `key`, `value` and `headers` would try it again."""

    recorded_at: datetime
    cause: str
    error: str
    traceback: str
    vertex: str | None
    version: int | None
    sender: str | None
    partition: int | None
    offset: int | None
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes]
    id: int = -1
    """Its offset among the dead letters."""
    status: str = "open"

    def encode(self) -> bytes:
        fields = msgspec.structs.asdict(self)
        del fields["id"], fields["status"]
        return _SCHEMA.encode(fields)

    @classmethod
    def decode(cls, data: bytes | None, offset: int) -> "DeadLetter":
        return cls(**_SCHEMA.decode(data), id=offset)
