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
