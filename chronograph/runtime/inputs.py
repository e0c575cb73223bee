"""Reads the topics of the graph's ingress functions. Partition p belongs to shard p modulo the number of shards."""

import logging
from collections.abc import Mapping, Sequence

from chronograph.engine.engine import ROUND_ROWS, Engine
from chronograph.log.protocol import Bounds, Log, Reader
from chronograph.model.errors import LogDamaged
from chronograph.model.outside import IngressSpec
from chronograph.wire.messages import input_name
from chronograph.wire.records import Place, Record

_SURVEY_SECONDS = 5.0
"""How soon a new topic or partition is found, unless somebody settles."""
_logger = logging.getLogger("chronograph")


class Inputs:
    def __init__(self, log: Log, specs: Mapping[str, IngressSpec], engine: Engine) -> None:
        self.reader: Reader | None = None
        self.bounds: dict[Place, Bounds] = {}
        """As last seen."""
        self._log = log
        self._specs = specs
        self._engine = engine
        self._survey_at = float("-inf")
        self._absent: set[str] = set()
        self._stale = False
        self._closing: dict[int, int] = {}
        """The epoch that each shard closes once it has taken all records below `bounds`."""

    def position(self, place: Place) -> int:
        return self._engine.shard_of_input(place[1]).ledger.ingress.get(input_name(*place), self.bounds[place].start)

    def take(self) -> Sequence[Record]:
        try:
            return self.reader.take(ROUND_ROWS) if self.reader else ()
        except LogDamaged:
            self._stale, self._survey_at = True, float("-inf")  # The survey tells what became of the records.
            self.close()
            return ()

    def hold(self) -> None:
        """Leave in the log what must wait for an epoch to end."""
        if self.reader:
            self.reader.hold([place for place in self.bounds if self._engine.crowded_input(place[1])])

    def tend(self, now: float) -> None:
        """Call it between batches."""
        shards = self._engine.shards
        if not self._closing:
            self._closing = {index: shard.ledger.closing for index, shard in shards.items() if shard.rounds.is_closing}
            if self._closing:
                self._survey_at = float("-inf")
        surveying = now > self._survey_at
        if self.reader and (surveying or self._closing) and self._engine.wants_ingress():
            self._pass_markers(self.reader)
        if surveying:
            self._survey()
            self._survey_at = float("inf") if self._closing else now + _SURVEY_SECONDS
        behind = (place for place, bounds in self.bounds.items() if self.position(place) < bounds.end)
        if self._closing and not any(self._engine.shard_of_input(place[1]).index in self._closing for place in behind):
            for index, epoch in self._closing.items():
                shards[index].rounds.close(epoch)
            self._closing, self._survey_at = {}, now + _SURVEY_SECONDS

    def _pass_markers(self, reader: Reader) -> None:
        """Transactions' markers take offsets. Left unpassed, they would look like lost records once they expire."""
        for place in self.bounds:
            if not self._engine.shard_of_input(place[1]).ingress.unread:
                self._advance(place, reader.position(place))

    def _advance(self, place: Place, offset: int) -> None:
        if offset > self.position(place):
            self._engine.shard_of_input(place[1]).ingress.advance(input_name(*place), offset)

    def _survey(self) -> None:
        log, engine = self._log, self._engine
        found = log.partition_counts(self._specs)
        for topic in self._specs.keys() - found.keys() - self._absent:
            _logger.warning("The ingress topic %s does not exist yet; it will be read once it does", topic)
        self._absent = self._specs.keys() - found.keys()
        places = [
            (topic, index) for topic, count in found.items() for index in range(count) if engine.reads_input(index)
        ]
        known, self.bounds = self.bounds, log.bounds(places)
        for place, bounds in self.bounds.items():
            self._stale |= self._check(place, bounds)
        if self._stale or known.keys() != self.bounds.keys():
            self.close()
            self._stale = False
            for shard in engine.shards.values():
                shard.ingress.unread.clear()  # The new reader brings these again.
            self.reader = log.reader({place: self.position(place) for place in places}) if places else None

    def _check(self, place: Place, bounds: Bounds) -> bool:
        """Returns whether the position had to be moved."""
        position, where = self.position(place), f"{place[0]} partition {place[1]}"
        if bounds.start <= position <= bounds.end:
            return False
        if position < bounds.start:
            harm = f"offsets {position} to {bounds.start - 1} of {where} were deleted before they were read"
        else:
            harm = f"{where} ends at offset {bounds.end}, but was read up to {position}, so it was created again"
        if not self._specs[place[0]].skip_deleted:
            raise LogDamaged(f"{harm}; to go on from its start, pass skip_deleted=True to @graph.ingress")
        _logger.warning("Going on from the start: %s", harm)
        self._engine.shard_of_input(place[1]).ingress.advance(input_name(*place), bounds.start)
        return True

    def close(self) -> None:
        if self.reader is not None:
            self.reader.close()
            self.reader = None
