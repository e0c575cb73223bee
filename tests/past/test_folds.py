import random

import pytest

import chronograph as cg

from .test_diff import PUPPETS, script


def collect(*arguments):
    *seen, acc = arguments
    acc["seen"].append(seen)
    return acc


@pytest.mark.parametrize("fold", ["fold_events", "fold_commands"])
def test_a_kind_folds_as_each_of_its_vertices_does(world, eager, monkeypatch, fold):
    monkeypatch.setattr("chronograph.history.streaming._BATCH_ROWS", 5)
    rng = random.Random(0)
    sends = [(rng.choice([*PUPPETS, "twin/a"]), script(rng)) for _ in range(100)]
    snapshot = world.run(*sends, ("puppet/failed", [["fail"]]), ("puppet0/a", cg.Put({})))
    world.run(*sends)
    initial = {"seen": []}
    assert getattr(snapshot, fold)("puppet", collect, initial) == {
        address: getattr(snapshot.history(address), fold)(collect, {"seen": []})
        for address in [*PUPPETS, "puppet/failed"]
    }
    assert initial == {"seen": []}
    assert getattr(snapshot, fold)("nobody", collect, initial) == {}
    with pytest.raises(cg.InvalidValue, match="no kind"):
        getattr(snapshot, fold)("puppet/1", collect, initial)
