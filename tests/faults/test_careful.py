"""A shard whose last owners died is run with care, and still keeps up."""

import time
from contextlib import closing

from chronograph.engine.clock import Clock
from chronograph.log.stored import StoredGraph
from chronograph.log.urls import open_log
from chronograph.runtime.background import Background
from chronograph.runtime.guard import Guard
from chronograph.wire.records import Outgoing
from tests.support.bank import bank
from tests.support.workers import eventually


def test_a_slow_note_does_not_use_up_the_turn_that_it_names(monkeypatch):
    notes, write = [], Guard._write

    def slow_write(self, written):
        notes.append(written)
        write(self, written)

    monkeypatch.setattr(Guard, "_write", slow_write)
    with closing(open_log(":memory:", "bank")) as log:
        stored = StoredGraph(log, "bank", 1)
        log.write([Outgoing(stored.topics.attempts, 0, b'{"wary":true}')])
        log.write([Outgoing(stored.topics.commands, 0, b'{"type":"Deposit","amount":1}', b"account/a")] * 1000)
        # Only notes take time, a second each.
        runner = Background(stored, bank("bank", 1), clock=Clock(time.time_ns, lambda: len(notes)))
        try:
            eventually(lambda: runner.glance().commands == {0: 1000})
        finally:
            runner.stop(30)
    assert 0 < sum(bool(note.rows) for written in notes for note in written.values()) < 10


def guards(tmp_path):
    stored, now = StoredGraph(open_log(str(tmp_path / "log"), "g"), "g", 1), [0.0]
    return now, lambda outlived=(): Guard(stored, [0], lambda: now[0], outlived)


def test_failed_transactions_are_no_deaths(tmp_path):
    _, start = guards(tmp_path)
    assert [start(outlived=[0]).careful for _ in range(4)] == [False] * 4
    assert [start().careful for _ in range(2)] == [False, True]


def test_deaths_that_are_far_apart_make_nobody_careful_and_being_so_ends_under_load(tmp_path):
    now, start = guards(tmp_path)

    def work(guard, seconds):
        for _ in range(10):
            now[0] += seconds / 10
            guard.count(1)
        return guard.careful

    assert [work(start(), 6) for _ in range(4)] == [False] * 4
    start()
    guard = start()
    assert [work(guard, 6), work(guard, 20)] == [True, False]
