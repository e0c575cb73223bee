"""Graphs with nothing in them or of awkward shapes, and input that makes no sense."""

import subprocess
import sys
from itertools import combinations, pairwise
from statistics import fmean, median

import networkx as nx
import pytest

import chronograph as cg
from chronograph import algorithms
from chronograph.history.progress import Bar

OF_ONE_VERTEX = {
    "betweenness": 0.0,
    "clustering": 0.0,
    "degrees": 0,
    "hits": (0.0, 0.0),
    "k_core": 0,
    "label_propagation": "n/a",
    "louvain": "n/a",
    "pagerank": 1.0,
    "strong_components": "n/a",
    "triangles": 0,
    "weak_components": "n/a",
}


@pytest.fixture(scope="module")
def small(build):
    return {
        "empty": build([], "a").subgraph(kind="other"),
        "one": build([], "a"),
        "loop": build(["aa"]),
        "signed": build([("a", "b", 0), ("b", "a", -2), ("c", "a", 1), ("c", "b", 1), ("d", "a", 1)]),
    }


@pytest.mark.parametrize("name", OF_ONE_VERTEX)
def test_the_smallest_graphs(small, name):
    run = getattr(algorithms, name)
    assert run(small["empty"]) == {}
    assert run(small["empty"]).df().empty
    assert run(small["one"]) == {"n/a": OF_ONE_VERTEX[name]}
    assert run(small["loop"]) == {"n/a": (OF_ONE_VERTEX | {"degrees": 2, "hits": (1, 1)})[name]}


@pytest.mark.parametrize("run", [algorithms.bfs, algorithms.shortest_paths, algorithms.temporal_reach])
def test_unknown_sources(small, run):
    for x, source in [("empty", "n/a"), ("one", "n/"), ("one", "n/b")]:
        with pytest.raises(cg.NotFound, match=f"no vertex '{source}'"):
            run(small[x], source)
    with pytest.raises(cg.InvalidValue, match="kind/key"):
        run(small["one"], "a")


@pytest.mark.parametrize("name", ["pagerank", "hits", "louvain", "shortest_paths"])
def test_negative_weights(small, name):
    with pytest.raises(cg.InvalidValue, match="from n/b to n/a has w = -2"):
        getattr(algorithms, name)(small["signed"], *["n/a"] * (name == "shortest_paths"), weight="w")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("betweenness", {"weight": "w"}, "weights above 0"),
        ("betweenness", {"samples": 0}, "samples must be"),
        ("pagerank", {"weight": "cost"}, "no property 'cost'"),
        ("pagerank", {"damping": 85}, "damping must be"),
        ("pagerank", {"damping": float("nan")}, "damping must be"),
        ("pagerank", {"iterations": 2.5}, "iterations must be"),
        ("label_propagation", {"iterations": -1}, "iterations must be"),
        ("label_propagation", {"iterations": None}, "iterations must be"),
        ("louvain", {"resolution": -1}, "resolution must be"),
        ("louvain", {"seed": None}, "seed must be"),
        ("degrees", {"direction": "up"}, "direction must be"),
    ],
)
def test_bad_options(small, name, options, message):
    with pytest.raises(cg.InvalidValue, match=message):
        getattr(algorithms, name)(small["signed"], **options)


def test_a_connection_is_no_snapshot():
    with cg.connect("live", ":memory:") as g, pytest.raises(cg.InvalidValue, match=r"g\.snapshot\(\)"):
        algorithms.pagerank(g)


def test_ranks_that_never_settle(build):
    x = build(["ab", "ba", "ca"])
    with pytest.raises(algorithms.NotConverged, match="iterations="):
        algorithms.pagerank(x, damping=1)
    assert dict(algorithms.pagerank(x, 1, iterations=1)) == pytest.approx({"n/a": 2 / 3, "n/b": 1 / 3, "n/c": 0})


def test_labels_that_are_numbers_tie_as_numbers(build):
    x = build([("a", 10), ("a", 9), ("b", "!"), ("b", 10), ("c", -1), ("c", -2), ("d", "x9"), ("d", "x10")])
    labels = algorithms.label_propagation(x, iterations=1)
    assert [labels[f"n/{key}"] for key in "abcd"] == ["n/9", "n/10", "n/-2", "n/x10"]


def test_a_long_path(build):
    size = 3000
    x = build(pairwise(range(size)))
    assert set(algorithms.weak_components(x).values()) == {"n/0"}
    assert len(set(algorithms.strong_components(x).values())) == size
    assert set(algorithms.k_core(x).values()) == {1}
    assert algorithms.bfs(x, "n/0").top(1) == [(f"n/{size - 1}", size - 1)]
    estimate = algorithms.betweenness(x, samples=200, normalized=False)
    assert estimate["n/1500"] == pytest.approx(1500 * 1499, rel=0.2)
    assert estimate == algorithms.betweenness(x, samples=200, normalized=False)
    assert estimate != algorithms.betweenness(x, samples=200, normalized=False, seed=1)


def test_a_hub(build):
    x = build([*pairwise(range(3000)), *(("hub", spoke) for spoke in range(3000))])
    assert algorithms.triangles(x).top(2) == [("n/hub", 2999), ("n/1", 2)]
    assert set(algorithms.k_core(x).values()) == {2}


def test_more_paths_than_a_float_can_count(build):
    x = build((f"{level}{a}", f"{level + 1}{b}") for level in range(1100) for a in "ab" for b in "ab")
    with pytest.raises(cg.InvalidValue, match="too many"):
        algorithms.betweenness(x)


def test_louvain_finds_planted_communities(build):
    cliques = [range(start, start + 8) for start in range(0, 160, 8)]
    edges = [edge for clique in cliques for edge in combinations(clique, 2)]
    found = algorithms.louvain(build(edges + [(a[0], b[1]) for a, b in pairwise(cliques)]))
    assert found == {f"n/{vertex}": min(f"n/{other}" for other in clique) for clique in cliques for vertex in clique}


def test_louvain_on_the_karate_club(build):
    """Any one seed may end in a local optimum."""
    club = nx.karate_club_graph()
    x, ours, theirs = build(club.edges), [], []
    for seed in range(15):
        found = algorithms.louvain(x, seed=seed)
        groups = [{vertex for vertex in club if found[f"n/{vertex}"] == name} for name in set(found.values())]
        ours.append(nx.community.modularity(club, groups, None))
        theirs.append(nx.community.modularity(club, nx.community.louvain_communities(club, None, seed=seed), None))
    assert round(median(ours), 4) == 0.4198  # The optimum.
    assert fmean(ours) >= fmean(theirs)


@pytest.mark.parametrize(
    "name", ["betweenness", "hits", "k_core", "label_propagation", "louvain", "pagerank", "triangles"]
)
def test_progress_is_reported(build, name, monkeypatch):
    x, shown = build(["ab", "bc", "ca", "cd"]), []
    algorithms.degrees(x)
    monkeypatch.setattr(Bar, "show", lambda bar, done: shown.append(done))
    getattr(algorithms, name)(x)
    assert max(shown) > 0


def test_heavy_imports_wait_until_they_are_needed():
    script = """
import sys
import chronograph as cg
assert "numpy" not in sys.modules and "algorithms" in dir(cg) and not hasattr(cg, "algorithm")
with cg.connect("g", ":memory:") as g:
    g.link("n/a", "n/b")
    g.settle()
    for name in "pagerank", "degrees", "triangles", "weak_components":
        assert getattr(cg.algorithms, name)(g.snapshot()).top(1)
assert not {"scipy", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
