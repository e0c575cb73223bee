"""A seeded history with one engine a shard, taking turns at random: epochs overlap, and work is left at the end."""

import itertools

from msgspec import Raw

from chronograph.engine.clock import Clock
from chronograph.engine.engine import Engine
from chronograph.engine.store import Store
from chronograph.model.times import to_micros
from chronograph.wire.calls import Outcome, Result, Send
from tests.branches.world import FUTURE, NODES, wild


class Staggered:
    def __init__(self, graph, rng):
        self.g, self._rng, self._calls = graph.connect(":memory:", run=False), rng, []
        self._stored = stored = self.g.stored(create=True)
        self.now, ticks = to_micros(FUTURE) * 1000, itertools.count()
        clock = Clock(lambda: self.now, lambda: next(ticks) / 200)
        shards = range(graph.partitions)
        stores = [Store(graph, shard, len(shards)) for shard in shards]
        self._engines = [Engine(graph, stored.uuid, len(shards), [store], clock, lambda _: None) for store in stores]
        topics = stored.topics.commands, stored.topics.messages
        self._readers = [[stored.log.reader({(topic, shard): 0}) for topic in topics] for shard in shards]

    def run(self, moves):
        g, rng = self.g, self._rng
        for _ in range(moves):
            self.now += rng.choice([10**6, 10**8, 3 * 10**9])
            roll = rng.random()
            if roll < 0.25:
                g.send(rng.choice(NODES), wild(rng), FUTURE, rng.choice([None, None, str(rng.randrange(5))]))
            elif roll < 0.33:
                g.close_epoch()
            elif roll < 0.36 and (letters := g.dead_letters()):
                g.resend([rng.choice(letters)])
            elif roll < 0.45 and self._calls:
                self._answer(self._calls.pop(0))
            else:
                self.turn(rng.randrange(len(self._engines)))

    def turn(self, shard):
        engine, (commands, messages) = self._engines[shard], self._readers[shard]
        self.g.flush()
        engine.feed_inner(messages.take(self._rng.choice([1, 99])))
        engine.feed_commands(commands.take(99))
        batch = engine.run()
        self._calls += batch.calls
        if batch.records:
            self._stored.log.write(batch.records)

    def _answer(self, call):
        reply = Send(call.pending.sender, Raw(b'[["add",%d]]' % self._rng.randrange(9)))
        failed = bytes(call.pending.message) == b"0"
        outcome = Outcome(call.version, error="no answer") if failed else Outcome(call.version, [reply])
        engine = next(engine for engine in self._engines if engine.shard_of(call.address))
        engine.feed_results([Result(call.address, outcome, call)])
