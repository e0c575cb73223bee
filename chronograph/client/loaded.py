"""What `load` returns."""

import msgspec


class Loaded(msgspec.Struct, frozen=True):
    """The counts of one load."""

    rows: int
    """The rows of the input."""
    loaded: int
    """Those that no earlier load had finished with."""
    snapshots: list[str]
    """With `snapshot_every`, the names of the snapshots, in order."""
