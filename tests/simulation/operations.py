"""A user's operations, for any workload, and the record of what came of each ticket."""

import json
from dataclasses import dataclass

import chronograph as cg
from chronograph.model.operations import Move, Pause, Rescale, Resume
from chronograph.wire.control import TIMED_OUT
from tests.simulation.checks import require

PLANNED = "as planned"


class Census(cg.Operation):
    """Each living vertex's version and balance. The interface has no versions, so it looks behind that."""

    blocking = True

    def at_shard(self, shard):
        return {
            address: [cell.version, json.loads(cell.state or "{}").get("balance", 0)]
            for address, cell in shard._store.cells.items()
        }


class Roll(cg.Operation):
    def at_shard(self, shard):
        return shard.index


class UrgentRoll(Roll):
    urgent = True


class SavedCut(cg.Operation):
    blocking = True

    def at_shard(self, shard):
        shard.checkpoint()


class Spoil(cg.Operation):
    """Asks for changes, and then fails on every shard."""

    def at_shard(self, shard):
        shard.set("spoilt", True)
        shard.send("spoilt/0", cg.Put({}))
        raise ValueError(PLANNED)


class SpoilCut(cg.Operation):
    """Asks for changes everywhere, and then fails on one shard, or else in `complete`."""

    where: int
    blocking = True

    def at_shard(self, shard):
        shard.set("spoilt", True)
        shard.send("spoilt/0", cg.Put({}))
        shard.pause()
        shard.spread()
        if shard.index == self.where:
            raise ValueError(PLANNED)

    def complete(self, results):
        raise ValueError(PLANNED)


USERS = Census, Roll, UrgentRoll, SavedCut, Spoil, SpoilCut


@dataclass
class Issued:
    operation: cg.Operation
    number: int
    impatient: bool
    """Whether it may time out."""
    commands: list[int]
    """The end of each partition of `commands` as it was issued."""
    began: int
    """How many commits there were by then."""
    commit: int = 0
    """Of its outcome."""
    heard: list[int] | None = None
    """The same ends, once its caller could know that."""
    result: object = None
    error: str | None = None

    @property
    def done(self):
        return self.commit and self.error is None

    @property
    def timed_out(self):
        return (self.error or "").startswith(TIMED_OUT)


class Outcomes:
    """Follows the committed `control` topic."""

    def __init__(self, partition):
        self.issued = {}
        self.ended = []
        """In the order of their outcomes."""
        self._partition = partition
        self._read = 0

    def catch_up(self):
        """Returns those that have just ended."""
        start, self._read, known = self._read, self._partition.bounds(True).end, len(self.ended)
        for record, transaction in self._partition.entries[start : self._read]:
            if record is not None and transaction is not None and transaction.state == "committed":
                outcome = json.loads(record.value())
                issued = self.issued[outcome["number"]]
                require(not issued.commit, "an operation has two outcomes")
                issued.commit, issued.error = transaction.order, outcome.get("error")
                issued.result = json.loads(outcome.get("result", "null"))
                self.ended.append(issued)
        return self.ended[known:]

    @property
    def paused(self):
        return any(isinstance(issued.operation, Pause) for issued in self.done(Pause, Resume)[-1:])

    def met_pause(self, issued):
        """Whether the graph was paused at any time while it was under way, so that it passed the waiting commands."""
        paused = False
        for each in self.done(Pause, Resume):
            if each.commit <= issued.commit and (isinstance(each.operation, Pause) or each.commit <= issued.began):
                paused = isinstance(each.operation, Pause)
        return paused

    def met_move(self, issued):
        """Whether vertices may have gone from a shard that it had not reached yet to one that it had."""
        return any(issued.began < each.commit <= issued.commit for each in self.done(Move, Rescale))

    def done(self, *kinds):
        return [issued for issued in self.ended if issued.done and isinstance(issued.operation, kinds)]
