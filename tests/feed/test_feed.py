"""The change feed. tests/ingress/test_kills.py follows it through a kill."""

import json
import random
from datetime import datetime

import pyarrow as pa

from chronograph.log.reading import read
from chronograph.wire.records import partition_of
from tests.support.bank import Deposit, bank
from tests.support.scripted import Scripted


def feed(g):
    stored, changes = g.stored(), []
    for record in read(stored.log, stored.log.bounds(stored.places(stored.topics.changes))):
        changes.append(json.loads(record.value()))
        assert record.key() == changes[-1]["vertex"].encode()
        assert record.partition() == partition_of(record.key(), stored.partitions)
    return sorted(changes, key=lambda change: change["vertex"])


def test_the_feed_and_a_watch_agree_with_history(connect, name):
    step, rng = Scripted(name, change_feed=True), random.Random(1)
    g = connect(step.graph)
    watch = g.watch(timeout=0)
    scripts = [
        step.message(lambda v: 1 / 0),
        step.message(lambda v: v.send("node/0", "line\nbreak")),
        step.message(lambda v: None),
        step.message(lambda v: v.state.update(large=[v.version] * 3 + ["x" * 2000])),
    ]
    for number in range(400):
        address = f"node/{rng.randrange(6)}"
        rng.choices(
            [
                lambda to: g.send(to, rng.choice(scripts)),
                lambda to: g.put(to, {"n": rng.random()}, time="1901-02-03T04:05:06.000007"),
                lambda to: g.link(to, "node/x", "l", {"w": 1}),
                lambda to: g.unlink(to, "node/x", "l"),
                g.remove,
            ],
            [10, 2, 1, 2, 1],
        )[0](address)
        if number % 100 == 0:
            g.settle(strict=False)
    g.settle(strict=False)
    g.load(pa.table({"a": [str(n % 9) for n in range(300)], "b": ["y"] * 300}), "a", "b")
    g.load(pa.table({"a": ["1", "8"], "b": [1, 2]}), key="a")
    fields = "version", "recorded_at", "time", "sender", "command", "state", "op", "error"
    addresses = [f"node/{number}" for number in range(9)]
    expected = [[getattr(each, field) for field in fields] for address in addresses for each in g.history(address)]
    changes = feed(g)
    for change in changes:
        change.update({field: datetime.fromisoformat(change[field]) for field in ("recorded_at", "time")})
    assert [[change[field] for field in fields] for change in changes] == expected
    watched = sorted(watch, key=lambda change: change.vertex)
    assert [[getattr(change, field) for field in fields] for change in watched] == expected
    events = g.snapshot().sql("select source, op, target, label from edge_events where op = 'link'").fetchall()
    edges = [(change["vertex"], *edge.values()) for change in changes for edge in change["edges"]]
    assert sorted(edge[:4] for edge in edges if edge[1] == "link") == sorted(events)


def test_a_huge_step_goes_without_its_lists(connect, name):
    step = Scripted(name, 1, change_feed=True)
    step.g = g = connect(step.graph)
    watch = g.watch(timeout=0)

    def fill(v):
        v.state["large"] = "s" * 1_000_000
        v.table("t").update({str(number): "x" * 500_000 for number in range(10)})

    step("node/a", fill)
    step("node/a", lambda v: v.table("t").update(a=1))
    huge, small = feed(g)
    assert (huge["tables"], huge["edges"], len(huge["state"]["large"])) == (None, None, 1_000_000)
    assert (small["tables"], small["state"]) == ([{"op": "add", "path": "/t/a", "value": 1}], huge["state"])
    assert [(len(change.tables), change.state) for change in watch] == [(11, huge["state"]), (1, huge["state"])]


def test_the_feed_is_off_unless_asked_for_and_starts_when_it_is(tmp_path):
    for change_feed in (False, True):
        with bank(change_feed=change_feed).connect(tmp_path / "g") as g:
            g.ask("account/a", Deposit(1))
            assert ("bank.changes" in g.stored().log.topic_names()) == change_feed
    with bank().connect(tmp_path / "g") as g:
        assert [(change["version"], change["state"]) for change in feed(g)] == [(2, {"balance": 2})]
