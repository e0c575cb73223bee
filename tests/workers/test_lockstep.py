"""When a worker waits for the others' messages. Two tenures share a log, and take turns by hand on a made-up clock."""

from collections import Counter
from concurrent.futures import Future
from itertools import count

import pytest

import chronograph as cg
from chronograph.engine.clock import Clock
from chronograph.engine.store import Store
from chronograph.runtime.lockstep import WAIT_SECONDS_MAX
from chronograph.runtime.replica import Replica
from chronograph.runtime.tenure import Host, Tenure
from chronograph.wire.records import partition_of

ON = [next(each for key in count() if partition_of((each := f"relay/{key}").encode(), 2) == shard) for shard in (0, 1)]


class Pair:
    def __init__(self, monkeypatch):
        graph = cg.Graph("pair", 2, epoch_every=None)
        self.now, self.batch_seconds, self.steps, self.waits = 1.0, 0.01, Counter(), []
        self.step_seconds, self.overlapped = 0.0, 0

        @graph.behavior
        def relay(v, hops):
            self.steps[ON.index(v.id)] += 1
            self.now += self.step_seconds
            if hops:
                v.send(ON[1 - ON.index(v.id)], hops - 1)

        def execute(stepper, run):
            batch = run()
            self.now += self.batch_seconds
            return batch

        self.g = graph.connect(":memory:", run=False)
        stored = self.g.stored(create=True)
        monkeypatch.setattr(stored.log, "wait", self.wait)
        self.member = stored.log.join(stored.uuid, lambda: None)
        host = Host(Clock(lambda: 0, lambda: self.now), execute, committer=self)
        self.tenures = [Tenure(stored, graph, host, self.member, {n: Replica(Store(graph, n, 2))}) for n in (0, 1)]

    def wait(self, readers, seconds):
        if any(readers == [tenure._inner] for tenure in self.tenures):
            self.waits.append(seconds)

    def submit(self, write, batch):
        self.overlapped += 1
        (future := Future()).set_result(write(batch))
        return future

    def turn(self, shard, hops=None):
        """Returns how many steps it took, given a new command of so many hops."""
        if hops is not None:
            self.g.send(ON[shard], hops)
            self.g.flush()
        before = self.steps[shard]
        self.tenures[shard].turn()
        return self.steps[shard] - before

    def converse(self):
        """Ends with a batch of shard 0 that sent a message."""
        for shard in [1, 0] * 20:
            assert self.turn(shard, hops=1)


@pytest.fixture
def pair(monkeypatch):
    pair = Pair(monkeypatch)
    yield pair
    for closable in (*pair.tenures, pair.member, pair.g):
        closable.close()


def test_in_steady_traffic_a_command_waits_to_share_its_batch_with_the_next_messages(pair):
    pair.converse()
    assert pair.turn(0, hops=0) == 0
    assert pair.waits == [pytest.approx(2 * pair.batch_seconds)]
    assert pair.turn(1, hops=1) == 2
    assert pair.turn(0) == 2


def test_the_wait_is_bounded_however_long_a_commit_took(pair):
    pair.converse()
    pair.turn(1, hops=1)
    pair.batch_seconds = 5.0
    assert pair.turn(0, hops=1) == 2
    assert pair.turn(0, hops=0) == 0
    pair.now += 1.01 * WAIT_SECONDS_MAX
    assert pair.turn(0) == 1


def test_only_a_batch_that_sent_to_other_workers_is_followed_by_a_wait(pair):
    pair.converse()
    pair.g.close_epoch()
    assert pair.turn(1, hops=0) == 2  # It sends nothing but its report of the epoch.
    assert pair.turn(1, hops=0) == 1
    assert not pair.waits


def test_in_step_only_a_batch_that_leaves_work_overlaps_its_commit_and_none_waits_after_it(pair):
    pair.converse()
    pair.batch_seconds = 0.03
    assert pair.turn(1, hops=1) == 2 and not pair.overlapped
    pair.step_seconds = 0.05
    for _ in range(9):
        pair.g.send(ON[0], 1)
    assert pair.turn(0, hops=1) and pair.overlapped == 1
    assert pair.turn(0) and not pair.waits


def test_one_way_traffic_never_waits_though_reports_come_back(pair):
    for _ in range(40):
        pair.g.send(ON[0], 1)
        pair.g.close_epoch()
        assert pair.turn(0) == pair.turn(1) == 1
    assert pair.turn(0, hops=1) == pair.turn(0, hops=1) == 1
    assert not pair.waits


def test_waiting_stops_soon_after_the_other_worker_falls_silent(pair):
    pair.converse()
    for _ in range(40):
        if not pair.turn(0, hops=1):
            pair.now += pair.waits[-1] * 1.01
            assert pair.turn(0) == 1
    assert 1 <= len(pair.waits) <= 3
