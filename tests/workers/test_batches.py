"""When a batch ends, and what need not wait for it. The engine runs by hand, on a clock that counts its readings."""

import itertools
import json

import chronograph as cg
from chronograph.engine import engine as engines
from chronograph.engine.clock import Clock
from chronograph.engine.engine import Engine
from chronograph.engine.store import Store
from chronograph.log.epochs import take_ticket, write_markers
from chronograph.model.values import encode
from chronograph.wire.commands import option_headers
from chronograph.wire.control import Order, Ticket
from chronograph.wire.messages import Options
from chronograph.wire.records import Outgoing, partition_of

TICK = 1e-5
FULL_BATCH = int(engines.INTAKE_SECONDS / TICK)
HERE = next(address for key in range(9) if partition_of((address := f"counter/{key}").encode(), 2) == 0)


class ByHand:
    """Runs shard 0. With two partitions, the other is another worker's."""

    def __init__(self, partitions=1, **options):
        graph = cg.Graph("by-hand", partitions, epoch_every=None, **options)

        @graph.behavior
        def counter(v, msg):
            v.state["steps"] = v.version

        @graph.operation
        class Look(cg.Operation):
            urgent = True

            def at_shard(self, shard):
                return None

        self.g = graph.connect(":memory:", run=False)
        self.stored = stored = self.g.stored(create=True)
        self.log, self.topics, ticks = stored.log, stored.topics, itertools.count()
        self.waited = 0.0
        clock = Clock(lambda: 0, lambda: next(ticks) * TICK + self.waited)
        self.engine = Engine(graph, stored.uuid, partitions, [Store(graph, 0, partitions)], clock, lambda _: None)
        self._commands = self.log.reader({(self.topics.commands, 0): 0})
        self._inner = self.log.reader({(self.topics.requests, 0): 0, (self.topics.control, 0): 0})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.g.close()

    def send(self, count):
        for _ in range(count):
            self.g.send(HERE, {})
        self.g.flush()

    def get(self, question):
        headers = option_headers(Options("get", "token"))
        self.log.write([Outgoing(self.topics.requests, 0, encode(question), b"", headers)])

    def look(self):
        ticket = Ticket(Order("Look", "{}", False, True), 60, None, 0, "token")
        self.log.write([Outgoing(self.topics.control, 0, encode(ticket))])

    def listen(self):
        return self.engine.feed_inner(self._inner.take(9))

    def run(self, refill_seconds=0.0):
        def refill():
            self.waited += refill_seconds
            if self.engine.wants_commands():
                self.engine.feed_commands(self._commands.take(engines.ROUND_ROWS))

        return self.engine.run(refill, self.listen)

    def written(self, batch, topic):
        return [record for record in batch.records if record.topic == topic]


def test_a_batch_says_whether_the_work_ran_out():
    with ByHand() as rig:
        rig.send(FULL_BATCH * 3 // 2)
        full, rest = rig.run(), rig.run()
    assert full.cut_short and full.steps > FULL_BATCH * 0.8
    assert not rest.cut_short and full.steps + rest.steps == FULL_BATCH * 3 // 2


def test_a_slow_log_does_not_use_up_the_turns_of_commands():
    with ByHand() as rig:
        rig.send(FULL_BATCH)
        assert rig.run(refill_seconds=1.1 * engines.SHARE_SECONDS).steps > FULL_BATCH / 4


def test_a_get_or_an_operation_ends_its_batch_early_and_no_later_one():
    with ByHand() as rig:
        rig.send(2 * FULL_BATCH)
        for ask in lambda: rig.get([HERE]), rig.look:
            ask()
            batch = rig.run()
            assert [record.key for record in rig.written(batch, rig.topics.replies)] == [b"token"]
            assert batch.cut_short and 0 < batch.steps < FULL_BATCH / 2
        assert rig.run().steps > FULL_BATCH * 0.8


def test_so_does_an_operation_on_its_way_to_another_worker():
    with ByHand(partitions=2) as rig:
        rig.send(FULL_BATCH)
        rig.look()
        batch = rig.run()
    assert [record.partition for record in rig.written(batch, rig.topics.messages)] == [1]
    assert 0 < batch.steps < FULL_BATCH / 2


def test_only_a_committed_epoch_is_answered_outside_the_transaction():
    with ByHand(ordered=True) as rig:
        rig.send(3)
        write_markers(rig.stored, take_ticket(rig.stored))
        ending = rig.run()

        rig.get({"addresses": [HERE], "least": -1})
        assert rig.listen() == []
        rig.send(2)
        (with_batch,) = rig.written(rig.run(), rig.topics.replies)

        for confirm in ending.on_commit:
            confirm()
        rig.get({"addresses": [HERE], "least": -1})
        (at_once,) = rig.listen()
        # Another shard may know of a later epoch, of which this one has committed nothing.
        rig.get({"addresses": [HERE], "least": 1})
        assert rig.listen() == []

    answer = {"epoch": 0, "vertices": [["counter", {"steps": 3}, {}]]}
    assert json.loads(with_batch.value) == {"shard": 0, "steps": 5, "value": answer}
    assert json.loads(at_once.value) == {"shard": 0, "steps": 3, "value": answer}
