"""The 24 validation cases of LDBC Graphalytics. An undirected edge is linked both ways."""

import pytest

from chronograph import algorithms

UNREACHABLE = {"9223372036854775807", "Infinity"}
GRAPHS = {  # The source, and the iterations of PageRank and of label propagation.
    "dir": ("n/1", 14, 5),
    "undir": ("n/1", 26, 5),
    "example-directed": ("n/1", 2, 2),
    "example-undirected": ("n/2", 2, 2),
}


def rows(path):
    return [line.split() for line in path.read_text().splitlines() if line.strip()]


def read(stem, undirected):
    if not stem.with_suffix(".e").exists():
        lists = rows(stem)
        return [(row[0], target) for row in lists for target in row[1:]], [row[0] for row in lists]
    edges = [(source, target, float(weight)) for source, target, weight in rows(stem.with_suffix(".e"))]
    back = [(target, source, weight) for source, target, weight in edges if undirected]
    return edges + back, [vertex for (vertex,) in rows(stem.with_suffix(".v"))]


def partition(labels):
    return {frozenset(vertex for vertex in labels if labels[vertex] == label) for label in labels.values()}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("algorithm", ["bfs", "sssp", "pr", "cdlp", "lcc", "wcc"])
def test_case(data, build, algorithm, graph):
    folder = data / "ldbc-graphalytics"
    if graph.startswith("example"):
        given, output = folder / "example" / graph, folder / "example" / f"{graph}-{algorithm.upper()}"
    else:
        given, output = folder / algorithm / f"{graph}-input", folder / algorithm / f"{graph}-output"
    x = build(*read(given, "undir" in graph))
    source, rank_iterations, label_iterations = GRAPHS[graph]
    expected = {f"n/{vertex}": value for vertex, value in rows(output) if value not in UNREACHABLE}
    numbers = {vertex: float(value) for vertex, value in expected.items()}
    match algorithm:
        case "bfs":
            assert algorithms.bfs(x, source) == numbers
        case "sssp":
            assert dict(algorithms.shortest_paths(x, source, weight="w")) == pytest.approx(numbers, rel=1e-4)
        case "pr":
            assert dict(algorithms.pagerank(x, iterations=rank_iterations)) == pytest.approx(numbers, rel=1e-4)
        case "cdlp":
            labels = algorithms.label_propagation(x, iterations=label_iterations)
            assert labels == {vertex: f"n/{label}" for vertex, label in expected.items()}
        case "lcc":
            assert dict(algorithms.clustering(x)) == pytest.approx(numbers, abs=1e-6)
        case "wcc":
            assert partition(algorithms.weak_components(x)) == partition(expected)
