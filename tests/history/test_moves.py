"""A graph that grows and moves its vertices answers like one that never did."""

import random
from itertools import islice

import pytest

import chronograph as cg
from chronograph.bases.stores import stores_at
from chronograph.history.periodic import Schedule
from chronograph.model.definition import Definition
from tests.pruning.play import VERTICES, changes, past, play, present, puppets, second, shape, table, watched


def everything(snapshot):
    traces = [
        [(depth, traced.vertex, traced.version, traced.state) for depth, traced in snapshot.trace(address).walk()]
        for address in VERTICES[:2]
        if snapshot.history(address)
    ]
    views = shape(snapshot.as_of(second(30))), shape(snapshot.window(second(10), second(50)))
    links = table(snapshot, "select * exclude recorded_at from edge_events")
    return present(snapshot), past(snapshot), traces, views, links


@pytest.mark.parametrize("seed", range(2))
def test_rescales_and_moves_change_no_answer(seed, tmp_path, request, monkeypatch):
    if seed:
        request.getfixturevalue("eager")
        monkeypatch.setattr("chronograph.history.extent._MERGED_GROUPS", 1)
    rng, url = random.Random(seed), tmp_path / "moved.chronograph"
    times = rng.sample(range(75), 75)
    with puppets().connect(":memory:") as still, puppets().connect(url) as g, cg.connect("puppets", url) as reader:
        live = [reader.watch(), still.watch(), *(each.watch(VERTICES[0]) for each in (reader, still))]
        pairs, partitions = [], 2
        for phase in range(5):
            play(rng, [still, g], times[15 * phase : 15 * phase + 15])
            pairs.append((still.snapshot(), reader.snapshot()))
            pairs[-1][1].save(str(phase))
            if phase in (1, 3):
                g.rescale(partitions := partitions + 1)
            for address in [VERTICES[0], *rng.sample(VERTICES, 3)]:
                g.move(address, rng.randrange(partitions))
            reader.snapshot().save(str(phase))
        assert sum(len(set(shards)) > 1 for shards in shards_of_steps(g).values()) > 4

        with cg.connect("puppets", url) as fresh:
            assert everything(pairs[-1][1]) == everything(pairs[-1][0])
            for old in fresh.snapshot("1"), fresh.snapshot(at=pairs[1][1].at), pairs[1][1]:
                assert old.states(VERTICES) == pairs[1][0].states(VERTICES)
            if not seed:
                assert everything(fresh.snapshot("1")) == everything(pairs[1][0])
        assert changes(pairs[0][1].diff(g.snapshot())) == changes(pairs[0][0].diff(still.snapshot()))
        assert watched(live[0]) == watched(live[1])
        assert watched(live[2]) == watched(live[3]) != {}
        moment = g.snapshot(at=pairs[1][1].history(VERTICES[1])[-1].recorded_at)
        for only in None, VERTICES[0]:
            assert watched(g.watch(only, since="0")) == watched(still.watch(only, since=pairs[0][0]))
            for address, seen in watched(g.watch(only, since=moment)).items():
                later = still.history(address)[len(moment.history(address)) :]
                assert [version for version, *_ in seen] == [step.version for step in later]

        Schedule(g.stored(), 10**6, None).save(pairs[2][1].position.at)
        assert [one.steps for one in g.snapshots() if one.periodic] == [sum(pairs[2][1].steps)]


def shards_of_steps(g):
    return dict(g.snapshot().sql('select vertex, list(shard) from "log/steps" group by all').fetchall())


def test_the_stores_at_any_moment_hold_each_vertex_once_and_in_its_place():
    rng = random.Random(0)
    with puppets().connect(":memory:") as g:
        for phase in range(4):
            play(rng, [g], range(8))
            g.rescale(3) if phase == 1 else g.move(VERTICES[phase], phase % 2)
        for (at,) in g.snapshot().sql("select distinct recorded_at from events order by all").fetchall():
            snapshot = g.snapshot(at=at)
            stores = list(stores_at(g.stored(), Definition("puppets"), snapshot.position))
            cells = [(address, cell.version) for store in stores for address, cell in store.cells.items()]
            assert sorted(cells) == [
                (address, len(history))
                for address in [*VERTICES, "puppet/unborn"]
                if (history := snapshot.history(address))
            ]
            for store in stores:
                assert all(other.place(address.encode()) == store.shard for address in store.cells for other in stores)


def test_a_watch_that_lags_keeps_each_vertex_in_order(connect, name):
    """The shard that a vertex leaves has a long backlog, and the one that it comes to has none."""
    g = connect(puppets(name, partitions=1))
    g.settle()
    watches = g.watch(), g.watch(VERTICES[0])
    for backlog, shard in (12, 1), (1, 0), (1, 1), (1, None):
        for _ in range(backlog):
            g.send(VERTICES[0], [["set", "large", "x" * 1500], ["set", "shard", shard]])
            g.settle()
        if backlog > 1:
            g.rescale(2)
        if shard is not None:
            g.move(VERTICES[0], shard)
    expected = [(step.version, step.state) for step in g.history(VERTICES[0])]
    assert len(expected) == 15
    for watch in watches:
        assert [(change.version, change.state) for change in islice(watch, 15)] == expected
