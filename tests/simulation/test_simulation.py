"""The promises hold in simulation, and the checks notice when they are broken on purpose."""

import logging
from collections import Counter

import pytest

from chronograph.engine import progress
from chronograph.engine.inbox import Inbox
from chronograph.history import cut
from chronograph.model.errors import LogDamaged
from chronograph.wire.messages import PackedParcel, Parcel
from tests.simulation.checks import Violation
from tests.simulation.cluster import Cluster
from tests.simulation.log import SimulatedLog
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
    assert {"crash", "zombie", "failed request", "half-visible", "checkpoint", "clean stop", "clock jump"} <= set(
        faults
    )


def test_a_seed_replays_exactly():
    def transcript():
        world = World(3)
        world.run()
        return [(step.vertex, step.version, step.clock, step.commit) for step in world.recorded.everything()]

    assert transcript() == transcript()


def let_ousted_owners_commit(patch):
    patch.setattr(
        Cluster,
        "admits",
        lambda cluster, member, generation, admits=Cluster.admits: (
            admits(cluster, member, generation) or any(each.state == "open" for each in cluster.transactions)
        ),
    )


def restore_only_what_is_visible(patch):
    bounds = SimulatedLog.bounds
    patch.setattr(SimulatedLog, "bounds", lambda log, places, committed=False: bounds(log, places, committed=True))


def forget_which_messages_are_handled(patch):
    def receive(inbox, record, receive=Inbox.receive):
        parcel = PackedParcel(record.value()).unpack()
        if parcel.end <= inbox._admitted[parcel.source]:
            inbox._admit(Parcel(parcel.source, inbox._admitted[parcel.source], parcel.stamp, parcel.clock, parcel.rows))
        receive(inbox, record)

    patch.setattr(Inbox, "receive", receive)


def ignore_messages_on_their_way(patch):
    def take_reports(known, reports, take=progress.take_reports):
        take(known, reports)
        known.frontier = min(known.held)

    patch.setattr(progress, "take_reports", take_reports)


def cut_at_the_visible_ends(patch):
    patch.setattr(cut, "consistent", lambda shards: [marks[-1] for marks in shards])


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        (let_ousted_owners_commit, "block|lacks messages"),
        (restore_only_what_is_visible, "block|lacks messages"),
        (forget_which_messages_are_handled, "out of order|has handled"),
        (ignore_messages_on_their_way, "settle returned early"),
        (cut_at_the_visible_ends, "lacks its cause|not conserved"),
    ],
)
def test_the_checks_can_fail(monkeypatch, sabotage, words):
    sabotage(monkeypatch)
    with pytest.raises((Violation, LogDamaged), match=words):
        for seed in range(2000):
            World(seed).run()
