"""Decides which shard is checkpointed when, and gives that a little time between batches."""

import logging
from collections.abc import Callable, Iterator, Mapping

from chronograph.engine.engine import INTAKE_SECONDS, Engine
from chronograph.engine.shard import Shard
from chronograph.log.stored import StoredGraph
from chronograph.model.errors import Fenced, LogError, Unreachable
from chronograph.runtime import checkpoints
from chronograph.runtime.replica import Replica

_logger = logging.getLogger("chronograph")


class Checkpointer:
    def __init__(
        self,
        graph: StoredGraph,
        engine: Engine,
        replicas: Mapping[int, Replica],
        await_commit: Callable[[], None],
        ticks: Callable[[], float],
    ) -> None:
        self._graph = graph
        self._shards = engine.shards.values()
        self._replicas = replicas
        self._await_commit = await_commit
        self._ticks = ticks
        self._writing: Iterator[None] | None = None

    def run(self) -> bool:
        """Returns whether a checkpoint was due. None goes on past a cut, where vertices may change shards."""
        if any(shard.duties.frozen for shard in self._shards):
            return False
        if self._writing is None:
            due = [
                shard
                for shard in self._shards
                if checkpoints.is_due(self._replicas[shard.index]) or shard.duties.wanting_checkpoint
            ]
            if not due:
                return False
            # The longest log goes first, or under a steady load one shard could take every turn.
            self._writing = self._write(max(due, key=lambda shard: self._replicas[shard.index].logged))
        until = self._ticks() + INTAKE_SECONDS / 4
        for _ in self._writing:
            if self._ticks() > until:
                return True
        self._writing = None
        return True

    def _write(self, shard: Shard) -> Iterator[None]:
        asking, failure = shard.duties.wanting_checkpoint, None
        try:
            yield from checkpoints.write(self._graph, self._replicas[shard.index], shard.roster, self._await_commit)
        except (Fenced, Unreachable):
            raise
        except LogError as error:
            self._await_commit()  # Raises again if it was the commit that failed.
            _logger.warning("A checkpoint was not finished, so a restart will read more of the log: %s", error)
            failure = f"the checkpoint was not finished: {error}"
        shard.duties.checkpointed |= dict.fromkeys(asking, failure)
