"""Programs keep their promises in simulation, and the check notices when they are broken."""

import logging
from collections import Counter

import pytest

from chronograph.programs import parking
from tests.simulation.programming import ProgramWorld


def test_seeds(caplog, monkeypatch):
    caplog.set_level(logging.ERROR, "chronograph")
    faults = Counter()
    monkeypatch.setattr(parking, "CHUNK_ITEMS", 1)
    for seed in range(10):
        monkeypatch.setattr(parking, "LONG_ITEMS", 0 if seed % 2 else 100)
        try:
            faults += ProgramWorld(seed).run()
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert {"crash", "zombie", "failed request", "checkpoint"} <= set(faults)


def test_the_check_can_fail(monkeypatch):
    monkeypatch.setattr("chronograph.programs.stored.Stored._fetch", lambda self, key: None)
    with pytest.raises(Exception, match="in plain Python"):
        for seed in range(10):
            ProgramWorld(seed).run()
