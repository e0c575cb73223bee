"""Logical time: an epoch and a round in one number, which orders them lexicographically."""

from typing import Final

from chronograph.model.errors import InvalidValue
from chronograph.model.limits import LOOP_ROUNDS_MAX, QUIET_WAITS_MAX

_ROUND_BITS: Final = 30
NEVER: Final = 2**63 - 1


def start_of(epoch: int) -> int:
    return epoch << _ROUND_BITS


def epoch_of(stamp: int) -> int:
    return stamp >> _ROUND_BITS


def round_of(stamp: int) -> int:
    return stamp & (1 << _ROUND_BITS) - 1


def next_round(stamp: int) -> int:
    if (round_of(stamp) + 1) % LOOP_ROUNDS_MAX == 0:
        raise InvalidValue(f"this epoch's loop has reached the limit of {LOOP_ROUNDS_MAX:,} rounds; give it an end")
    return stamp + 1


def after_loop(stamp: int) -> int:
    """The first round that no loop which is under way can reach. So it comes once they have all gone quiet."""
    waits = round_of(stamp) // LOOP_ROUNDS_MAX + 1
    if waits > QUIET_WAITS_MAX:
        raise InvalidValue(f"this epoch has gone quiet {QUIET_WAITS_MAX:,} times, which is the limit")
    return start_of(epoch_of(stamp)) + waits * LOOP_ROUNDS_MAX
