"""Reads the topics of the graph's ingress functions. Partition p belongs to shard p modulo the number of shards."""

import logging
from collections.abc import Mapping, Sequence

from chronograph.engine.engine import ROUND_ROWS, Engine
from chronograph.log.patience import within
from chronograph.log.protocol import Bounds, Log, Reader
from chronograph.log.reading import read
from chronograph.model.errors import Denied, LogDamaged, LogError, Timeout
from chronograph.model.outside import IngressSpec
from chronograph.wire.messages import input_name
from chronograph.wire.records import Place, Record

_SURVEY_SECONDS = 5.0
"""How soon a new topic or partition is found, unless somebody settles."""
_LOOK_SECONDS = 3.0
"""How long steps may have to wait for a topic that does not answer. It is then left alone until the next survey."""
_DRY_SECONDS = 0.05
"""How long a `settle` waits for records before it looks whether only markers are left."""
_GAP_OFFSETS = 10_000
_GONE = Bounds(0, 0)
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
        self._now = self._resume_at = float("-inf")
        self._trouble = ""
        """What the readers last raised, if they have brought nothing since."""
        self._incarnations: dict[str, str] = {}
        self._absent: set[str] = set()
        self._stale = False
        self._closing: dict[int, int] = {}
        """The epoch that each shard closes once all records below `_ends` are taken."""
        self._ends: dict[Place, int] = {}
        self._dry = False
        """Whether the reader had nothing when it was last asked."""
        self._dry_since = 0.0
        self._stood: dict[Place, int] = {}
        """The positions at the last survey."""
        self._records_at: dict[Place, int] = {}
        """Offsets that are known to hold a record."""

    def position(self, place: Place) -> int:
        """Any thread may ask, so a survey may just have dropped the place."""
        start = self.bounds.get(place, _GONE).start
        return self._engine.shard_of_input(place[1]).ledger.ingress.get(input_name(*place), start)

    def take(self) -> Sequence[Record]:
        try:
            with within(_LOOK_SECONDS):
                records = self.reader.take(ROUND_ROWS) if self.reader else ()
        except LogError as error:
            self._start_again(error)
            return ()
        self._dry = not records
        if records:
            self._trouble = ""
        return records

    def _start_again(self, error: LogError) -> None:
        """The survey tells what became of the records. If it did not the last time, to go on at once would spin."""
        self._stale, self._survey_at = True, float("-inf")
        self.close()
        if isinstance(error, Denied) or str(error) == self._trouble:
            self._back_off(error)
        self._trouble = str(error)

    def _back_off(self, error: Exception) -> None:
        """These topics are not ours: they come, go and lose their leaders, and the rest of the graph goes on."""
        topics = ", ".join(self._specs)
        if isinstance(error, Denied):
            raise Denied(f"{error}; ingress needs the right to read {topics}") from None
        _logger.warning("Ingress from %s waits, and will try again: %s", topics, error)
        self._survey_at, self._resume_at = float("-inf"), self._now + _SURVEY_SECONDS

    def hold(self) -> None:
        """Leave in the log what must wait for an epoch to end."""
        if self.reader:
            self.reader.hold([place for place in self.bounds if self._engine.crowded_input(place[1])])

    def tend(self, now: float) -> None:
        """Call it between batches."""
        self._now = now
        if now < self._resume_at:
            return
        try:
            with within(_LOOK_SECONDS):
                self._tend(now)
        except LogDamaged:
            raise
        except (LogError, Timeout) as error:
            self._back_off(error)

    def _tend(self, now: float) -> None:
        shards = self._engine.shards
        beginning = not self._closing and any(shard.rounds.is_closing for shard in shards.values())
        if beginning or now > self._survey_at:
            self._survey()
            self._survey_at = now + _SURVEY_SECONDS
            stood, self._stood = self._stood, {place: self.position(place) for place in self.bounds}
            if not beginning:
                self._pass_markers([place for place, at in self._stood.items() if stood.get(place) == at])
            # A topic that was deleted meanwhile will never reach its old end.
            self._ends = {
                place: bounds.end if beginning else min(bounds.end, self._ends.get(place, 0))
                for place, bounds in self.bounds.items()
            }
        if beginning:
            self._closing = {index: shard.ledger.closing for index, shard in shards.items() if shard.rounds.is_closing}
        if beginning or not self._dry:
            self._dry_since = now
        elif self._closing and now > self._dry_since + _DRY_SECONDS:
            self._pass_markers([place for place, end in self._ends.items() if self.position(place) < end])
        behind = (place for place, end in self._ends.items() if self.position(place) < end)
        if self._closing and not any(self._engine.shard_of_input(place[1]).index in self._closing for place in behind):
            for index, epoch in self._closing.items():
                shards[index].rounds.close(epoch)
            self._closing = {}

    def _pass_markers(self, places: list[Place]) -> None:
        """Transactions' markers take offsets. Left unpassed, they would look like lost records once they expire.

        A reader that is waited on cannot tell: it may stand past a record that it has not handed over yet.
        """
        gaps = {
            place: (position, min(bounds.end, position + _GAP_OFFSETS))
            for place, bounds in self._log.bounds(places, committed=True).items()
            if bounds.start <= (position := self.position(place)) < bounds.end
            and self._records_at.get(place) != position
        }
        firsts: dict[Place, int] = {}
        try:
            for record in read(self._log, gaps):
                firsts.setdefault((record.topic(), record.partition()), record.offset())
                if len(firsts) == len(gaps):
                    break
        except LogDamaged as error:
            self._start_again(error)
            return
        self._records_at |= firsts
        for place, (position, end) in gaps.items():
            if (offset := firsts.get(place, end)) > position:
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
        known, self.bounds = self.bounds, self._look_up(places)
        self._stale |= known.keys() != self.bounds.keys()
        for place, bounds in self.bounds.items():
            self._stale |= self._check(place, bounds)
        if self._stale:
            self.close()
            self._records_at = {}
            for shard in engine.shards.values():
                shard.ingress.unread.clear()  # The new reader brings these again.
            self.reader = log.reader({place: self.position(place) for place in places}) if places else None
            self._stale = False

    def _look_up(self, places: list[Place]) -> dict[Place, Bounds]:
        """The bounds, of the very topics that `_incarnations` names."""
        while True:
            bounds = self._log.bounds(places)
            incarnations = {topic: self._log.incarnation(topic) for topic in dict(places)}
            if incarnations == self._incarnations:
                return bounds
            self._incarnations, self._stale = incarnations, True
            self.close()

    def _check(self, place: Place, bounds: Bounds) -> bool:
        """Returns whether the position had to be moved."""
        position, where = self.position(place), f"{place[0]} partition {place[1]}"
        shard, name = self._engine.shard_of_input(place[1]), input_name(*place)
        incarnation, harm = self._incarnations[place[0]], None
        read_from = shard.ledger.incarnations.get(name) if name in shard.ledger.ingress else None
        if incarnation and read_from and incarnation != read_from:
            harm = f"{where} was read up to offset {position}, and has since been deleted and created again"
        elif position < bounds.start:
            harm = f"offsets {position} to {bounds.start - 1} of {where} were deleted before they were read"
        elif position > bounds.end:
            harm = f"{where} ends before offset {position}, up to which it was read, so it was cut short"
        if harm is not None:
            if not self._specs[place[0]].skip_deleted:
                raise LogDamaged(f"{harm}; to go on from its start, pass skip_deleted=True to @graph.ingress")
            _logger.warning("Going on from the start: %s", harm)
            shard.ingress.advance(name, bounds.start)
        if incarnation:
            shard.ledger.incarnations[name] = incarnation  # It commits with the next position.
        return harm is not None

    def close(self) -> None:
        if self.reader is not None:
            self.reader.close()
            self.reader = None
