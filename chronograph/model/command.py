"""A command from a graph's history, as the `edit` of a replay gets it."""

from datetime import datetime
from typing import Any, Self

import msgspec

from chronograph.model.times import Time


class Command(msgspec.Struct):
    """What `g.replay` hands to `edit`. A new one with no time takes that of the one it stands in for."""

    target: str
    message: Any
    """Plain JSON values, or a built-in command such as `cg.Put`. A typed message may be assigned."""
    time: Time = None
    """Event time."""
    id: str | None = None
    version: int | None = None
    """That of its step in the original."""
    recorded_at: datetime | None = None

    def replace(self, **changes: Any) -> Self:
        """A copy with other values, as in `command.replace(message=Deposit(5))`."""
        return msgspec.structs.replace(self, **changes)
