"""A shard's store, and where in the log it stands."""

import msgspec

from chronograph.engine.store import Store


class Replica(msgspec.Struct):
    store: Store
    offset: int = 0
    """The offset in `events` after the last committed block that the store holds."""
    logged: int = 0
    """Bytes of `events` since the last checkpoint."""
    checkpoint_bytes: int = 0
