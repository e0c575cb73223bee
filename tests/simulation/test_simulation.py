"""The promises hold in simulation, and the checks notice when they are broken on purpose."""

import logging
import re
from collections import Counter

import pytest

from chronograph.engine import progress
from chronograph.engine.inbox import Inbox
from chronograph.engine.rounds import Rounds
from chronograph.history import cut
from chronograph.model.errors import LogDamaged
from chronograph.runtime.tenure import Tenure
from chronograph.wire.messages import PackedParcel, Parcel
from chronograph.wire.stamps import NEVER
from tests.simulation.checks import Violation
from tests.simulation.cluster import Cluster
from tests.simulation.log import SimulatedLog
from tests.simulation.ousting import OustingWorld
from tests.simulation.outside import ORDERS, StandIn
from tests.simulation.world import World, simulate


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "chronograph")


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_seeds(first):
    faults = Counter()
    for seed in range(first, first + 50):
        try:
            faults += simulate(seed)
        except Exception as error:
            raise AssertionError(f"replay with: python -m tests.simulation {seed}") from error
    assert {"crash", "zombie", "failed request", "half-visible", "checkpoint", "clean stop"} <= set(faults)
    assert {"clock jump", "stray transaction", "call run again"} <= set(faults)


def test_a_seed_replays_exactly():
    def transcript():
        world = World(3)
        world.run()
        return [(step.vertex, step.version, step.clock, step.commit) for step in world.recorded.everything()]

    assert transcript() == transcript()


def restore_only_what_is_visible(patch):
    def bounds(log, places, committed=False, bounds=SimulatedLog.bounds):
        places = list(places)
        return bounds(log, places, committed=committed or all(topic != ORDERS for topic, _ in places))

    patch.setattr(SimulatedLog, "bounds", bounds)


def forget_which_messages_are_handled(patch):
    def receive(inbox, record, receive=Inbox.receive):
        parcel = PackedParcel(record.value()).unpack()
        if parcel.end <= inbox._admitted[parcel.source]:
            inbox._admit(Parcel(parcel.source, inbox._admitted[parcel.source], parcel.stamp, parcel.clock, parcel.rows))
        return receive(inbox, record)

    patch.setattr(Inbox, "receive", receive)


def ignore_messages_on_their_way(patch):
    def take_reports(known, reports, take=progress.take_reports):
        take(known, reports)
        known.frontier = min(known.held)

    patch.setattr(progress, "take_reports", take_reports)


def cut_at_the_visible_ends(patch):
    patch.setattr(cut, "consistent", lambda shards: [marks[-1] for marks in shards])


def start_calls_before_their_commit(patch):
    def write(tenure, batch):
        tenure._outside.committed(batch)
        return tenure._member.commit(batch.records, batch.offsets)

    patch.setattr(Tenure, "_write", write)


def settle_without_pending_calls(patch):
    patch.setattr(Rounds, "held", NEVER)


def forget_the_cursor(patch):
    def start(effects, world, definition, uuid, cursors, wake, start=StandIn.__init__):
        start(effects, world, definition, uuid, dict.fromkeys(cursors), wake)

    patch.setattr(StandIn, "__init__", start)


def complaint(seed, world=World):
    """A sabotage may trip other checks first, on some seeds."""
    try:
        world(seed).run()
    except (Violation, LogDamaged) as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        (restore_only_what_is_visible, "block|lacks messages"),
        (forget_which_messages_are_handled, "out of order|has handled"),
        (ignore_messages_on_their_way, "settle returned early"),
        (cut_at_the_visible_ends, "lacks its cause|not conserved"),
        (start_calls_before_their_commit, "started uncommitted"),
        (settle_without_pending_calls, "settle returned early"),
        (forget_the_cursor, "steps, not|lost or repeated"),
    ],
)
def test_the_checks_can_fail(monkeypatch, sabotage, words):
    sabotage(monkeypatch)
    assert any(re.search(words, complaint(seed)) for seed in range(300))


def test_only_its_generation_keeps_an_ousted_owner_from_committing(monkeypatch):
    def admits(cluster, member, generation, admits=Cluster.admits):
        return admits(cluster, member, generation) or any(each.state == "open" for each in cluster.transactions)

    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "admits", admits)
        seed = next(seed for seed in range(10) if re.search("block|lacks messages", complaint(seed, OustingWorld)))
    assert OustingWorld(seed).run()["zombie"]
