"""A restart reads a checkpoint and the log after it."""

import pytest

from chronograph.engine.store import Store
from chronograph.runtime import checkpoints
from tests.support.scripted import Scripted
from tests.support.workers import eventually


@pytest.fixture
def folded(monkeypatch):
    """How many steps restores have folded."""
    counts, fold = [], Store.fold
    monkeypatch.setattr(checkpoints, "LOGGED_MIN", 50_000)
    monkeypatch.setattr(Store, "fold", lambda store, block: [counts.append(block.count), fold(store, block)])
    return counts


def fill(v):
    v.state["count"] = v.state.get("count", 0) + 1
    v.state["padding"] = "x" * 2000 * (v.key == "0")
    v.table("t")[str(v.version % 5)] = v.version
    v.link(f"node/{v.version % 3}", props={"at": v.version})
    v.timer("distant", "ring", after=3600)


def describe(v):
    return [v.state["count"], dict(v.table("t")), [[edge.target, edge.count, edge.props] for edge in v.edges]]


def test_a_restart_depends_on_the_state_and_not_the_history(url, name, workers, folded):
    step = Scripted(name, 2)
    runner = None if "kafka" not in url else workers.thread(step.graph, url)
    with step.graph.connect(url) as step.g:
        message = step.message(fill)
        step.g.send("node/0", message, id="once")
        for _ in range(30):
            for number in range(1000):
                step.g.send(f"node/{number % 10}", message)
            step.g.settle()
        before = [step(f"node/{number}", describe) for number in range(10)]
        graph = step.g.stored()
        places = graph.places(graph.topics.checkpoints)
        eventually(lambda: all(bounds.start for bounds in graph.log.bounds(places).values()), what="trimming")
    if runner:
        runner.stop(30)
        workers.thread(step.graph, url)
    with step.graph.connect(url) as step.g:
        step.g.send("node/0", message, id="once")
        assert [step(f"node/{number}", describe) for number in range(10)] == before
    assert before[0][0] == 3001
    assert sum(folded) < 3000
