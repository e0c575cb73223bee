"""One tenure's dealings with other systems: ingress, I/O vertices and sources."""

from typing import TYPE_CHECKING

from chronograph.engine.batch import Batch
from chronograph.engine.engine import Engine
from chronograph.log.protocol import Reader
from chronograph.log.stored import StoredGraph
from chronograph.model import values
from chronograph.model.definition import Definition
from chronograph.runtime.inputs import Inputs
from chronograph.runtime.muted import Muted

if TYPE_CHECKING:
    from chronograph.gateway.effects import SideEffects
    from chronograph.runtime.tenure import Host


class Outside:
    def __init__(self, graph: StoredGraph, definition: Definition, host: "Host", engine: Engine) -> None:
        self._engine = engine
        self._ticks = host.clock.ticks
        effects = all(shard.store.settings.effects for shard in engine.shards.values())
        ingresses = definition.ingresses if effects else {}  # `Inputs` closes the epochs, even with nothing to read.
        self.inputs = Inputs(graph.log, ingresses, engine) if definition.ingresses else None
        self._effects: SideEffects | Muted | None = None
        if not engine.rehoming and any(behavior.declared for behavior in definition.behaviors.values()):
            cursors = {}
            for address in definition.sources:
                if shard := engine.shard_of(address):
                    cell = shard.store.cells.get(address)
                    cursors[address] = values.decode((cell and cell.state) or b"{}").get("cursor")
            wake = graph.log.wake
            self._effects = host.side_effects(definition, graph.uuid, cursors, wake) if effects else Muted(wake)
            self._effects.start([call for shard in engine.shards.values() for call in shard.calls.take_fresh()])

    @property
    def readers(self) -> list[Reader]:
        return [self.inputs.reader] if self.inputs and self.inputs.reader else []

    def refill(self) -> None:
        if self.inputs and self._engine.wants_ingress() and not self._engine.rehoming:
            self._engine.feed_input(self.inputs.take())
            self.inputs.hold()

    def feed(self) -> None:
        """Call it between batches."""
        engine = self._engine
        if (self.inputs or self._effects) and engine.rehoming:
            return
        if self.inputs:
            self.inputs.tend(self._ticks())
        if self._effects:
            # A flood stays in its source. In the inboxes, every other message would have to wait behind it.
            digested = all(shard.brought.is_digested(engine.shards) for shard in engine.shards.values())
            engine.feed_results(self._effects.results(from_sources=digested and engine.wants_sources()))

    def committed(self, batch: Batch) -> None:
        if self._effects:
            self._effects.start(batch.calls)
        for confirm in batch.on_commit:
            confirm()

    def close(self) -> None:
        if self._effects:
            self._effects.close()
        if self.inputs:
            self.inputs.close()
