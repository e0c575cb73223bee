import operator
import random
from functools import partial

import networkx as nx
import pytest

import chronograph as cg
from benchmarks.computing import PATHS, SOURCE, build, pagerank, shortest_paths


@pytest.fixture
def g():
    with cg.connect("shifting", ":memory:") as g:
        yield g


def settled(g):
    g.settle()
    return g.snapshot()


def firsts(run):
    return {address: value[0] for address, value in run.values.items() if value}


def network(snap):
    graph = nx.DiGraph()
    graph.add_nodes_from(address for (address,) in snap.sql("select id from vertices").fetchall())
    graph.add_weighted_edges_from(snap.sql("select source, target, (props->>'length')::int from edges").fetchall())
    return graph


def exact_distances(graph):
    return nx.single_source_dijkstra_path_length(graph, SOURCE) if SOURCE in graph else {}


def assert_ranks(run, graph, within):
    ranks = firsts(run)
    total = sum(ranks.values())
    exact = nx.pagerank(graph, weight=None, tol=1e-13, max_iter=1000)
    assert {address: rank / total for address, rank in ranks.items()} == pytest.approx(exact, rel=within)


@pytest.fixture(scope="module")
def one_percent():
    with cg.connect("large", ":memory:") as g:
        yield build(g, 2000, 5)


def cold_and_shifted(snapshots, compute, **options):
    calls = []

    def counted(v, messages):
        calls[-1] += 1
        compute(v, messages)

    before, after = snapshots
    calls.append(0)
    cold = after.pregel(counted, **options)
    calls.append(0)
    run = before.pregel(counted, **options)
    stale = firsts(run)
    calls.append(0)
    run.shift(after).resume()
    assert 0 < calls[2] <= calls[0] / 3
    assert stale != pytest.approx(firsts(cold), rel=0.05)
    return cold, run


def test_pagerank_after_a_small_change_takes_a_third_of_the_calls(one_percent):
    cold, run = cold_and_shifted(one_percent, pagerank, combine=operator.add)
    assert firsts(run) == pytest.approx(firsts(cold), rel=2e-3)
    assert_ranks(run, network(one_percent[1]), 2e-3)


def test_shortest_paths_after_a_small_change_take_a_third_of_the_calls(one_percent):
    cold, run = cold_and_shifted(one_percent, shortest_paths, **PATHS)
    assert firsts(run) == firsts(cold) == exact_distances(network(one_percent[1]))


def test_any_changes_and_pauses_end_at_the_right_answer(g):
    """Cycles of length 0, loops, and vertices that are removed and come back. Runs move in both directions."""
    rng = random.Random(5)
    snapshots = []
    for changes in (40, 4, 4, 8, 8, 20):
        for _ in range(changes):
            source, target = (f"node/{rng.randrange(12)}" for _ in "st")
            if (dice := rng.random()) < 0.6:
                g.link(source, target, props={"length": rng.randrange(4)})
            elif dice < 0.9:
                g.unlink(source, target)
            else:
                g.remove(source)
        snapshots.append((snap := settled(g), network(snap)))
    assert len({frozenset(graph) for _, graph in snapshots}) > 1
    ranking = snapshots[0][0].pregel(partial(pagerank, tolerance=1e-10), operator.add, 1)
    paths = snapshots[0][0].pregel(shortest_paths, max_supersteps=1, **PATHS)
    for _ in range(24):
        snap, graph = rng.choice(snapshots)
        pause = rng.choice([0, 1, 2, None, None])
        ranking.shift(snap).resume(pause)
        paths.shift(snap).resume(pause)
        if pause is None:
            assert_ranks(ranking, graph, 1e-6)
            assert firsts(paths) == exact_distances(graph)


@pytest.mark.parametrize("pause", [1, 2, 3, None])
def test_a_lost_path_is_not_kept_alive_by_a_cycle_or_a_message(g, pause):
    for source, target in ["01", "12", "23", "31"]:
        g.link(f"node/{source}", f"node/{target}", props={"length": 1})
    run = settled(g).pregel(shortest_paths, max_supersteps=pause, **PATHS)
    g.unlink("node/0", "node/1")
    assert firsts(run.shift(settled(g)).resume()) == {SOURCE: 0}


def test_a_value_that_rests_on_a_changed_state_is_cleared(g):
    def largest(v, messages):
        best = max([(v.state["size"], ""), *messages])
        if v.value is None or best[0] > v.value[0] or v.before:
            v.value = max(best, v.value or best)
            v.broadcast((v.value[0], v.id))
        v.vote_to_halt()

    for source, target, size in [("n/a", "n/b", 9), ("n/b", "n/a", 5)]:
        g.put(source, {"size": size})
        g.link(source, target)
    run = settled(g).pregel(largest, via=lambda value: value[1] or None)
    g.put("n/a", {"size": 1})
    assert firsts(run.shift(settled(g)).resume()) == {"n/a": 5, "n/b": 5}


def test_a_shift_wakes_only_what_changed(g):
    calls = {}

    def compute(v, messages):
        before = v.before and (v.before.state, v.before.edges.targets())
        calls[v.key] = v.value, before, v.removed, v.edges.targets()
        v.value = v.key
        v.vote_to_halt()

    for key in ("same", "put", "linked", "removed", "put again"):
        g.put(f"n/{key}", {"n": 1})
    g.link("n/removed", "n/same")
    g.link("n/bereft", "n/removed")
    run = settled(g).pregel(compute)
    g.put("n/put", {"n": 2})
    g.put("n/put again", {"n": 1})
    g.link("n/linked", "n/new")
    g.remove("n/removed")
    calls.clear()
    assert not run.shift(newer := settled(g)).halted
    assert "n/removed" not in run.resume().values
    assert calls == {
        "put": ("put", ({"n": 1}, []), False, []),
        "linked": ("linked", ({"n": 1}, []), False, ["n/new"]),
        "new": (None, None, False, []),
        "removed": ("removed", ({"n": 1}, ["n/same"]), True, []),
        "bereft": ("bereft", ({}, ["n/removed"]), False, []),
    }
    calls.clear()
    assert run.shift(newer).resume().supersteps == 2
    assert not calls


def test_a_runs_own_changes_stay_on_top_of_a_newer_snapshot(g):
    def compute(v, messages):
        v.value = v.edges.targets()
        if v.superstep > 0:
            v.vote_to_halt()
        elif v.key == "a":
            v.unlink("n/b")
            v.link("n/own")
        elif v.key == "b":
            v.link("n/doomed")
        elif v.key == "c":
            v.remove()

    g.link("n/a", "n/b")
    g.link("n/a", "n/c")
    g.put("n/doomed", {})
    run = settled(g).pregel(compute)
    g.link("n/a", "n/d")
    g.link("n/d", "n/c")
    g.remove("n/doomed")
    assert run.shift(settled(g)).resume().values == {"n/a": ["n/d", "n/own"], "n/b": [], "n/d": [], "n/own": []}


def test_a_run_follows_rolling_windows(g):
    rng = random.Random(2)
    for day in range(1, 13):
        for _ in range(5):
            ends = (f"node/{rng.randrange(10)}" for _ in "st")
            g.link(*ends, props={"length": rng.randint(1, 9)}, time=f"2024-01-{day:02}")
    first, *later = settled(g).rolling("6d", "3d")
    run = first.pregel(shortest_paths, **PATHS)
    assert later
    for window in later:
        assert firsts(run.shift(window).resume()) == exact_distances(network(window))
