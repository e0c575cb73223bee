"""Workers preload the shards that they are about to get, and nothing depends on their guessing right."""

import logging
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from chronograph.log.stored import StoredGraph
from chronograph.log.urls import open_log
from chronograph.runtime import peers, preload, runner
from chronograph.runtime.background import Background
from chronograph.runtime.plans import Board, Plan, share
from chronograph.runtime.preload import Preload
from chronograph.wire.records import Outgoing
from tests.simulation.world import simulate
from tests.support.bank import Transfer, balances, bank
from tests.support.workers import eventually, owners

FOR_EVER = 10_000


def test_shares_are_even_and_cover_each_shard_once():
    for size in range(1, 8):
        workers = [f"w{number}" for number in range(size)]
        shares = [sorted(share(worker, workers, 5)) for worker in workers]
        assert [shard for shards in shares for shard in shards] == list(range(5))
        assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert share("gone", workers, 5) == set()


def test_the_promises_hold_whatever_is_preloaded(monkeypatch, caplog):
    caplog.set_level(logging.ERROR, "chronograph")
    rng, turn, exchange, used = random.Random(1), runner.Runner.turn, Preload.exchange, []

    def guess_and_turn(self):
        if rng.random() < 0.1:
            self.expect(frozenset(shard for shard in range(self._graph.partitions) if rng.random() < 0.7))
        turn(self)

    def counted(self, own, shards):
        assigned = exchange(self, own, shards)
        used.extend(assigned.keys() - own.keys())
        return assigned

    monkeypatch.setattr(runner.Runner, "turn", guess_and_turn)
    monkeypatch.setattr(Preload, "exchange", counted)
    for seed in range(20):
        simulate(seed)
    assert len(used) > 10


@pytest.fixture
def start(kafka, name, workers, monkeypatch):
    """Starts a worker that waits for the others as long as it takes, even on a slow machine."""
    monkeypatch.setattr(peers, "_CALL_SECONDS", 60)
    monkeypatch.setattr(preload, "_CALL_SECONDS", 60)
    monkeypatch.setattr(peers, "_PLAN_SECONDS", FOR_EVER)

    def start():
        log = open_log(kafka.url, name)
        workers.callback(log.close)
        started = Background(StoredGraph(log, name), bank(name), notice=FOR_EVER)
        workers.callback(started.stop, 30)
        return started

    return start


@pytest.fixture
def g(kafka, name):
    with bank(name, 5).connect(kafka.url) as g:
        g.stored()
        yield g


def test_no_shard_is_restored_from_nothing_as_workers_come_and_go(g, start, monkeypatch):
    restore, cold, numbers = runner.restore, [], count()

    def watched(graph, definition, shards, replicas):
        cold.extend((graph.log.worker, shard) for shard in shards if shard not in replicas)
        return restore(graph, definition, shards, replicas)

    def run_by(size):
        eventually(lambda: len(owners(g)) == size)
        for payer in range(50):
            g.send(f"account/{payer}", Transfer("account/shop", 1))
        g.settle()
        return next(numbers) + 1

    monkeypatch.setattr(runner, "restore", watched)
    running = [start()]
    run_by(1)
    assert len(cold) == 5
    cold.clear()
    for size in 2, 3, 4:
        running.append(start())
        run_by(size)
    running.pop(1).stop(30, notice=FOR_EVER)
    run_by(3)
    assert not cold

    last = running.pop()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda leaver: leaver.stop(30, notice=FOR_EVER), running))
    rounds = run_by(1)
    assert owners(g).isdisjoint(worker for worker, _ in cold)
    assert balances(g) == {"shop": 50 * rounds} | {str(payer): -rounds for payer in range(50)}
    last.stop(30, notice=FOR_EVER)  # It has nobody to wait for.
    assert [each.failure for each in (*running, last)] == [None] * 3


def test_a_silent_worker_holds_nobody_up_for_long(g, start, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "chronograph")
    running = []
    for _ in range(3):
        running.append(start())
        eventually(lambda: len(owners(g)) == len(running) and all(each.phase == "running" for each in running))
    silent, hurried, timed = running
    monkeypatch.setattr(silent._peers, "tend", lambda: None)

    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(hurried.stop, 30, notice=FOR_EVER)
        try:
            eventually(lambda: "Leaving once" in caplog.text)
            g.settle()
            assert not stopped.done() and len(owners(g)) == 3
        finally:
            hurried.hurry()
    assert "No longer waiting for" in caplog.text
    eventually(lambda: len(owners(g)) == 2)
    timed.stop(30, notice=0.3)
    eventually(lambda: len(owners(g)) == 1)


def test_copies_for_a_plan_that_comes_to_nothing_are_dropped(g, start, monkeypatch):
    running = []
    for _ in range(2):
        running.append(start())
        eventually(lambda: len(owners(g)) == len(running))
    g.settle()
    stored, worker = g.stored(), running[0]
    alone = frozenset([worker._peers._me])

    def copies():
        return worker.between_turns(lambda runner: len(runner._preload._replicas) + len(runner._replicas)).result(60)

    stored.log.write([Outgoing(stored.topics.plans, 0, value) for value in (b"\xff", b'{"type":"Plan"}')])
    Board(stored).write(Plan("ghost", alone))
    eventually(lambda: copies() == 5)
    monkeypatch.setattr(peers, "_PLAN_SECONDS", 0.1)
    Board(stored).write(Plan("ghost", alone))
    own = share(*alone, owners(g), 5)
    eventually(lambda: copies() == len(own))
    assert worker.failure is None
