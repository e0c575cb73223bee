"""What `load` returns."""

import msgspec


class Loaded(msgspec.Struct, frozen=True):
    """The counts of one load."""

    rows: int
    """The rows of the input."""
    loaded: int
    """All of them, or 0 if an earlier load had finished with the same rows."""
    snapshots: list[str]
    """With `snapshot_every`, the names of the snapshots, in order."""
