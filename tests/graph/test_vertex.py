"""Everything on `v`."""

import random
import string
import time
from datetime import UTC, datetime, timedelta

import pytest

import chronograph as cg
from chronograph.engine import store
from tests.support.workers import eventually

NOON = datetime(2020, 5, 1, 12, 0, 0, 123456, tzinfo=UTC)


def edges(v):
    return [[edge.target, edge.label, edge.props, edge.count] for edge in v.edges]


def test_identity(step):
    identity = lambda v: [v.id, v.kind, v.key, v.version, v.sender]  # noqa: E731
    assert step("node/a/b c", identity) == ["node/a/b c", "node", "a/b c", 1, None]
    assert step("node/a/b c", identity)[3] == 2


def test_state_is_changed_in_place_or_assigned(step):
    step("node/a", lambda v: v.state.update(x=1))
    step("node/a", lambda v: setattr(v, "state", {"was": v.state}))
    assert step.g.get("node/a") == {"was": {"x": 1}}


def test_a_message_is_a_private_copy(step):
    def send(v):
        message = {"items": [1]}
        v.send("node/b", message)
        message["items"].append(2)

    step("node/a", send)
    assert step.got("node/b") == [["node/a", {"items": [1]}]]


@pytest.mark.parametrize(
    "when", [NOON, datetime(1970, 1, 1, tzinfo=UTC), NOON.replace(year=1066), NOON.replace(year=2999)]
)
def test_event_time_is_inherited(step, when):
    stamp = step.message(lambda v: v.state.update(time=v.time.isoformat()))
    step("node/a", lambda v: v.send("node/b", stamp), time=when)
    step.g.settle()
    assert step.g.get("node/b") == {"time": when.isoformat()}


def test_reply_messages_the_sender(step):
    answer = step.message(lambda v: v.reply("hello"))
    step("node/a", lambda v: v.send("node/b", answer))
    assert step.got("node/a") == [["node/b", "hello"]]


def test_edges(step):
    def link(v):
        v.link("node/b")
        v.link("node/b", "likes", {"much": 1})
        v.link("other/c")
        return [len(v.edges), "node/b" in v.edges, "node/z" in v.edges]

    def relink(v):
        v.link("node/b", "likes", {"more": 2})
        v.unlink("other/c")
        v.unlink("node/never")
        v.unlink("node/b")
        return [len(v.edges), "node/b" in v.edges, "other/c" in v.edges, edges(v)]

    assert step("node/a", link, time=NOON) == [3, True, False]
    left = [["node/b", "likes", {"more": 2}, 2]]
    assert step("node/a", relink, time=NOON - timedelta(days=1)) == [1, True, False, left]
    step.restart()
    assert step("node/a", edges) == left
    assert step("node/a", lambda v: [edge.time == NOON for edge in v.edges]) == [True]


def test_edges_may_change_while_they_are_walked(step):
    step("node/a", lambda v: [v.link(f"node/{n}", f"label {n}") for n in range(20)])

    def move(v):
        for edge in v.edges:
            v.unlink(edge.target, edge.label)
            v.link(edge.target + "x", edge.label)

    assert step("node/a", lambda v: "node/3" in v.edges)
    step("node/a", move)
    assert step("node/a", lambda v: [len(v.edges), "node/3" in v.edges, "node/3x" in v.edges]) == [20, False, True]


def test_broadcast_follows_edges_and_labels(step):
    step("node/a", lambda v: [v.link("node/b", "x"), v.link("node/c", "y"), v.broadcast(1), v.broadcast(2, "y")])
    assert step.got("node/b") == [["node/a", 1]]
    assert step.got("node/c") == [["node/a", 1], ["node/a", 2]]


def test_tables(step):
    def fill(v):
        table = v.table("seen")
        table.update({"a": [1], "b": [2], "c/~": [3]})
        table.setdefault("d", []).append(4)
        return len(table)

    def change(v):
        table = v.table("seen")
        table["a"].append(5)
        del table["b"]
        return [len(table), "b" in table, list(table)]

    assert step("node/a", fill) == 4
    assert step("node/a", change) == [3, False, ["a", "c/~", "d"]]
    step.restart()
    expected = {"a": [1, 5], "c/~": [3], "d": [4]}
    assert step("node/a", lambda v: dict(v.table("seen"))) == expected
    assert step.g.get("node/a") == step.g.snapshot().state("node/a") == {"seen": expected}
    assert step.g.history("node/a")[1].patch == [
        {"op": "replace", "path": "/seen/a", "value": [1, 5]},
        {"op": "remove", "path": "/seen/b"},
    ]


def test_a_typed_table_checks_its_values(step):
    step("node/a", lambda v: v.table("t", set[int]).update(a={1}))
    assert step("node/a", lambda v: v.table("t", set[int])["a"] == {1})
    with pytest.raises(cg.StepFailed, match="entry 'b' of the table 't' does not fit"):
        step("node/a", lambda v: v.table("t", set[int]).update(b={"x"}))
    with pytest.raises(cg.StepFailed, match="key of the table 't' must be text"):
        step("node/a", lambda v: v.table("t").get(1))
    with pytest.raises(cg.StepFailed, match="both a table and a field"):
        step("node/a", lambda v: v.state.update(t=1))


def test_a_table_too_large_for_a_reply_is_read_from_the_log(step):
    step("node/a", lambda v: v.table("t").update({str(n): "x" * 100 for n in range(30_000)}))
    assert len(step.g.get("node/a")["t"]) == 30_000


def test_a_large_state_is_logged_as_patches_and_keeps_its_order(step):
    expected = {f"key {n}": n for n in range(2000)}
    step("node/a", lambda v: v.state.update(expected))
    for n in range(0, 50, 7):
        touch = lambda state, key=f"key {n}": state.update({key: state.pop(key) + 1})  # noqa: E731
        step("node/a", lambda v, touch=touch: touch(v.state))
        touch(expected)
    step.restart()
    assert step("node/a", lambda v: list(v.state.items())) == [list(item) for item in expected.items()]
    assert len(step.g.history("node/a")[1].patch) == 2


def test_a_timer_fires_once_at_its_due_time(step):
    due = datetime.now(UTC) + timedelta(seconds=0.2)
    stamp = step.message(lambda v: v.state.update(time=v.time.isoformat(), sender=v.sender))
    step("node/a", lambda v: v.timer("t", stamp, at=due))
    assert eventually(lambda: step.g.get("node/a")) == {"time": due.isoformat(), "sender": "node/a"}
    step.restart()
    step.g.settle()
    assert len(step.g.history("node/a")) == 2
    assert step.g.history("node/a")[1].recorded_at >= due


def test_timers_are_replaced_and_cancelled(step):
    cancel_second = step.message(lambda v: v.cancel("second"))

    def set_timers(v):
        v.timer("replaced", "old", after=0)
        v.timer("replaced", "new", after=timedelta(seconds=0.1))
        v.timer("cancelled", "never", after=0)
        v.cancel("cancelled")
        v.timer("first", cancel_second, at=NOON)
        v.timer("second", "never", at=NOON + timedelta(seconds=1))
        v.timer("distant", "never", after=3600)

    step("node/a", set_timers)
    assert eventually(lambda: step.got("node/a")) == [["node/a", "new"]]


def test_a_timer_survives_a_restart_and_a_failing_one_is_spent(step):
    step("node/a", lambda v: [v.timer("bad", step.message(lambda v: 1 / 0), after=0), v.timer("t", "ring", after=0.5)])
    step.restart()
    assert eventually(lambda: step.got("node/a")) == [["node/a", "ring"]]
    step.restart()
    step.g.settle()
    assert [letter.error for letter in step.g.dead_letters()] == ["ZeroDivisionError: division by zero"]


def test_spawn(step):
    step("node/old", lambda v: v.state.update(mine=1))
    made = step("node/a", lambda v: [v.spawn("node"), v.spawn("node", {"x": 1}), v.spawn("node/old", {"x": 2})])
    step.g.settle()
    assert len(set(made)) == 3
    assert step.g.get(made) == [{}, {"x": 1}, {"mine": 1}]


def test_remove_drops_everything_and_versions_go_on(step):
    def fill(v):
        v.state["x"] = v.table("t")["a"] = 1
        v.link("node/b")
        v.timer("t", 1, 0.3)

    step.g.send("node/a", step.message(fill))  # In one flush with the removal, so that the timer cannot come between.
    step("node/a", lambda v: [v.remove(), v.send("node/b", "bye")])
    assert step.g.get("node/a") is None
    assert step.got("node/b") == [["node/a", "bye"]]
    time.sleep(0.4)
    step.restart()
    assert step("node/a", lambda v: [v.version, v.state, len(v.edges), len(v.table("t"))]) == [3, {}, 0, 0]


def test_become(tmp_path):
    graph = cg.Graph("doors")

    class Door(cg.State):
        opened: int = 0

    class Locked(cg.State):
        code: int = 0

    @graph.behavior
    def door(v: cg.Vertex[Door], msg: int | str):
        v.reply("door")
        if msg == "forget":
            v.become(locked)
        elif isinstance(msg, int):
            v.state = Locked(msg)
            v.become(locked)

    @graph.behavior
    def locked(v: cg.Vertex[Locked], msg):
        v.reply(f"locked with {v.state.code}")
        if msg == "break":
            v.remove()

    with graph.connect(tmp_path / "doors") as g:
        with pytest.raises(cg.StepFailed, match=r"does not fit 'locked'.*`opened`"):
            g.ask("door/1", "forget")
        assert g.ask("door/1", 42) == "door"
    with graph.connect(tmp_path / "doors") as g:
        assert g.get("door/1") == g.snapshot().state("door/1") == Locked(42)
        assert g.ask("door/1", "break") == "locked with 42"
        assert g.ask("door/1", "knock") == "door"


def test_random_depends_on_address_and_version_alone(step):
    draw = lambda v: [v.random.random(), v.random.random()]  # noqa: E731
    draws = step("node/a", draw) + step("node/a", draw) + step("node/b", draw)
    assert len(set(draws)) == 6
    with step.graph.connect(":memory:") as other:
        assert other.ask("node/a", step.message(draw)) == draws[:2]


def test_a_failed_step_leaves_nothing(step):
    def fail(v):
        v.state["x"].append(2)
        v.table("t")["a"] = 2
        v.unlink("node/b")
        v.link("node/c")
        v.send("node/b", "lost")
        v.timer("t", "lost", after=0)
        v.spawn("node/new")
        raise SystemExit("no")

    step("node/a", lambda v: [v.state.update(x=[1]), v.table("t").update(a=1), v.link("node/b")])
    step.g.send("node/a", step.message(lambda v: v.send("node/b", "kept")))
    with pytest.raises(cg.StepFailed, match="SystemExit: no"):
        step("node/a", fail)
    assert step.got("node/b") == [["node/a", "kept"]]
    assert step.g.get(["node/a", "node/new"]) == [{"x": [1], "t": {"a": 1}}, None]
    assert step("node/a", lambda v: [v.version, edges(v)]) == [4, [["node/b", "", {}, 1]]]


def test_a_vertex_can_send_built_in_commands(step):
    step("node/a", lambda v: [v.send("plain/b", cg.Put({"x": 1})), v.send("plain/b", cg.Link("node/a", "knows"))])
    step.g.settle()
    assert step.g.get("plain/b") == {"x": 1}
    assert step.g.snapshot().sql("select source, target from edges").fetchall() == [("plain/b", "node/a")]


def test_a_table_drains_in_order(step):
    def drain(v):
        table = v.table("t")
        table.update({f"new {number}": 0 for number in range(50_000)})
        keys = [table.popitem()[0] for _ in range(len(table) - 1)]
        table["0"] = 1
        return [keys[0], keys[-1], list(table)]

    step("node/a", lambda v: v.table("t").update({str(number): 0 for number in range(50_000)}))
    assert step("node/a", drain) == ["0", "new 49998", ["0", "new 49999"]]


def test_a_table_keeps_its_order_as_a_queue_over_many_steps(step, monkeypatch):
    def work(table, seed):
        rng, seen = random.Random(seed), []
        for key in rng.choices(string.ascii_lowercase, k=rng.randrange(5)):
            table[key] = seed
        for _ in range(min(len(table), rng.randrange(3))):
            seen.append(first := next(iter(table)))
            del table[first]
        table.pop(rng.choice(string.ascii_lowercase), None)
        return [seen, list(table) if seed % 5 == 0 else None]

    monkeypatch.setattr(store, "_FRONT_KEYS", 4)
    plain = {}
    for seed in range(200):
        assert step("node/a", lambda v, seed=seed: work(v.table("t"), seed)) == work(plain, seed)
    assert len(plain) > 4


def test_very_many_tables_are_read_from_the_log(step):
    step("node/a", lambda v: [v.table(f"{number:0200}").update(a=1) for number in range(25_000)] and None)
    assert len(step.g.get("node/a")) == 25_000


def test_replying_to_a_timer_does_nothing(step):
    ring = step.message(lambda v: [v.state.update(rang=True), v.reply("to whom?")])
    step("node/a", lambda v: v.timer("t", ring, after=0))
    eventually(lambda: step.g.get("node/a"))
    assert step.got("node/a") == []
