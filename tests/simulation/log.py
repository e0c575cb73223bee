"""The log protocol on the simulated cluster. `pause` is called wherever a real process could stall or die."""

from collections import Counter

from chronograph.log.gaps import out_of_range
from chronograph.log.protocol import TopicInfo
from chronograph.model.errors import Denied, Fenced, Unreachable
from chronograph.wire.topics import Topics
from tests.simulation.cluster import Partition

GROWTH_DENIED = "adding partitions is not allowed"
_POLLS_BEFORE_TIME_OUT = 30


class SimulatedLog:
    address = ":memory:"
    timeout = 30.0
    embedded = True

    def __init__(self, cluster, name, pause=lambda: None, unlucky=lambda: False):
        self.cluster = cluster
        self.topics = Topics(name)
        self.pause = pause
        self.unlucky = unlucky
        self.member = None
        self._stalled = 0

    def topic_names(self):
        return {topic for topic, _ in self.cluster.partitions}

    def describe(self, topics):
        counts = Counter(topic for topic, _ in self.cluster.partitions)
        return {topic: TopicInfo(counts[topic], 1, {}) for topic in topics if topic in counts}

    def partition_counts(self, topics):
        return {topic: info.partitions for topic, info in self.describe(topics).items()}

    def wake(self):
        pass

    def incarnation(self, topic):
        return ""

    def create(self, specs):
        for spec in specs:
            if spec.name not in self.topic_names():
                self.cluster.partitions |= {(spec.name, index): Partition() for index in range(spec.partitions)}
        self.cluster.shards = self.describe([self.topics.commands])[self.topics.commands].partitions

    def grow(self, topics, partitions):
        for topic in sorted(self.topic_names().intersection(topics)):
            self.pause()
            if self.unlucky():
                raise Unreachable("a request timed out")
            if self.cluster.denies_growth():
                raise Denied(GROWTH_DENIED)
            for index in range(partitions):
                self.cluster.partitions.setdefault((topic, index), Partition())
            self.cluster.shards = self.partition_counts([self.topics.commands])[self.topics.commands]

    def refusal(self, topic, size, keyed):
        return None

    def append(self, topic, partition, value, key=None, headers=None, timestamp_ms=0):
        self.cluster.append((topic, partition), key, value, headers, timestamp_ms)

    def flush(self):
        pass

    def post(self, records):
        for record in records:
            self.append(record.topic, record.partition, record.value, record.key, record.headers)

    def write(self, records):
        offsets = []
        for record in records:
            self.pause()
            offsets.append(
                self.cluster.append((record.topic, record.partition), record.key, record.value, record.headers)
            )
        return offsets

    def bounds(self, places, *, committed=False):
        self.pause()
        found = {}
        for place in places:  # Each partition answers at a moment of its own.
            self.cluster.write_markers(self.cluster.rng.randrange(2))
            found[place] = self.cluster.partitions[place].bounds(committed)
        if committed and any(self.cluster.partitions[place].undecided for place in found):
            self.stall(markers=0)
        return found

    def reader(self, positions, *, bounded=False):
        return SimulatedReader(self, positions)

    def stall(self, markers=3):
        """Time passes for a reader that waits behind a transaction."""
        self.cluster.write_markers(markers)
        self._stalled += 1
        if self._stalled % _POLLS_BEFORE_TIME_OUT == 0:
            self.cluster.time_out_transactions()

    def wait(self, readers, timeout):
        pass

    def trim(self, place, offset):
        self.pause()
        partition = self.cluster.partitions[place]
        partition.start = max(partition.start, offset)

    def join(self, uuid, before_revoke):
        self.member = SimulatedMember(self, before_revoke)
        return self.member

    def owners(self):
        if not self.cluster.members:
            return None
        return {shard: str(id(member)) for member, shards in self.cluster.assignment.items() for shard in shards}

    def close(self):
        pass


class SimulatedReader:
    def __init__(self, log, positions):
        self._log = log
        self._positions = dict(positions)
        self._held = ()

    def hold(self, places):
        self._held = places

    def take(self, limit, timeout=0.0):
        cluster, records = self._log.cluster, []
        before = dict(self._positions)
        for place, position in before.items():
            partition = cluster.partitions[place]
            if not partition.start <= position <= len(partition.entries):
                raise out_of_range(place, position, partition.bounds(False))
            if position == len(partition.entries) or place in self._held:
                continue
            # A fetch brings any share of what there is, or nothing.
            end = min(partition.bounds(True).end, position + min(limit, cluster.rng.choice((0, 1, 3, 20, 1000))))
            for record, transaction in partition.entries[position:end]:
                if record is not None and (transaction is None or transaction.state == "committed"):
                    records.append(record)
            self._positions[place] = max(position, end)
        if timeout and before == self._positions:
            self._log.stall()
        return records

    def position(self, place):
        return self._positions[place]

    def close(self):
        pass


class SimulatedMember:
    def __init__(self, log, before_revoke):
        self._log = log
        self._cluster = log.cluster
        self._before_revoke = before_revoke
        self._generation = None
        self._shards = frozenset()
        self._producer = None
        self._join()

    def _join(self):
        if self not in self._cluster.members:
            self._cluster.members.append(self)
        self._cluster.joined = [*(self._cluster.joined or []), self]
        self._cluster.rebalance()

    def poll(self):
        cluster = self._cluster
        current = cluster.joined is None and cluster.admits(self, self._generation)
        if current or (
            self._generation is not None and cluster.rng.random() < 0.7
        ):  # The news takes a heartbeat to arrive.
            return None
        if self._generation is not None:
            self._before_revoke()
            self._generation, self._shards, self._producer = None, frozenset(), None
            self._join()
            return self._shards
        if self not in cluster.members or (cluster.joined is not None and self not in cluster.joined):
            self._join()
        if cluster.joined is not None:
            return None
        self._generation, self._shards = cluster.generation, frozenset(cluster.assignment[self])
        return self._shards

    def refresh(self):
        if self._cluster.rng.random() < 0.5:
            self._cluster.notice_growth()

    def fence(self):
        cluster = self._cluster
        if self._producer is None:
            for shard in sorted(self._shards, reverse=True):
                self._log.pause()
                cluster.finish(cluster.producers.get(shard))
                self._producer = cluster.producers[shard] = [shard]
        if any(transaction.pending_offsets & self._shards for transaction in cluster.transactions):
            self._log.stall()
            return False
        return True

    def commit(self, records, offsets):
        cluster, producer, ends = self._cluster, self._producer, {}
        if producer is None:
            raise Fenced("the shards were taken away")
        if cluster.producers[producer[0]] is producer:
            cluster.finish(producer)
        transaction = cluster.begin(producer)

        def request():
            self._log.pause()
            if cluster.producers[producer[0]] is not producer or transaction.state != "open":
                cluster.decide(transaction, "aborted")
                raise Fenced("the producer was fenced, or its transaction timed out")
            if self._log.unlucky():
                raise Fenced("a request timed out")

        for index, record in enumerate(records):
            if index % 4 == 0:
                request()
            place = record.topic, max(0, record.partition)
            offset = cluster.append(place, record.key, record.value, record.headers, 0, transaction)
            if record.topic == self._log.topics.events:
                ends[place] = offset + 1
        request()
        if not cluster.admits(self, self._generation):
            raise Fenced("the generation is over")
        transaction.pending_offsets = set(offsets)
        request()
        cluster.decide(transaction, "committed")
        self._log.pause()
        if self._log.unlucky():
            raise Fenced("the commit went through, but its answer was lost")
        return ends

    def close(self):
        self._cluster.evict(self)
