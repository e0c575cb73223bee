"""A graph as it stands in a log: its identity, its topics and the entries of its `meta` topic."""

import threading
import uuid
from collections.abc import Sequence
from typing import Any

import msgspec

from chronograph.log.precedence import HORIZON, SAVED, admit_horizon, admit_snapshot
from chronograph.log.protocol import Log
from chronograph.log.reading import read
from chronograph.model.definition import Definition
from chronograph.model.errors import LogDamaged, NotFound, UnsafeTopics
from chronograph.wire.avro import FORMAT, check_format
from chronograph.wire.records import Outgoing, Place
from chronograph.wire.topics import Topics

IDENTITY = "identity"
CLAIM = "claim"
"""The UUID of a branch, written before its records. No other graph can then get the name."""
KINDS = "kinds"
"""The entry that maps each kind to the JSON Schema of its state, or to None. A graph that never had code lacks it."""
MANUAL_EPOCHS = "manual-epochs"
"""The entry that is true if only clients close epochs."""
WANTED_WORKERS = "wanted-workers"
"""The entry in which a scaling controller says how many workers should run."""
_PARTITIONS, _GROWING, _SCATTERED = "partitions", "growing", "scattered"


class Identity(msgspec.Struct):
    format: int
    uuid: str
    partitions: int
    """As it was created."""


class StoredGraph:
    def __init__(self, log: Log, name: str, create_with: int | None = None) -> None:
        """Open a graph. If it does not exist, create it with that many partitions, or raise `NotFound`."""
        self.log = log
        self.name = name
        self.topics = Topics(name)
        self._entries: dict[str, Any] = {}
        self.partitions = self.growing = 0
        """How many partitions its topics have, and how many they are being given. `entries` brings both up to date."""
        self.scattered = False
        """Whether a vertex's steps may lie on other shards than its hash gives."""
        self._position = 0
        self._incarnation = ""
        self._lock = threading.Lock()
        if not (log.describe([self.topics.meta]) and IDENTITY in self.entries()):
            if create_with is None:
                raise self._not_found()
            self._create(create_with)
        check_format(self._entries[IDENTITY]["format"], f"the graph {name!r}")
        identity = msgspec.convert(self._entries[IDENTITY], Identity)
        self.uuid = identity.uuid
        self.first_partitions = identity.partitions

    def places(self, topic: str) -> list[Place]:
        """The partitions of one of the sharded topics."""
        return [(topic, shard) for shard in range(self.partitions)]

    def require_same(self) -> None:
        """Raise if the graph was deleted since this process first saw it."""
        incarnation = self.log.incarnation(self.topics.meta)
        if self._entries and incarnation != self._incarnation:
            raise LogDamaged(
                f"the graph {self.name!r} at {self.log.address} was deleted, or deleted and created again, "
                "since this process connected; connect again"
            )
        self._incarnation = incarnation

    def entries(self) -> dict[str, Any]:
        """The current entries of `meta`. The last write of a key counts, but see `precedence.py`."""
        place = self.topics.meta, 0
        with self._lock:
            self.require_same()
            end = self.log.bounds([place])[place].end
            for record in read(self.log, {place: (self._position, end)}):
                try:
                    key, value = (record.key() or b"").decode(), msgspec.json.decode(record.value() or b"null")
                except (UnicodeDecodeError, msgspec.DecodeError) as error:
                    raise LogDamaged(f"{place[0]} has an unreadable record at offset {record.offset()}") from error
                if key in (IDENTITY, CLAIM):  # Of two that create a graph at once, the first wins.
                    if CLAIM not in self._entries or (key == IDENTITY and value["uuid"] == self._entries[CLAIM]):
                        self._entries.setdefault(key, value)
                elif value is None:
                    self._entries.pop(key, None)
                elif key in (_PARTITIONS, _GROWING):
                    self._entries[key] = max(value, self._entries.get(key, 0))
                elif key.startswith(SAVED):
                    admit_snapshot(self._entries, key, value)
                elif key == HORIZON:
                    admit_horizon(self._entries, value)
                else:
                    self._entries[key] = value
            self._position = end
            self.partitions = self._entries.get(_PARTITIONS) or self._entries.get(IDENTITY, {}).get("partitions", 0)
            self.growing = max(self.partitions, self._entries.get(_GROWING, 0))
            self.scattered = _SCATTERED in self._entries or _GROWING in self._entries
            return dict(self._entries)

    def put(self, key: str, value: Any) -> None:
        """Set an entry of `meta` to a JSON value."""
        self.log.write([Outgoing(self.topics.meta, 0, msgspec.json.encode(value), key.encode())])

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            self.log.write([Outgoing(self.topics.meta, 0, b"null", key.encode()) for key in keys])

    def scatter(self) -> None:
        """Call it before a vertex's move is committed."""
        if not self.scattered:
            self.put(_SCATTERED, True)
            self.entries()

    def grow(self, partitions: int) -> None:
        """Give the sharded topics so many partitions. If this is cut short, the next worker to start ends it."""
        sharded = [spec.name for spec in self.topics.specs(partitions, change_feed=True) if spec.sharded]
        self.put(_GROWING, partitions)
        self.log.grow(set(sharded) - {self.topics.commands}, partitions)
        self.log.grow([self.topics.commands], partitions)  # Last, since it makes the workers take up the new shards.
        self.put(_PARTITIONS, partitions)
        self.entries()

    def publish(self, code: Definition) -> None:
        """Record what clients without the code need of it. Kinds that it no longer has keep their last schema."""
        entries = self.entries()
        known = entries.get(KINDS, {})
        merged = known | msgspec.json.decode(msgspec.json.encode(code.schemas()))
        if merged != known:
            self.put(KINDS, merged)
        if entries.get(MANUAL_EPOCHS, False) != (code.epoch_every is None):
            self.put(MANUAL_EPOCHS, code.epoch_every is None)

    def _not_found(self) -> NotFound:
        others = sorted(name.removesuffix(".epochs") for name in self.log.topic_names() if name.endswith(".epochs"))
        hint = f"it has {', '.join(others)}" if others else "check the URL, or start a worker or send a command first"
        return NotFound(f"there is no graph named {self.name!r} at {self.log.address}; {hint}")

    def _create(self, partitions: int) -> None:
        log, topics = self.log, self.topics
        # Whoever makes `commands` first fixes the count: an operator, or another process that is creating the graph.
        log.create([spec for spec in topics.specs(partitions) if spec.name == topics.commands])
        partitions = log.describe([topics.commands])[topics.commands].partitions
        log.create(topics.specs(partitions))
        used = any(bounds.end for bounds in log.bounds([(topics.events, 0), (topics.epochs, 0)]).values())
        if IDENTITY in self.entries():
            return
        if used and CLAIM not in self._entries:
            raise UnsafeTopics(
                f"{topics.meta} is empty, but other topics of {self.name!r} hold records; "
                f"restore it, or delete all of the topics {self.name}.* to start afresh"
            )
        self.put(IDENTITY, Identity(FORMAT, uuid.uuid4().hex, partitions))
        if IDENTITY not in self.entries():
            raise UnsafeTopics(
                f"{self.name!r} at {log.address} is a branch or replay that was cut short or is being written now; "
                f"choose another name{'' if log.embedded else f', or delete the topics {self.name}.*'}"
            )
