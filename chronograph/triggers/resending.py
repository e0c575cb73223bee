"""Keeps a dead letter that is sent again from undoing what its sender has said since.

A receiver notes, for each accumulator, the sender's version of the last contribution or retraction that failed. The
note is blanked when a later one arrives. Senders with no failure cost nothing.
"""

from collections.abc import Iterable

import msgspec

from chronograph.engine.vertex import LiveVertex
from chronograph.model import values
from chronograph.model.errors import InvalidValue
from chronograph.wire.steps import MemoEvent

FAILED = "failed"
_read = msgspec.json.Decoder(dict[str, int]).decode


def concerns(memos: dict[str, dict[str, str]], sender: str) -> bool:
    return memos[FAILED].get(sender, "{}") != "{}"


def failed(v: LiveVertex, sender: str, names: Iterable[str]) -> list[MemoEvent]:
    versions = _read(v._memos().get(FAILED, {}).get(sender, "{}")) | dict.fromkeys(names, v._row[4])
    return [MemoEvent(FAILED, sender, values.encode(versions).decode())]


def still_count(v: LiveVertex, sender: str, names: Iterable[str]) -> list[str]:
    """Those of some accumulators for which this step's message is the sender's last word."""
    noted, names = v._memos().get(FAILED, {}).get(sender), list(names)
    if v._row[5].sender is not None:
        if noted is None:
            raise InvalidValue(
                f"nothing from {sender} has failed at {v.id} since that was created; discard this dead letter"
            )
        return [name for name in names if _read(noted).get(name) == v._row[4]]
    if noted is not None:
        versions = {name: version for name, version in _read(noted).items() if name not in names}
        v._remember(FAILED, sender, values.encode(versions).decode())
    return names
