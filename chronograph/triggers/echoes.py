"""Stops a trigger that fires itself by way of messages to its own vertex.

A memo follows one chain of such steps. A vertex's messages to itself keep their order, so a step whose cause is later
than the chain's last step shows that the chain has ended.
"""

from chronograph.engine.vertex import LiveVertex
from chronograph.model.errors import InvalidValue

ECHOES_MAX = 10_000
_MEMO = "echoes"


def has_sent_itself(v: LiveVertex) -> bool:
    address, version = v.id, v.version
    for target, _, _, sender, cause, _ in reversed(v._boxes.get(v._store.shard, ())):
        if cause != version or sender != address:
            break
        if target == address:
            return True
    return False


def count(v: LiveVertex, fired: list[str]) -> None:
    """For a step that its own vertex caused, and in which triggers alone have caused another."""
    last, length = map(int, v._memos().get(_MEMO, {}).get("chain", "0 0").split())
    if (cause := v._row[4]) < last:
        return
    length = length + 1 if cause == last else 1
    if length >= ECHOES_MAX:
        raise kept_firing(fired, f"{ECHOES_MAX:,} steps in a row")
    v._remember(_MEMO, "chain", f"{v.version} {length}")


def kept_firing(fired: list[str], limit: str) -> InvalidValue:
    return InvalidValue(
        f"the trigger {' and '.join(dict.fromkeys(fired))} kept firing, and reached the limit of {limit}: "
        "it changes what it watches, so give it a when= that ends that"
    )
