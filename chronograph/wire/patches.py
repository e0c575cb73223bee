"""JSON Patch (RFC 6902): the minimal patch between two documents, and the fold of patches.

Documents are compared as bytes, one level at a time. That skips an unchanged field at the speed of memcmp, and tells
1 from 1.0 and true. A patch also keeps the order of keys, on which a behaviour may rely.
"""

from collections.abc import Iterable, Iterator
from itertools import compress
from operator import ne
from typing import Any

import jsonpatch
import msgspec
from msgspec import Raw

from chronograph.wire.steps import TableEvent

Operation = dict[str, Any]

_read_object = msgspec.json.Decoder(dict[str, Raw]).decode
_read_array = msgspec.json.Decoder(list[Raw]).decode
_OBJECT, _ARRAY = b"{["


def pointer(*keys: str) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def diff(old: bytes, new: bytes) -> bytes:
    """The patch, as JSON, that turns one compact JSON document into another."""
    return msgspec.json.encode(list(_diff(Raw(old), Raw(new), "")))


def _diff(old: Raw, new: Raw, path: str) -> Iterator[Operation]:
    if old == new:
        return
    shape = memoryview(old)[0], memoryview(new)[0]
    if shape == (_OBJECT, _OBJECT):
        yield from _diff_objects(_read_object(old), _read_object(new), path)
    elif shape == (_ARRAY, _ARRAY):
        operations = list(_diff_arrays(_read_array(old), _read_array(new), path))
        # A list that was sorted or shifted is cheaper to state than to mend.
        worthwhile = len(operations) < 3 or len(msgspec.json.encode(operations)) < len(new)
        yield from operations if worthwhile else [{"op": "replace", "path": path, "value": new}]
    else:
        yield {"op": "replace", "path": path, "value": new}


def _diff_objects(old: dict[str, Raw], new: dict[str, Raw], path: str) -> Iterator[Operation]:
    if list(old) == list(new):
        for key in compress(new, map(ne, old.values(), new.values())):
            yield from _diff(old[key], new[key], path + pointer(key))
        return
    # `add` appends. So the keys that stay are the longest start of `new` that `old` has in the same order.
    remaining = iter(old)
    staying = set()
    for key in new:
        if key not in old or key not in remaining:
            break
        staying.add(key)
    for key in old:
        if key not in staying:
            yield {"op": "remove", "path": path + pointer(key)}
    for key, value in new.items():
        if key not in staying:
            yield {"op": "add", "path": path + pointer(key), "value": value}
        elif old[key] != value:
            yield from _diff(old[key], value, path + pointer(key))


def _diff_arrays(old: list[Raw], new: list[Raw], path: str) -> Iterator[Operation]:
    if len(old) == len(new) > 2 and old[1:] == new[:-1] and old[:-1] != new[:-1]:  # A sliding window.
        yield {"op": "remove", "path": f"{path}/0"}
        yield {"op": "add", "path": f"{path}/{len(new) - 1}", "value": new[-1]}
        return
    shared = min(len(old), len(new))
    start = next((index for index in range(shared) if old[index] != new[index]), shared)
    kept = next((count for count in range(shared - start) if old[-1 - count] != new[-1 - count]), shared - start)
    old_end, new_end = len(old) - kept, len(new) - kept
    for index in range(start, min(old_end, new_end)):
        yield from _diff(old[index], new[index], f"{path}/{index}")
    for index in reversed(range(new_end, old_end)):
        yield {"op": "remove", "path": f"{path}/{index}"}
    for index in range(old_end, new_end):
        yield {"op": "add", "path": f"{path}/{index}", "value": new[index]}


def fold(document: bytes, patches: Iterable[bytes]) -> bytes:
    """Apply patches in order, decoding the document once."""
    value = msgspec.json.decode(document)
    for patch in patches:
        value = jsonpatch.apply_patch(value, msgspec.json.decode(patch), in_place=True)
    return msgspec.json.encode(value)


def table_operation(event: TableEvent) -> Operation:
    """A change to a table, as a patch to the state's field of that name. Its value is still JSON."""
    if event.key is None:
        return {"op": "add", "path": pointer(event.table), "value": Raw(b"{}")}
    operation: Operation = {"op": event.op, "path": pointer(event.table, event.key)}
    return operation if event.op == "remove" else operation | {"value": event.value}
