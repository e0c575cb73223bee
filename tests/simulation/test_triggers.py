"""Triggers and accumulators keep their promises in simulation, and the checks notice when they are broken."""

import logging
from collections import Counter

import pytest

from chronograph.engine import store
from chronograph.triggers import accumulators, reactions
from tests.simulation.checks import Violation
from tests.simulation.triggering import TriggerWorld


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "chronograph")


def test_seeds():
    faults = Counter()
    for seed in range(30):
        try:
            faults += TriggerWorld(seed).run()
        except Exception as error:
            raise AssertionError(f"replay with TriggerWorld({seed}).run()") from error
    assert {"crash", "zombie", "checkpoint", "retract", "accumulate", "gathered links"} <= set(faults)


def keep_what_is_out_of_date(patch):
    def put_by(*arguments, put_by=accumulators.Accumulator.put_by):
        change = put_by(*arguments)
        del change.memos[1:]
        return change

    patch.setattr(accumulators.Accumulator, "put_by", put_by)


def take_nothing_back(patch):
    patch.setattr(reactions, "take_back", lambda v: None)


def restore_no_memos(patch):
    patch.setattr(store.Store, "memo_of", lambda store, cell, name: {})


@pytest.mark.parametrize("sabotage", [keep_what_is_out_of_date, take_nothing_back, restore_no_memos])
def test_the_checks_can_fail(monkeypatch, sabotage):
    sabotage(monkeypatch)
    with pytest.raises((Violation, KeyError), match=r"wrong|round"):
        for seed in range(200):
            TriggerWorld(seed, ordered=False).run()
