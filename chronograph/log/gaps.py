"""The error for a reader whose position is no longer in the log."""

from chronograph.log.protocol import Bounds
from chronograph.model.errors import LogDamaged
from chronograph.wire.records import Place


def out_of_range(place: Place, position: int, bounds: Bounds) -> LogDamaged:
    where = f"{place[0]} partition {place[1]}"
    if position < bounds.start:
        return LogDamaged(
            f"offsets {position} to {bounds.start - 1} of {where} were deleted before they were read; "
            "restore the topic from a backup, and keep retention.ms and retention.bytes at -1"
        )
    return LogDamaged(
        f"{where} ends at offset {bounds.end}, but was read up to {position}; "
        "it was cut short or created again, so restore it from a backup"
    )
