import uuid

import pytest

import chronograph as cg
from tests.support.workers import Workers


def recording(name, partitions=3):
    """A graph whose `node` vertices pass on {"to", "message"}, and note all else."""
    graph = cg.Graph(name, partitions)

    @graph.behavior
    def node(v, msg):
        if isinstance(msg, dict) and msg.keys() == {"to", "message"}:
            v.send(msg["to"], msg["message"])
        else:
            v.state.setdefault("got", []).append(msg)

    @graph.behavior
    def tally(v, number):
        """Fails unless the numbers come from 0, in order, once."""
        assert number == v.state.get("next", 0)
        v.state["next"] = number + 1

    return graph


def got(g, address):
    return (g.get(address) or {}).get("got", [])


def counted(g, address):
    return (g.get(address) or {}).get("next", 0)


@pytest.fixture(scope="module", params=["file", "kafka"])
def running(request, tmp_path_factory):
    """A connection to the module's `make_graph(name)`, with something running it."""
    folder = tmp_path_factory.mktemp("calls")
    url = request.getfixturevalue("kafka").url if request.param == "kafka" else str(folder / "graph")
    graph = request.module.make_graph(f"g{uuid.uuid4().hex[:10]}")
    with Workers(folder) as workers, graph.connect(url) as g:
        if request.param == "kafka":
            workers.thread(graph, url)
        yield g


@pytest.fixture
def g(running):
    yield running
    running.settle(strict=False)
    running.discard(running.dead_letters())
