"""On random graphs with loops, parallel edges, isolated vertices and removals, the answers are NetworkX's."""

from collections import Counter

import networkx as nx
import pytest

from chronograph import algorithms
from chronograph.analytics.algorithms import brandes, ranking, wedges


def simple(model, sort=nx.Graph):
    """Without loops, and with the lightest of parallel edges."""
    graph = sort()
    graph.add_nodes_from(model)
    graph.add_edges_from(sorted((e for e in model.edges(data=True) if e[0] != e[1]), key=lambda e: -e[2]["w"]))
    return graph


def by_least(groups):
    return {vertex: min(group) for group in groups for vertex in group}


def groups_of(values):
    return [{vertex for vertex in values if values[vertex] == name} for name in set(values.values())]


def close(values, expected):
    return dict(values) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("weight", [None, "count", "z"])
@pytest.mark.parametrize("edges_worth_scipy", [0, 10**6])
def test_pagerank(pair, weight, edges_worth_scipy, monkeypatch):
    monkeypatch.setattr(ranking, "_EDGES_WORTH_SCIPY", edges_worth_scipy)
    snapshot, model = pair
    ranks = algorithms.pagerank(snapshot, 0.8, weight=weight)
    assert close(ranks, nx.pagerank(model, 0.8, weight=weight, tol=1e-14, max_iter=1000))
    assert sum(ranks.values()) == pytest.approx(1, abs=1e-12)


def test_hits(pair):
    snapshot, model = pair
    hubs, authorities = nx.hits(model, tol=1e-14, nstart=dict.fromkeys(model, 1.0))
    scores = algorithms.hits(snapshot, tolerance=1e-12)
    assert close({vertex: score.hub for vertex, score in scores.items()}, hubs)
    assert close({vertex: score.authority for vertex, score in scores.items()}, authorities)


def test_components(pair):
    snapshot, model = pair
    assert algorithms.weak_components(snapshot) == by_least(nx.weakly_connected_components(model))
    assert algorithms.strong_components(snapshot) == by_least(nx.strongly_connected_components(model))


@pytest.mark.parametrize("weight", [None, "w"])
def test_degrees(pair, weight):
    snapshot, model = pair
    for direction, degree in {"both": model.degree, "in": model.in_degree, "out": model.out_degree}.items():
        assert algorithms.degrees(snapshot, direction, weight) == dict(degree(weight=weight))


def test_cores(pair):
    snapshot, model = pair
    assert algorithms.k_core(snapshot) == nx.core_number(simple(model))


@pytest.mark.parametrize("in_pieces", [False, True])
def test_triangles_and_clustering(pair, in_pieces, monkeypatch):
    if in_pieces:
        for name, value in {"_WEDGES_AT_ONCE": 7, "_TABLE_BYTES": 0, "_TABLE_ROWS_MIN": 2}.items():
            monkeypatch.setattr(wedges, name, value)
    snapshot, model = pair
    plain, directed = simple(model), simple(model, nx.DiGraph)
    assert algorithms.triangles(snapshot) == nx.triangles(plain)
    assert close(algorithms.clustering(snapshot, directed=False), nx.clustering(plain))
    assert close(algorithms.clustering(snapshot), {v: nx.density(directed.subgraph(plain[v])) for v in plain})


@pytest.mark.parametrize("directed", [True, False])
def test_paths(pair, directed):
    snapshot, model = pair
    edges = nx.MultiDiGraph() if directed else nx.MultiGraph()
    edges.add_nodes_from(model)
    edges.add_edges_from(model.edges(data=True))
    for source in [*list(model)[:2], "a/alone"]:
        assert algorithms.bfs(snapshot, source, directed=directed) == nx.shortest_path_length(edges, source)
        distances = algorithms.shortest_paths(snapshot, source, weight="z", directed=directed)
        assert distances == nx.shortest_path_length(edges, source, weight="z")


@pytest.mark.parametrize(("directed", "weight", "normalized"), [(True, None, True), (False, "w", False)])
def test_betweenness(pair, directed, weight, normalized, monkeypatch):
    monkeypatch.setattr(brandes, "_CELLS_AT_ONCE", 20_000)
    snapshot, model = pair
    graph = simple(model, nx.DiGraph if directed else nx.Graph)
    found = algorithms.betweenness(snapshot, weight=weight, directed=directed, normalized=normalized)
    assert close(found, nx.betweenness_centrality(graph, weight=weight, normalized=normalized))


def test_label_propagation(pair):
    snapshot, model = pair
    order = {v: (v[0], 10**6 if v == "a/alone" else int(v[2:])) for v in model}
    labels = {vertex: vertex for vertex in model}
    for _ in range(4):
        votes = {vertex: Counter() for vertex in model}
        for source, target in model.edges():
            if source != target:
                votes[source][labels[target]] += 1
                votes[target][labels[source]] += 1
        labels = {v: min(cast, key=lambda c: (-cast[c], order[c]), default=v) for v, cast in votes.items()}
    assert algorithms.label_propagation(snapshot, iterations=4) == labels


@pytest.mark.parametrize(("weight", "resolution"), [(None, 1), ("w", 1.5)])
def test_louvain_is_as_good(pair, weight, resolution):
    snapshot, model = pair
    graph = nx.MultiGraph()
    graph.add_nodes_from(model)
    graph.add_edges_from(model.edges(data=True))
    found = algorithms.louvain(snapshot, weight, resolution=resolution)
    ours, theirs = groups_of(found), nx.community.louvain_communities(graph, weight, resolution, seed=0)
    quality = [nx.community.modularity(graph, groups, weight, resolution) for groups in (ours, theirs)]
    assert quality[0] > quality[1] - 0.02
    assert all(nx.is_connected(graph.subgraph(group)) for group in ours)
    assert found == by_least(ours) == algorithms.louvain(snapshot, weight, resolution=resolution)


def test_a_subgraph(pair):
    snapshot, model = pair
    part = nx.subgraph_view(model, filter_node=lambda v: v[0] == "a", filter_edge=lambda s, t, label: label == "x")
    assert close(algorithms.pagerank(snapshot.subgraph("a", "x")), nx.pagerank(part, tol=1e-14, max_iter=1000))
