import random

import networkx as nx
import pytest

import chronograph as cg


def settled(g):
    g.settle()
    return g.snapshot()


@pytest.fixture(scope="session")
def build():
    """Makes a snapshot from (source, target) or (source, target, weight), and keys of further vertices."""
    connections = []

    def build(edges, vertices=()):
        connections.append(g := cg.connect("built", ":memory:"))
        for vertex in vertices:
            g.put(f"n/{vertex}", {})
        for source, target, *weight in edges:
            g.link(f"n/{source}", f"n/{target}", props={"w": weight[0]} if weight else None)
        return settled(g)

    yield build
    for connection in connections:
        connection.close()


@pytest.fixture(scope="session", params=[(6, 8), (14, 30), (25, 300), (60, 90), (150, 700), (200, 240)], ids=str)
def pair(request):
    """A snapshot after random links, unlinks and removals, and the MultiDiGraph that the same changes give."""
    size, links = request.param
    rng, model = random.Random(size), nx.MultiDiGraph()
    names = [f"{rng.choice('ab')}/{number}" for number in range(size)]
    with cg.connect("random", ":memory:") as g:
        for name in [*names, "a/alone"]:
            g.put(name, {})
            model.add_node(name)
        for _ in range(links):
            source, label, weight = rng.choice(names), rng.choice("xy"), rng.randint(1, 8) / 2
            target = source if rng.random() < 0.08 else names[int(size * rng.random() ** 2)]
            g.link(source, target, label, {"w": weight, "z": weight // 2})
            count = model.get_edge_data(source, target, label, {"count": 0})["count"] + 1
            model.add_edge(source, target, label, w=weight, z=weight // 2, count=count)
        for edge in rng.sample(list(model.edges), links // 10):
            g.unlink(*edge)
            model.remove_edge(*edge)
        for name in rng.sample(names, size // 10):
            g.remove(name)
            model.remove_node(name)
        yield settled(g), model
