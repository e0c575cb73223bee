"""Control operations, drawn by the seed among the work and the faults of any other world."""

from collections import Counter
from unittest.mock import patch

import msgspec

from chronograph.log.epochs import write_markers
from chronograph.model import operations as built_in
from chronograph.model.values import encode
from chronograph.wire.commands import MARK
from chronograph.wire.control import Cancel, Order, Ticket
from tests.simulation import controlled, operations, stamped
from tests.simulation.checks import Violation, in_order
from tests.simulation.notifying import ACTORS, LOADED, NotifyingWorld
from tests.simulation.operations import Issued, Outcomes
from tests.simulation.programming import ProgramWorld
from tests.simulation.triggering import NODES, TriggerWorld
from tests.simulation.world import ROUNDS_TO_CONVERGE, World

_SHARDS_MAX = 7
_PATIENT = 1e6


class Controlled(World):
    """It goes before a world's class. An operation takes many batches, so these runs are longer."""

    actions = 500

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        for operation in operations.USERS:
            self.definition.operation(operation)
        self.outcomes = Outcomes(self.cluster.partitions[self.topics.control, 0])
        self.at_once = self.rng.choice((1, 2, 3, 6))
        self.cluster.denies_growth = lambda: self.chance("growth denied", 0.7)
        self._routes = self.graph.partitions

    def movable(self):
        """Addresses of the workload's vertices."""
        raise NotImplementedError

    @property
    def routes(self):
        """Clients learn late that the graph has grown."""
        return self._routes

    def run(self):
        with patch("chronograph.runtime.closer.MARKER_SECONDS", self.rng.choice((0.002, 0.05))):
            return super().run()

    def act(self):
        self.hear()
        chance = self.rng.random()
        if chance < 0.07 and len(self.outcomes.issued) - len(self.outcomes.ended) < self.at_once:
            self.issue(self.draw_operation(), impatient=self.rng.random() < 0.2)
        elif 0.07 < chance < 0.1:
            self.follow_up()
        elif chance < 0.65:
            self.hurry()
        else:
            super().act()

    def hurry(self):
        self.work()
        if self.rng.random() < 0.5:
            self.cluster.write_markers(30)

    def choices(self):
        """Operations, each with its weight."""
        rng, shards = self.rng, self.graph.partitions
        movable = self.movable()
        moves = {
            address: rng.randrange(shards) for address in rng.sample(movable, min(len(movable), rng.randint(1, 4)))
        }
        return [
            (operations.Census(), 4),
            (rng.choice((operations.Roll, operations.UrgentRoll))(), 2),
            (rng.choice((operations.Spoil(), operations.SpoilCut(rng.randrange(shards + 1)))), 2),
            (built_in.Set("rate", len(self.outcomes.issued)), 2),
            (rng.choice((built_in.Checkpoint, operations.SavedCut))(), 2),
            (built_in.Pause(), 1.5),
            (built_in.Resume(), 15 if self.outcomes.paused else 0.5),
            (built_in.Move(moves), 4),
            (built_in.Rescale(min(_SHARDS_MAX, shards + rng.choice((0, 1, 1, 2)))), 3),
        ]

    def draw_operation(self):
        return self.rng.choices(*zip(*self.choices(), strict=True))[0]

    def issue(self, operation, impatient=False):
        """As a client does, which may die before it has written every marker."""
        rng, name = self.rng, type(operation).__name__
        name = name if name in self.definition.operations else f"cg.{name}"
        number = len(self.cluster.partitions[self.topics.control, 0].entries) + 1
        ticket = Ticket(
            Order(name, encode(operation).decode(), operation.blocking, operation.urgent),
            patience=rng.choice((0.05, 0.5, _PATIENT)) if impatient else _PATIENT,
            deadline=(self.cluster.now_ms + 300) * 1000 if impatient and rng.random() < 0.3 else None,
            partitions=operation.partitions_needed(),
            reply=controlled.token_of(number).decode(),
            marks=self.graph.partitions,
        )
        self.outcomes.issued[number] = Issued(operation, number, impatient, self.command_ends(), self.cluster.commits)
        self.enter(ticket)
        shards = rng.sample(range(self.graph.partitions), self.graph.partitions)
        if self.chance("caller died", 6):
            shards = shards[: rng.randrange(len(shards))]
        write_markers(self.graph, number, () if operation.urgent else shards, MARK)

    def enter(self, entry):
        self.cluster.append((self.topics.control, 0), None, msgspec.json.encode(entry), None)

    def command_ends(self):
        return [
            len(self.cluster.partitions[self.topics.commands, shard].entries) for shard in range(self.cluster.shards)
        ]

    def follow_up(self):
        """A caller gives up, perhaps too late, or a client looks at the graph again."""
        if impatient := [issued for issued in self.outcomes.issued.values() if issued.impatient]:
            self.enter(Cancel(self.rng.choice(impatient[-3:]).number))
        self.graph.entries()
        if self.rng.random() < 0.3:
            self._routes = self.graph.partitions

    def hear(self):
        for issued in self.outcomes.catch_up():
            issued.heard = self.command_ends()
            self.ended(issued)

    def ended(self, issued):
        self.faults[
            "timed out" if issued.timed_out else "failed" if issued.error else type(issued.operation).__name__
        ] += 1

    def converge(self):
        """All operations end, in a paused graph too. Then it is resumed, and the other work must end."""
        self.danger = 0.0
        self.await_outcomes()
        self.issue(built_in.Resume())
        self.await_outcomes()
        self.graph.entries()
        super().converge()

    def await_outcomes(self):
        for _ in range(2 * ROUNDS_TO_CONVERGE):
            self.pass_time()
            self.hear()
            if len(self.outcomes.ended) == len(self.outcomes.issued):
                return
        raise Violation("an operation hangs")

    def is_calm(self):
        return super().is_calm() and not any(
            store.agenda.stage or store.agenda.waiting or store.agenda.checkpoints for store in self.stores()
        )

    def check(self):
        cluster, outcomes, stores = self.cluster, self.outcomes, self.stores()
        self.hear()
        steps = in_order(stamped.read_steps(cluster, self.topics))
        controlled.check_outcomes(outcomes, cluster.partitions[self.topics.replies, 0].committed(), cluster.shards)
        controlled.check_cuts(outcomes, steps)
        controlled.check_pauses(outcomes, self.pausable(steps))
        controlled.check_settings(outcomes, stores, steps)
        self.graph.entries()
        controlled.check_restores(cluster, self.graph, self.definition, stores)
        super().check()
        self.faults += Counter(grown=cluster.shards > self.graph.first_partitions)

    def pausable(self, steps):
        return steps


class ControlledNotifyingWorld(Controlled, NotifyingWorld):
    def movable(self):
        return ACTORS + LOADED


class ControlledTriggerWorld(Controlled, TriggerWorld):
    def movable(self):
        return NODES


class ControlledProgramWorld(Controlled, ProgramWorld):
    def movable(self):
        return sorted({address for store in self.stores() for address in store.cells})
