import json
import random

import jsonpatch
import msgspec
import pytest

import chronograph as cg
from chronograph.history.moment import Moment
from tests.history.world import Pay, rows

PUPPETS = [f"puppet/{n}" for n in range(8)]


def script(rng):
    other, label, key = rng.choice(PUPPETS), rng.choice(["", "x"]), rng.choice("ab")
    lines = [
        ["set", key, rng.choice([1, 1.0, True, "x" * 2000])],
        ["unset", key],
        ["store", "t", key, rng.randrange(2)],
        ["link", other, label, {"w": rng.randrange(2)}],
        ["link", other, label],
        ["unlink", other, label],
    ]
    return rng.choice([rng.choices(lines, k=3)] * 5 + [[["remove"]], [["fail"]]])


def contents(snapshot):
    states = rows(snapshot, "select id, state from vertices where state is not null")
    edges = rows(snapshot, "select source, target, label, props, count, time from edges")
    facts = {row[:3]: {"props": json.loads(row[3]), "count": row[4], "time": row[5]} for row in edges}
    return {id: json.loads(state) for id, state in states}, {
        key: json.loads(msgspec.json.encode(fact)) for key, fact in facts.items()
    }


def check(diff):
    for changes, old, new in zip((diff.vertices, diff.edges), contents(diff.before), contents(diff.after), strict=True):
        assert changes.added.keys() == new.keys() - old.keys()
        assert changes.removed.keys() == old.keys() - new.keys()
        assert changes.changed.keys() == {key for key in old.keys() & new.keys() if repr(old[key]) != repr(new[key])}
        for _, key, change in changes:
            assert (change.before, change.after) == (old.get(key), new.get(key))
            assert jsonpatch.apply_patch(change.before or {}, change.patch) == (change.after or {})


@pytest.mark.parametrize("seed", range(3))
def test_a_diff_is_the_difference_of_the_whole_views(make_world, request, seed):
    if seed:
        request.getfixturevalue("eager")
    rng, world = random.Random(seed), make_world()
    snapshots = [world.archive.snapshot()]
    snapshots += [world.run(*[(rng.choice(PUPPETS), script(rng)) for _ in range(count)]) for count in (40, 4, 10)]
    for first, second in (0, 1), (1, 2), (3, 2):
        diff = snapshots[first].diff(snapshots[second])
        assert diff.before is snapshots[min(first, second)]
        check(diff)
    assert not snapshots[2].diff(snapshots[2])


def test_edges_go_and_return_with_their_target(world):
    linked = world.run(("puppet/a", [["link", "puppet/b"]]))
    gone = world.run(("puppet/b", []), ("puppet/b", [["remove"]]))
    back = world.run(("puppet/b", []))
    edge = "puppet/a", "puppet/b", ""
    assert (list(linked.diff(gone).edges.removed), len(linked.diff(gone))) == ([edge], 1)
    assert [row[:5] for row in gone.diff(back).rows()] == [
        ("added", "vertex", "puppet/b", None, None),
        ("added", "edge", *edge),
    ]


def test_cuts_that_cross(world):
    whole = world.run(*[(address, [["link", "x/y"]]) for address in PUPPETS])

    def only(parity):
        steps = tuple(count * (shard % 2 == parity) for shard, count in enumerate(whole.steps))
        position = msgspec.structs.replace(whole.position, steps=steps)
        return Moment(whole.cache, whole.database, None, position, None)

    diff = only(0).diff(only(1))
    assert diff.vertices.added and diff.vertices.removed
    assert len(diff.vertices) == len(diff.edges) == len(PUPPETS)


def test_only_two_snapshots_of_one_graph_compare(world, awkward):
    snapshot = awkward.snapshot()
    with pytest.raises(cg.InvalidValue, match="different graphs"):
        snapshot.diff(world.run(("account/a", Pay(1))))
    with pytest.raises(cg.InvalidValue, match="takes a snapshot"):
        snapshot.diff("name")
