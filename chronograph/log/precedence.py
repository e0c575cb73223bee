"""Which saved snapshots and which horizon count, when savers and pruners race: whichever came first in `meta`.

Every reader folds the same records by these rules, so all agree, and no writer needs a lock.
"""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

SAVED = "snapshot/"
"""Starts the key of a saved snapshot."""
HORIZON = "horizon"


def lacks(steps: Sequence[int], others: Sequence[int]) -> bool:
    """Whether one cut is behind another on any shard."""
    return any(own < other for own, other in zip_longest(steps, others, fillvalue=0))


def admit_snapshot(entries: dict[str, Any], key: str, snapshot: Any) -> None:
    """It is void if it is pruned, or if its name is taken. So a name never changes its meaning under a reader."""
    if HORIZON not in entries or not _hides(entries[HORIZON], snapshot):
        entries.setdefault(key, snapshot)


def admit_horizon(entries: dict[str, Any], horizon: Any) -> None:
    """It is void if another has its number, or if it would hide a saved snapshot that it may not take with it."""
    if HORIZON in entries and horizon["number"] <= entries[HORIZON]["number"]:
        return
    hidden = [key for key, entry in entries.items() if key.startswith(SAVED) and _hides(horizon, entry)]
    if all(horizon["takes_periodic"] and entries[key].get("periodic") for key in hidden):
        for key in hidden:
            del entries[key]
        entries[HORIZON] = horizon


def _hides(horizon: Any, snapshot: Any) -> bool:
    return lacks(snapshot["steps"], [base["steps"] for base in horizon["bases"]])
