"""Each offset is taken once, and each step is in the change feed once, whatever happens to the workers."""

import json

from chronograph.log.reading import read
from tests.ingress.tally import tally
from tests.support.foreign import create_topic, produce
from tests.support.workers import eventually, owners

MODULE = "tests.ingress.tally"


def test_a_kill_under_load(url, name, workers):
    on_kafka, topic, sent = url.startswith("kafka"), f"{name}-in", 0
    with tally(name).connect(url, run=False) as g:
        stored = g.stored(create=True)
        create_topic(g, topic, 5)
        started = [workers.process(MODULE, url, GRAPH_NAME=name) for _ in range(1 + on_kafka)]
        eventually(lambda: len(owners(g)) == len(started))
        with g.watch("total/0", timeout=0) as watch:
            for round in range(6):
                for number in range(sent, sent := sent + 5000):
                    produce(g, b"%d" % (number % 50), b"%d" % number, topic, number % 5)
                g.flush()
                if round == 2:
                    eventually(lambda: all(shard.steps for shard in g.status()))
                if round == 3:
                    started[0].end()
            if not on_kafka:
                workers.process(MODULE, url, GRAPH_NAME=name)
                eventually(g.is_running)
            g.settle()
            assert [change.command for change in watch] == list(range(0, sent, 50))
        changes = {}
        for record in read(stored.log, stored.log.bounds(stored.places(stored.topics.changes))):
            change = json.loads(record.value())
            changes.setdefault(record.key(), []).append((change["version"], change["command"]))
    assert changes == {b"total/%d" % key: list(enumerate(range(key, sent, 50), 1)) for key in range(50)}


def test_a_record_that_kills_its_worker_becomes_a_letter(tmp_path, name, workers):
    url, topic = str(tmp_path / "graph"), f"{name}-in"
    script = f"from {MODULE} import graph; graph.connect({url!r}).settle(strict=False)"
    with tally(name).connect(url, run=False) as g:
        g.stored(create=True)
        for value in (b"1", b'"die"', b"2"):
            produce(g, b"a", value, topic)
        g.flush()
        assert any(workers.run("-c", script, GRAPH_NAME=name).wait() == 0 for _ in range(6))
        assert g.get("total/a") == {"count": 2, "sum": 3}
        (letter,) = g.dead_letters()
        assert (letter.offset, "died each time" in letter.error) == (1, True)
