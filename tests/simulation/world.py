"""One simulated run: real runners on the simulated log, while a seed deals out work and faults.

There are no threads. Where a worker pauses in the middle of a call, the rest of the world runs inside that call.
"""

import random
import zlib
from collections import Counter
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing
from functools import partial
from unittest.mock import patch

from chronograph.engine.clock import Clock
from chronograph.history import cut
from chronograph.history.archive import Archive
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import NotFound
from chronograph.model.values import encode
from chronograph.runtime.runner import Runner
from chronograph.runtime.tenure import Host
from chronograph.wire.commands import BULK, CLOSE, ID, OP
from chronograph.wire.records import partition_of
from chronograph.wire.replies import COMPLETION
from tests.simulation import checks, outside
from tests.simulation.cluster import Cluster, Partition
from tests.simulation.log import SimulatedLog
from tests.simulation.workload import ACCOUNTS, Expectation, Pay, draw_links, draw_route, graph

ROUNDS_TO_CONVERGE = 3000

# Tiny limits make a short run reach the code that only huge ones would.
LIMITS = {
    ("engine.shard.TURN_ROWS", "engine.engine.TURN_ROWS"): (4, 8, 512),
    ("engine.inbox._ROWS_MAX",): (1, 5, 20_000),
    ("engine.engine._UNHANDLED_BYTES_MAX",): (1, 1 << 20),
    ("engine.engine.BATCH_BYTES",): (600, 1 << 20),
    ("engine.image._PAGE_BYTES",): (100, 1 << 20),
    ("wire.parts.PART_BYTES",): (500, 1 << 20),
    ("wire.messages._PARCEL_BYTES",): (200, 1 << 20),
    ("runtime.checkpoints.LOGGED_MIN",): (500, 4000, 1 << 30),
    # No step here kills its process, but crashes come so thick that one would be caught running alone at several.
    ("runtime.guard._STRIKES",): (1 << 30,),
}


class Crash(BaseException):
    pass


class Deferred(Future):
    """A commit that is under way: it happens when the seed says so, or when its worker waits for it."""

    def __init__(self, call):
        super().__init__()
        self._call = call

    def happen(self):
        call, self._call = self._call, None
        if call is not None:
            try:
                self.set_result(call())
            except Exception as error:
                self.set_exception(error)
            except Crash as crash:
                self.set_exception(crash)
                raise

    def result(self, timeout=None):
        self.happen()
        return super().result(0)

    def exception(self, timeout=None):
        self.happen()
        return super().exception(0)


class Worker(Executor):
    def __init__(self, world):
        self.world, rng = world, world.rng
        self.log = SimulatedLog(world.cluster, world.definition.name)
        self.busy = False
        self.commit = None
        self.skew_ms = rng.choice((0, 0, -5000, 5000, 40))
        self._tick, self._pace = 0.0, rng.choice((0.0001, 0.004, 0.03))
        host = Host(
            Clock(self._wall, self._ticks),
            lambda stepper, run: run(),
            self,
            side_effects=partial(outside.StandIn, world),
        )
        self.runner = Runner(StoredGraph(self.log, world.definition.name), world.definition, host)
        self.log.pause, self.log.unlucky = lambda: world.pause(self), lambda: world.chance("failed request", 0.3)

    def _wall(self):
        return (self.world.cluster.now_ms + self.skew_ms) * 10**6

    def _ticks(self):
        self._tick += self._pace
        return self._tick

    def submit(self, function, *arguments):
        self.commit = Deferred(lambda: function(*arguments))
        return self.commit


class World:
    actions = 200
    shards = 1, 5
    """The least and the most that the graph starts with."""

    def __init__(self, seed, sql=False, definition=graph):
        self.definition = definition
        self.rng = rng = random.Random(seed)
        self.cluster = Cluster(rng)
        self.log = SimulatedLog(self.cluster, definition.name)
        self.graph = StoredGraph(self.log, definition.name, rng.randint(*self.shards))
        self.topics = self.graph.topics
        self.archive = Archive(self.graph, None) if sql else None
        self.recorded = checks.Recorded(self.cluster, self.topics)
        self.expected = Expectation()
        self.danger = rng.choice((0.0, 0.01, 0.03, 0.08))
        self.workers, self.dead_members = [], []
        self.commands, self.repeatable, self.commands_before = 0, [], []
        self.loaded = Counter()
        self.faults = Counter()
        self.till, self.calls_started = [], []
        self.cluster.partitions |= {(outside.ORDERS, index): Partition() for index in range(outside.ORDER_PARTITIONS)}

    def run(self):
        """Raises `Violation` if a promise is broken. Returns the count of each sort of fault."""
        with ExitStack() as stack:
            for names, choices in LIMITS.items():
                value = self.rng.choice(choices)
                for name in names:
                    stack.enter_context(patch(f"chronograph.{name}", value))
            if self.archive:
                stack.enter_context(closing(self.archive))
            self.unfold()
            self.converge()
            self.check()
        return self.faults

    def unfold(self):
        for _ in range(self.actions):
            self.act()

    @property
    def routes(self):
        """Over how many partitions clients spread their commands."""
        return self.graph.partitions

    def chance(self, fault, weight=1.0):
        happens = self.rng.random() < self.danger * weight
        self.faults[fault] += happens
        return happens

    def act(self):
        self.cluster.now_ms += self.rng.randrange(30)
        actions = (
            self.work,
            self.command,
            self.load,
            self.deliver,
            self.close_epoch,
            self.snapshot,
            self.reshape,
            self.order,
        )
        commits = self.cluster.commits
        self.rng.choices(actions, (60, 11, 2, 16, 3, 1, 5, 5))[0]()
        if self.cluster.commits > commits and self.rng.random() < 0.1:
            self.cluster.write_markers(self.rng.randrange(1, 6))
            self.snapshot()

    def work(self):
        if idle := [worker for worker in self.workers if not worker.busy]:
            worker = self.rng.choice(idle)
            self.drive(
                worker, worker.commit.happen if worker.commit and self.rng.random() < 0.2 else worker.runner.turn
            )
        elif len(self.workers) < 4:
            self.workers.append(Worker(self))

    def drive(self, worker, call):
        worker.busy = True
        try:
            call()
        except Crash:
            self.kill(worker)
        worker.busy = False

    def kill(self, worker):
        self.workers.remove(worker)
        self.dead_members.append(worker.log.member)

    def pause(self, worker):
        if self.chance("crash", 0.3):
            raise Crash
        if sum(other.busy for other in self.workers) < 3 and self.chance("freeze", 0.5):
            if self.rng.random() < 0.6:
                self.faults["zombie"] += 1
                self.cluster.evict(worker.log.member)
            for _ in range(self.rng.randrange(40)):
                self.act()

    def command(self):
        rng, cluster = self.rng, self.cluster
        if self.repeatable and rng.random() < 0.1:
            cluster.append(*rng.choice(self.repeatable))
            return
        target, msg = rng.choice(ACCOUNTS), Pay(self.commands, rng.randint(1, 99), draw_route(rng))
        key, headers = target.encode(), [(ID, b"%d" % msg.root)] if rng.random() < 0.3 else None
        shard = rng.choice((partition_of(key, self.routes), zlib.crc32(key) % self.routes))
        record = (self.topics.commands, shard), key, encode(msg), headers
        self.produce(record)
        self.repeatable += [record] * bool(headers and msg.route != ["fail"])  # A failed step keeps no id.
        self.commands += 1
        self.expected.add(target, msg)

    def produce(self, record):
        cluster = self.cluster
        if self.rng.random() < 0.1:  # Another producer's aborted transaction leaves a gap.
            aborted = cluster.begin(object())
            cluster.append(*record, 0, aborted)
            cluster.decide(aborted, "aborted")
        cluster.append(*record)

    def order(self):
        rng, root = self.rng, self.commands
        match rng.randrange(3):
            case 0:
                place = self.topics.commands, rng.randrange(self.routes)
                self.produce((place, outside.clerk_of(root).encode(), encode({"root": root}), None))
            case 1:
                self.produce(((outside.ORDERS, rng.randrange(outside.ORDER_PARTITIONS)), None, encode(root), None))
            case 2:
                self.till.append(root)
        self.commands += 1
        self.expected.order(root)

    def load(self):
        """Rows that belong to other shards make it run row by row."""
        rng, shards = self.rng, self.routes
        shard = rng.randrange(shards)
        own = [account for account in ACCOUNTS if partition_of(account.encode(), shards) == shard]
        links = draw_links(rng, self.commands, own if own and rng.random() < 0.7 else ACCOUNTS, self.loaded[shard])
        record = (self.topics.commands, shard), b"", links.encode(), [(OP, BULK.encode())]
        self.cluster.append(*record)
        self.repeatable.append(record)
        self.loaded[shard] += links.count
        self.commands += 1
        self.expected.steps += links.count

    def deliver(self):
        self.cluster.write_markers(self.rng.choice((1, 3, 30)))
        self.cluster.notice_growth()
        if self.dead_members and self.rng.random() < 0.6:
            self.cluster.evict(self.dead_members.pop(0))
        if self.chance("transaction time-out"):
            self.cluster.time_out_transactions()
        if self.chance("stray transaction", 0.5):  # Of a dead writer that nobody has fenced. Blocks commit behind it.
            place = self.rng.choice(self.graph.places(self.topics.events))
            self.cluster.append(place, None, b"", None, 0, self.cluster.begin(object()))

    def close_epoch(self):
        epoch = len(self.commands_before)
        self.commands_before.append(self.commands)
        for place in self.graph.places(self.topics.commands):
            if self.chance("client died", 2):
                return
            self.cluster.append(place, None, self.graph.uuid.encode(), [(CLOSE, b"%d" % epoch)])

    def reshape(self):
        rng = self.rng
        idle = [worker for worker in self.workers if not worker.busy]
        if len(self.workers) < 3 and rng.random() < 0.4:
            self.workers.append(Worker(self))
        elif idle and self.chance("kill", 4):
            self.kill(rng.choice(idle))
        elif idle and self.chance("clean stop", 4):
            worker = rng.choice(idle)
            self.drive(worker, worker.runner.stop)
            self.workers = [other for other in self.workers if other is not worker]
        elif idle and self.chance("eviction", 4):
            self.cluster.evict(rng.choice(idle).log.member)
        elif idle and self.chance("clock jump", 4):
            rng.choice(idle).skew_ms += rng.choice((-3000, 3000))

    def snapshot(self):
        recorded, rng = self.recorded, self.rng
        recorded.catch_up()
        base = cut.consistent(recorded.marks)
        self.faults["half-visible"] += any(
            mark is not marks[-1] for mark, marks in zip(base, recorded.marks, strict=True)
        )
        at = rng.choice([step.clock for step in recorded.everything()] or [0]) // 1000
        past = [cut.until(marks, mark, at)[0] for marks, mark in zip(recorded.marks, base, strict=True)]
        for counts in ([mark.steps for mark in base], past):
            checks.check_causality(recorded.prefix(counts))
            checks.check_money(self.cluster, self.topics, recorded, counts)
        if self.archive:
            try:
                snapshot = self.archive.snapshot(at=rng.choice((None, at)))
            except NotFound:
                return
            checks.check_sql(snapshot, recorded)

    def converge(self):
        """With the faults over, everything must finish."""
        self.danger = 0.0
        self.close_epoch()
        last = b'"epoch":%d,' % (len(self.commands_before) - 1)
        for _ in range(ROUNDS_TO_CONVERGE):
            self.pass_time()
            self.recorded.catch_up()
            if self.recorded.counted >= self.expected.steps and self.is_calm():
                replies = self.cluster.partitions[self.topics.replies, 0].committed()
                if any(record.key() == COMPLETION and last in record.value() for record, _ in replies):
                    return
        raise checks.Violation("the graph hangs")

    def pass_time(self):
        self.cluster.now_ms += 200
        for worker in self.workers:
            worker._tick += 0.02
        self.deliver()
        self.work()
        if not any(transaction.state == "open" for transaction in self.cluster.transactions):
            self.cluster.write_markers(100)
        elif self.rng.random() < 0.1:
            self.cluster.time_out_transactions()

    def is_calm(self):
        cluster = self.cluster
        if cluster.transactions or cluster.joined is not None or self.dead_members:
            return False
        running = [worker for worker in self.workers if worker.runner.running]
        current = all(cluster.admits(worker.log.member, worker.log.member._generation) for worker in running)
        committed = all(worker.commit is None or worker.commit.done() for worker in running)
        return current and committed and len(self.stores()) == cluster.shards

    def stores(self):
        running = [worker.runner for worker in self.workers if worker.runner.running]
        return [replica.store for runner in running for replica in runner._replicas.values()]

    def check(self):
        self.snapshot()
        checks.check_causality(self.recorded.everything())
        checks.check_settles(self.cluster, self.topics, self.recorded, self.commands_before)
        checks.check_outcome(self.cluster, self.topics, self.recorded, self.expected, self.stores())
        checks.check_calls(self.recorded, self.expected, self.calls_started)
        if self.archive:
            checks.check_sql(self.archive.snapshot(), self.recorded)
        self.faults["checkpoint"] += any(
            self.cluster.partitions[place].start for place in self.graph.places(self.topics.checkpoints)
        )


def has_sql(seed):
    """Every twentieth seed also puts its snapshots through the Parquet cache and SQL, which takes far longer."""
    return seed % 20 == 0


def simulate(seed):
    return World(seed, has_sql(seed)).run()
