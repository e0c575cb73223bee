"""What a runner lets others know about itself. None of it costs anything for each step."""

from typing import Literal, NamedTuple

from chronograph.engine.batch import Batch
from chronograph.wire.records import Place

Phase = Literal["connecting", "joining", "restoring", "running", "standby", "stopping"]


class Observer:
    """Is told on the runner's threads, so it must be quick. This one ignores it all."""

    def committed(self, batch: Batch, seconds: float) -> None: ...

    def restored(self, seconds: float) -> None: ...

    def rejoining(self) -> None: ...


class Glance(NamedTuple):
    """Any thread may take one, even while the runner waits for the log. It can be one batch ahead of the commits."""

    commands: dict[int, int]
    """The position in `commands` of each shard that runs here."""
    ingress: dict[Place, int]
    pending_calls: int
