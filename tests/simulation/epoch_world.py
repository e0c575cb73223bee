"""A simulated run of a graph that uses logical time. A subclass brings the workload.

It gives `define`, `command` and `check_steps`, and may give `load`, `order` and `snapshot`, which otherwise do nothing.
"""

import random
import zlib
from unittest.mock import patch

from chronograph.log.epochs import take_ticket, write_markers
from chronograph.wire.records import partition_of
from chronograph.wire.stamps import NEVER
from tests.simulation import stamped
from tests.simulation.checks import Violation, in_order
from tests.simulation.world import ROUNDS_TO_CONVERGE, World


class EpochWorld(World):
    def __init__(self, seed, **fixed):
        """The seed chooses those of the graph's options that are not `fixed`."""
        rng = random.Random(f"options {seed}")
        options = {"ordered": rng.random() < 0.5, "epoch_every": rng.choice((0.001, 0.05, 0.3, None))}
        super().__init__(seed, definition=self.define(rng, **options | fixed))

    def define(self, rng, **options):
        """A `cg.Graph` with these options."""
        raise NotImplementedError

    def check_steps(self, steps):
        """The workload's own promises. Each vertex's steps are in order."""
        raise NotImplementedError

    def load(self):
        pass

    def order(self):
        pass

    def snapshot(self):
        pass

    def send(self, target, body, headers=None):
        """Write a command, by our partitioner or another. Each target keeps to one, and so to its order."""
        key, shards = target.encode(), self.routes
        shard = partition_of(key, shards) if zlib.crc32(key) % 3 else zlib.adler32(key) % shards
        self.cluster.append((self.topics.commands, shard), key, body, headers)
        self.commands += 1

    def run(self):
        with (
            patch("chronograph.runtime.closer.MARKER_SECONDS", self.rng.choice((0.002, 0.05))),
            patch("chronograph.engine.engine._WAITING_TURNS_MAX", self.rng.choice((0, 2, 64))),
            patch("chronograph.engine.image._COPIED_ENTRIES", self.rng.choice((0, 3, 20_000))),
            patch("chronograph.engine.overlay._MERGE_ENTRIES", 1),
        ):
            return super().run()

    def close_epoch(self, dying=False):
        """Workers close epochs too, so the number comes from a ticket."""
        shards = self.rng.sample(range(self.graph.partitions), self.graph.partitions)
        if dying or self.chance("client died", 4):
            shards = shards[: self.rng.randint(dying, len(shards))]
        epoch = take_ticket(self.graph)
        write_markers(self.graph, epoch, shards)
        return epoch if shards else None

    def converge(self):
        """With the faults over, all must finish. Only where workers may not close epochs does a client, and it dies."""
        self.danger = 0.0
        for _ in range(2 * ROUNDS_TO_CONVERGE):
            self.pass_time()
            if self.is_calm() and self.is_drained(stores := self.stores()):
                ended = max(store.ledger.ended[0] for store in stores)
                unended = self.definition.ordered and any(store.ledger.stepped > ended for store in stores)
                if not unended and all(store.ledger.held == NEVER for store in stores):
                    return
                if self.definition.epoch_every is None:
                    self.close_epoch(dying=True)
        raise Violation("the graph hangs")

    def is_drained(self, stores):
        """Whether every command, timer and message is handled, and every epoch that has a marker is complete."""
        ledgers = {store.shard: store.ledger for store in stores}
        return not any(store.timers.by_vertex for store in stores) and all(
            ledger.commands == len(self.cluster.partitions[self.topics.commands, shard].entries)
            and ledger.closing <= ledgers[0].ended[0]
            and all(ledger.handled[source] == other.sent[shard] for source, other in ledgers.items())
            for shard, ledger in ledgers.items()
        )

    def check(self):
        cluster, topics, definition = self.cluster, self.topics, self.definition
        shards = stamped.read_steps(cluster, topics)
        steps = in_order(shards)
        stamped.check_barriers(steps, definition.ordered)
        stamped.check_vertices(steps)
        exact = not definition.ingresses or definition.epoch_every is None
        stamped.check_commands(cluster, topics, steps, exact, self.graph.first_partitions)
        stamped.check_completions(cluster, topics, shards, definition.ordered)
        self.check_steps(steps)
        self.faults["checkpoint"] += any(
            cluster.partitions[place].start for place in self.graph.places(topics.checkpoints)
        )
