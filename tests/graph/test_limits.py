"""The stated limits, and odd text within them."""

import json

import pytest

import chronograph as cg
from chronograph.model.limits import ADDRESS_BYTES_MAX, DEPTH_MAX, VALUE_BYTES_MAX
from tests.support.scripted import Scripted

ODD = ["", " ", "'", '"', "a/b//", "\\", "~0~1", "\n", ",\n", "\r\t", "\x00", "a\x00b", "🦉", "é", "e\u0301", "\u2028"]
ODD += ["'; drop table events; --", "$1 ?", "%s {0}", "null", "007", "ID", "id", "$.a[0]", "*"]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_odd_text_round_trips_everywhere(url, name, workers):
    step = Scripted(name)

    def use(v):
        v.state[v.key] = v.key
        v.table(f"t{v.key}")[v.key] = v.key
        v.link(f"other/{v.key}", v.key, {v.key: v.key})
        v.timer(v.key, v.key, after=3600)
        v.send("node/hub", v.key)

    def recall(v):
        return [v.state, dict(v.table(f"t{v.key}")), [[edge.target, edge.label, edge.props] for edge in v.edges]]

    runner = workers.thread(step.graph, url)
    with step.graph.connect(url, run=False) as g:
        step.g = g
        for text in ODD:
            step(f"node/{text}", use, id=text)
        assert sorted(step.got("node/hub")) == sorted([f"node/{text}", text] for text in ODD)
        runner.stop(30)
        workers.thread(step.graph, url)
        snapshot = g.snapshot()
        assert {key for (key,) in snapshot.sql("select key from node").fetchall()} == {*ODD, "hub"}
        for text in ODD:
            address, document = f"node/{text}", {text: text, f"t{text}": {text: text}}
            assert step(address, recall) == [{text: text}, {text: text}, [[f"other/{text}", text, {text: text}]]]
            assert g.get(address) == snapshot.state(address) == snapshot.history(address)[0].state == document
        edges = snapshot.sql("select source, target, label, props from edges").fetchall()
        assert sorted((*edge[:3], json.loads(edge[3])) for edge in edges) == sorted(
            (f"node/{text}", f"other/{text}", text, {text: text}) for text in ODD
        )
        states = dict(snapshot.sql("select key, state from vertices where kind = 'node'").fetchall())
        assert all(json.loads(states[text]) == {text: text, f"t{text}": {text: text}} for text in ODD)


def test_a_lone_surrogate_is_refused_at_every_door(step):
    bad, g = "\ud83e", step.g
    calls = [
        lambda: g.send(f"node/{bad}", 1),
        lambda: g.send("node/a", bad),
        lambda: g.send("node/a", {bad: 1}),
        lambda: g.send("node/a", 1, id=bad),
        lambda: g.put("node/a", {"x": bad}),
        lambda: g.link("node/a", "node/b", bad),
        lambda: g.link("node/a", "node/b", props={"x": bad}),
        lambda: g.get(f"node/{bad}"),
        lambda: g.history(f"node/{bad}"),
    ]
    for call in calls:
        with pytest.raises(cg.InvalidValue, match="lone surrogate"):
            call()
    steps = [
        lambda v: v.link("node/b", bad),
        lambda v: v.table("t").update({bad: 1}),
        lambda v: v.table(bad),
        lambda v: v.timer(bad, 1, after=1),
        lambda v: v.emit("out", 1, bad),
        lambda v: v.send("node/b", {"x": bad}),
    ]
    for function in steps:
        with pytest.raises(cg.StepFailed, match="lone surrogate"):
            step("node/a", function)

    def raise_it(v):
        raise ValueError(bad)

    with pytest.raises(cg.StepFailed, match=r"\\ud83e"):
        step("node/a", raise_it)
    assert len(g.snapshot().sql("select * from events").fetchall()) == len(steps) + 1


def test_values_at_the_limits_pass_and_just_beyond_are_refused(connect, name):
    graph = cg.Graph(name, 2)

    @graph.behavior
    def echo(v, msg):
        v.state = msg
        if v.sender is None:
            v.reply(msg)
            v.send("echo/far", msg)

    g = connect(graph)
    key = "k" * (ADDRESS_BYTES_MAX - len("echo/"))
    for value in ({"x": "x" * (VALUE_BYTES_MAX - len('{"x":""}'))}, {"x": nested(DEPTH_MAX - 1)}):
        assert g.ask(f"echo/{key}", value) == value
        g.settle()
        assert g.history(f"echo/{key}")[-1].state == g.get("echo/far") == value
    for target, value, words in [
        (f"echo/{key}k", {}, "8,193 bytes long; the limit is 8,192"),
        ("echo/a", {"x": "x" * VALUE_BYTES_MAX}, "over the limit of 1,048,576"),
        ("echo/a", {"x": nested(DEPTH_MAX)}, "nested more than 100 levels"),
    ]:
        with pytest.raises(cg.InvalidValue, match=words):
            g.send(target, value)


def test_a_step_may_not_write_without_bound(step):
    def flood(v):
        for number in range(400):
            v.link(f"node/{number}")
        v.broadcast("x" * 1_000_000)

    with pytest.raises(cg.StepFailed, match="more than 256 MiB"):
        step("node/a", flood)
    assert step("node/a", lambda v: len(v.edges)) == 0
