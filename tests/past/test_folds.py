import random
from collections.abc import Mapping

import pytest

import chronograph as cg

from .test_diff import PUPPETS, script


def collect(*arguments):
    *seen, acc = arguments
    acc["seen"].append(seen)
    return acc


@pytest.mark.parametrize("fold", ["fold_events", "fold_commands"])
def test_a_kind_folds_as_each_of_its_vertices_does(world, eager, fold):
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
    assert snapshot.database._root is None, "DuckDB cannot sort wide states within its memory limit"
    assert getattr(snapshot, fold)("nobody", collect, initial) == {}
    with pytest.raises(cg.InvalidValue, match="no kind"):
        getattr(snapshot, fold)("puppet/1", collect, initial)


@pytest.mark.parametrize("sealed", [False, True])
def test_large_tables_that_a_fold_keeps_stay_right(request, monkeypatch, world, sealed):
    monkeypatch.setattr("chronograph.history.timeline.COPIED_ENTRIES_MAX", 0)
    if sealed:
        request.getfixturevalue("eager")
    rng = random.Random(1)
    for _ in range(3):
        snapshot = world.run(*((rng.choice(PUPPETS[:2]), script(rng)) for _ in range(40)))

    def look_back(old, new, seen):
        for state in seen[:1]:
            [len(value) for value in (state or {}).values() if isinstance(value, Mapping)]
        return [*seen, new]

    assert snapshot.fold_events("puppet", look_back, []) == {
        address: [step.state for step in snapshot.history(address) if not step.error] for address in PUPPETS[:2]
    }
