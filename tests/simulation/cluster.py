"""Kafka's storage, transactions and group, in memory. Whatever Kafka leaves open, a seed decides."""

from dataclasses import dataclass, field

from chronograph.log.embedded.reader import StoredRecord
from chronograph.log.protocol import Bounds


@dataclass(eq=False)
class Transaction:
    owner: object
    state: str = "open"
    order: int = 0
    """Its place among the commits."""
    unmarked: list = field(default_factory=list)
    """Partitions that have its records and not yet its outcome."""
    pending_offsets: set = field(default_factory=set)


@dataclass(eq=False)
class Partition:
    start: int = 0
    entries: list = field(default_factory=list)
    """(record, transaction) at each offset. A marker or a gap has no record."""
    undecided: dict = field(default_factory=dict)
    """The first offset of each transaction that has no marker here yet."""
    commits_before: dict = field(default_factory=dict)
    """By offset, how many transactions were committed when the record was written."""

    def bounds(self, committed):
        return Bounds(
            self.start, min(self.undecided.values(), default=len(self.entries)) if committed else len(self.entries)
        )

    def committed(self):
        """Every record whose transaction is committed, visible or not, with its place among the commits."""
        return [
            (record, transaction.order if transaction else self.commits_before[record.offset()])
            for record, transaction in self.entries
            if record is not None and (transaction is None or transaction.state == "committed")
        ]


class Cluster:
    def __init__(self, rng):
        self.rng = rng
        self.partitions = {}
        self.transactions = []
        """Those that are open, or whose markers are not all written."""
        self.commits = 0
        self.producers = {}
        """The current producer of each transactional id."""
        self.members = []
        self.generation = 0
        self.joined = None
        """During a rebalance, the members that have given up their shards."""
        self.assignment = {}
        self.shards = 0
        self.denies_growth = lambda: False
        self.now_ms = 1_700_000_000_000

    def append(self, place, key, value, headers, timestamp_ms=0, transaction=None):
        partition = self.partitions.setdefault(place, Partition())
        offset = len(partition.entries)
        record = StoredRecord(place, offset, key, value, headers, timestamp_ms or self.now_ms)
        partition.entries.append((record, transaction))
        partition.commits_before[offset] = self.commits
        if transaction is not None and transaction not in partition.undecided:
            partition.undecided[transaction] = offset
            transaction.unmarked.append(partition)
        return offset

    def begin(self, owner):
        self.transactions.append(Transaction(owner))
        return self.transactions[-1]

    def decide(self, transaction, state):
        """The outcome is final at once. Each partition learns it later."""
        if transaction.state == "open":
            self.commits += 1
            transaction.state, transaction.order = state, self.commits
            self.rng.shuffle(transaction.unmarked)

    def write_marker(self, transaction):
        if transaction.unmarked:
            partition = transaction.unmarked.pop()
            partition.entries.append((None, transaction))
            del partition.undecided[transaction]
        else:
            self.transactions.remove(transaction)

    def write_markers(self, count):
        for _ in range(count):
            if not (decided := [transaction for transaction in self.transactions if transaction.state != "open"]):
                return
            self.write_marker(self.rng.choice(decided))

    def finish(self, owner):
        """A producer's next transaction, or its successor's first, waits for the markers of the last."""
        for transaction in [each for each in self.transactions if each.owner is owner]:
            self.decide(transaction, "aborted")
            while transaction in self.transactions:
                self.write_marker(transaction)

    def time_out_transactions(self):
        for transaction in self.transactions:
            self.decide(transaction, "aborted")

    def rebalance(self):
        if self.joined is None:
            self.joined = []
        if all(member in self.joined for member in self.members):
            self.generation += 1
            self.joined, self.assignment = None, {member: set() for member in self.members}
            for shard in range(self.shards) if self.members else ():
                self.assignment[self.rng.choice(self.members)].add(shard)

    def notice_growth(self):
        """The group learns of new partitions some time after they are made."""
        if self.members and self.joined is None and sum(map(len, self.assignment.values())) < self.shards:
            self.rebalance()

    def evict(self, member):
        if member in self.members:
            self.members.remove(member)
            self.rebalance()

    def admits(self, member, generation):
        """Whether the group takes offsets from this member. Like Kafka, it does not ask whose partitions they are."""
        return member in self.members and generation == self.generation
