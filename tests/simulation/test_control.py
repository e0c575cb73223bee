"""The control plane keeps its promises in simulation, and the checks notice when they are broken on purpose."""

import logging
import re
from collections import Counter

import pytest

from chronograph.engine import image
from chronograph.engine.conducting import Conductor
from chronograph.engine.duties import Duties
from chronograph.engine.handover import Handover
from chronograph.engine.rounds import Rounds
from chronograph.engine.store import Store
from chronograph.runtime.closer import Closer
from tests.simulation.checks import Violation
from tests.simulation.worlds import WORLDS


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "chronograph")


@pytest.mark.parametrize(
    ("world", "count"), [("control", 20), ("control-epochs", 24), ("control-triggers", 8), ("control-programs", 8)]
)
def test_seeds(world, count):
    seen = Counter()
    for seed in range(count):
        try:
            seen += WORLDS[world](seed).run()
        except Exception as error:
            raise AssertionError(f"replay with: python -m tests.simulation {seed} --world {world}") from error
    assert {"crash", "zombie", "caller died", "timed out", "failed", "Census", "Move", "grown"} <= set(seen)


def cut_without_draining(patch):
    patch.setattr(Conductor, "_is_drained", lambda conductor, run: True)


def take_in_commands_during_a_pause(patch):
    patch.setattr(Rounds, "admitting", property(lambda rounds: not rounds._shard.store.agenda.stage))


def send_for_a_failed_operation(patch):
    def release(duties, number, release=Duties._release):
        if duties._agenda.stage == "cut" and duties._holder.number == number:
            duties._agenda.stage = "applied"
        release(duties, number)

    patch.setattr(Duties, "_release", release)


def keep_what_was_handed_over(patch):
    patch.setattr(Store, "forget", lambda store, addresses: None)


def log_no_arrivals(patch):
    patch.setattr(Handover, "take_page", lambda handover, page: image.load(handover._shard.store, page))


def supply_no_markers(patch):
    patch.setattr(Closer, "_mark", lambda closer: float("inf"))


def complaint(seed):
    """A sabotage may break other things first, on some seeds."""
    try:
        WORLDS["control"](seed).run()
    except Exception as error:
        return str(error) if isinstance(error, Violation) else ""
    return ""


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        (cut_without_draining, "at a cut"),
        (take_in_commands_during_a_pause, "during a pause"),
        (send_for_a_failed_operation, "failed operation sent"),
        (keep_what_was_handed_over, "two shards|does not belong"),
        (log_no_arrivals, "restored store differs|on no shard"),
        (supply_no_markers, "operation hangs"),
    ],
)
def test_the_checks_can_fail(monkeypatch, sabotage, words):
    sabotage(monkeypatch)
    assert any(re.search(words, complaint(seed)) for seed in range(300))
