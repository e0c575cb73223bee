"""Logical time keeps its promises in simulation, and the checks notice when they are broken on purpose."""

import logging
from collections import Counter

import pytest

from chronograph.engine import progress
from chronograph.engine.before import Before
from chronograph.engine.engine import Engine
from chronograph.engine.rounds import Rounds
from chronograph.engine.timers import Timers
from chronograph.runtime.closer import Closer
from tests.simulation.checks import Violation
from tests.simulation.notifying import NotifyingWorld
from tests.simulation.test_simulation import ignore_messages_on_their_way


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "chronograph")


@pytest.mark.parametrize("first", [0, 40])
def test_seeds(first):
    seen = Counter()
    for seed in range(first, first + 40):
        try:
            seen += NotifyingWorld(seed).run()
        except Exception as error:
            raise AssertionError(f"replay with NotifyingWorld({seed}).run()") from error
    assert {"crash", "zombie", "checkpoint", "client died"} <= set(seen)
    assert {"round", "quiet", "merged", "called off", "answered"} <= set(seen)


def follow_the_fastest_shard(patch):
    def take_reports(known, reports, take=progress.take_reports):
        take(known, reports)
        known.frontier = max(known.frontier, *known.held)

    patch.setattr(progress, "take_reports", take_reports)


def forget_notifications_cut_off_by_a_deadline(patch):
    def put_back(timers, unrun, put_back=Timers.put_back):
        for timer in unrun:
            if timer.op == "notify":
                timers._cancel(timer.address, timer.name)
        put_back(timers, unrun)

    patch.setattr(Timers, "put_back", put_back)


def set_each_notification_twice(patch):
    def set_twice(timers, timer, set=Timers.set):
        set(timers, timer)
        if timer.op == "notify" and not timer.name.endswith("again"):
            set(timers, timer._replace(name=f"{timer.name} again"))

    patch.setattr(Timers, "set", set_twice)


def learn_nothing_from_messages(patch):
    patch.setattr(Rounds, "deduce", lambda rounds, stamp: None)


def admit_commands_at_once(patch):
    patch.setattr(Rounds, "admitting", True)
    patch.setattr(Rounds, "deduce", lambda rounds, stamp: None)


def read_on_past_a_marker(patch):
    patch.setattr(Rounds, "taking_commands", Rounds.admitting)


def show_the_latest_tables(patch):
    patch.setattr(Before, "keep_tables", lambda *_: None)


def supply_no_markers(patch):
    patch.setattr(Closer, "_supply", lambda closer: float("inf"))


def close_no_epochs(patch):
    patch.setattr(Closer, "_close", lambda closer: float("inf"))


def let_a_waiting_shard_block_ingress(patch):
    patch.setattr(Engine, "wants_ingress", lambda engine: not any(s.ingress.unread for s in engine.shards.values()))


@pytest.mark.parametrize(
    ("sabotage", "options", "words"),
    [
        (ignore_messages_on_their_way, {"ordered": False}, "notification is early"),
        (follow_the_fastest_shard, {"ordered": False}, "notification is early"),
        (forget_notifications_cut_off_by_a_deadline, {}, "notification is lost"),
        (set_each_notification_twice, {}, "comes twice"),
        (learn_nothing_from_messages, {"ordered": False}, "came before the notification"),
        (admit_commands_at_once, {"ordered": True}, "ordered epochs overlap"),
        (read_on_past_a_marker, {"epoch_every": None, "ingress": True}, "in the wrong epoch"),
        (show_the_latest_tables, {"ordered": True}, "get differs from history"),
        (supply_no_markers, {"epoch_every": None}, "hangs"),
        (close_no_epochs, {"epoch_every": 0.05}, "hangs"),
        (let_a_waiting_shard_block_ingress, {"ordered": True, "ingress": True}, "hangs"),
    ],
)
def test_the_checks_can_fail(monkeypatch, sabotage, options, words):
    sabotage(monkeypatch)
    with pytest.raises(Violation, match=words):
        for seed in range(200):
            NotifyingWorld(seed, **options).run()
