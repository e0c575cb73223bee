"""Contributions: given, gathered, taken back, and sent again after a failure."""

import sys
import tracemalloc

import pytest

import chronograph as cg
from chronograph.engine.engine import Engine
from chronograph.engine.store import Store
from chronograph.runtime import checkpoints
from tests.support.workers import eventually
from tests.triggers.shop import Shop

both = pytest.mark.parametrize("kind", ["each", "round"])


def test_an_async_one_runs_at_creation_and_on_each_contribution(shop, g, at):
    a, b = at("node", "a"), at("node", "b")
    shop.send(a, lambda v: [v.contribute(at("each"), "sum", value) for value in (1, 2)])
    eventually(lambda: (g.get(at("each")) or {}).get("sum") == 2)  # No epoch has ended.
    shop.give(b, at("each"), 4.5)
    assert shop.parts(at("each")) == [{}, {a: 1}, {a: 2}, {a: 2, b: 4.5}]


def test_a_sync_one_runs_once_a_round_and_sees_no_later_epoch(shop, g, at):
    a, b, target = at("node", "a"), at("node", "b"), at("round")
    for sender, value in (a, 1), (b, 2), (a, 3):
        shop.give(sender, target, value)
    first = g.close_epoch()
    shop.give(b, target, 10)
    g.flush()
    eventually(lambda: len(g.history(target)) == 5)  # The next epoch's is taken in, and waits.
    assert g.get(target)["sum"] == 5
    assert shop.seen(target)[1:] == [[{a: 3, b: 2}, [first, 1]], [{a: 3, b: 10}, [first + 1, 1]]]


def test_a_loop_of_one_epoch_overlaps_the_next(shop, g, at):
    a, b, gate, target = at("node", "a"), at("node", "b"), at("node", "gate"), at("round")
    opened = []

    def hold(v):
        if not opened:
            v.notify(waiting)
        else:
            v.send(a, late)

    waiting, late = shop.message(hold), shop.message(lambda v: v.contribute(target, "sum", 1))
    g.send(gate, waiting)
    first = g.close_epoch()
    shop.give(a, target, 100)
    shop.give(b, target, 20)
    g.close_epoch()
    eventually(lambda: len(g.history(target)) == 2)
    opened.append(True)
    _, early, last = shop.seen(target)
    assert (early[0], early[1][0]) == ({a: 1}, first)
    assert last == [{a: 1, b: 20}, [first + 1, 1]]  # What `a` said last stands, though its epoch is the earlier.


@both
def test_creation_by_any_command_runs_it_with_no_parts(shop, g, at, kind):
    g.link(at(kind, "linked"), at("node"))
    g.put(at(kind, "put"), {"sum": 7})
    shop.send(at(kind, "told"), lambda v: v.state.update(found=v.state["sum"]))
    g.unlink(at(kind, "never"), at("node"))
    g.remove(at(kind, "never"))
    g.settle()
    linked, put, told, never = g.get([at(kind, key) for key in ("linked", "put", "told", "never")])
    assert (linked["sum"], put["sum"], told["found"], never) == (0, 7, 0, None)


@both
def test_parts_hold_any_json_and_say_what_changed(shop, at, kind):
    a, b, value = at("node", "a"), at("node", "b"), {"é": [1, None], "value": ',"value":'}
    shop.give(b, at(kind), 1, "other")
    for old, new in (None, value), (value, ""), ("", None):
        shop.g.settle()
        shop.give(a, at(kind), new, "other")
        state = shop.state(at(kind))
        assert (state["other"], state["changed"], state["sum"]) == ({a: new, b: 1}, [[old, new]], 0)


@both
def test_unlink_and_remove_take_back(shop, g, at, kind):
    hub, other, target = at("hub"), at("node"), at(kind)
    g.put(hub, {"value": 1})
    g.link(hub, target, "x")
    g.link(hub, target, "y")
    shop.give(other, target, 10)
    shop.give(other, target, 5, "other")
    assert shop.state(target)["sum"] == 11
    g.unlink(hub, target, "x")
    g.unlink(other, target)  # There is no such edge, so nothing went with it.
    assert shop.state(target)["sum"] == 11
    g.unlink(hub, target, "y")
    assert shop.state(target)["sum"] == 10
    g.remove(other)
    assert (shop.state(target)["sum"], g.get(target)["other"], g.get(target)["changed"]) == (0, [], [[5, None]])


@both
@pytest.mark.parametrize(
    ("actions", "total"), [("lgu", 0), ("lug", 1), ("lgul", 1), ("gr", 0), ("rg", 0), ("lgugu", 1), ("lguglu", 0)]
)
def test_the_order_within_a_step_decides(shop, at, kind, actions, total):
    target = at(kind)
    do = {
        "l": lambda v: v.link(target),
        "u": lambda v: v.unlink(target),
        "g": lambda v: v.contribute(target, "sum", 1),
        "r": lambda v: v.remove(),
    }
    shop.send(at("node"), lambda v: [do[action](v) for action in actions])
    assert shop.state(target)["sum"] == total


@both
def test_a_removed_receiver_forgets_and_a_retraction_does_not_revive_it(shop, g, at, kind):
    a, b, target = at("node", "a"), at("node", "b"), at(kind)
    shop.give(a, target, 1)
    shop.give(b, target, 2)
    g.settle()
    g.remove(target)
    g.settle()
    g.remove(a)
    assert shop.state(target) is None
    assert g.history(target)[-1].op == "retract"
    shop.give(a, target, 4)
    assert shop.parts(target) == [{}, {a: 4}]


@pytest.mark.parametrize(
    ("target", "name", "value", "words"),
    [
        ("each/x", "total", 1, "has no accumulator 'total'; it has 'sum', 'other'"),
        ("node/x", "sum", 1, "register one"),
        ("each", "sum", 1, "has no kind"),
        (7, "sum", 1, "must be text"),
        ("each/x", ["sum"], 1, "must be text"),
        ("each/x", "sum", float("nan"), "JSON cannot store"),
        ("each/x", "sum", "x" * 2**20, "over the limit"),
    ],
    ids=range(7),
)
def test_a_bad_contribution_fails_its_senders_step(shop, at, target, name, value, words):
    shop.send(at("node"), lambda v: [v.contribute(at("each"), "sum", 1), v.contribute(target, name, value)])
    (letter,) = shop.failures()
    assert words in letter.error
    assert shop.state(at("each")) is None


@both
def test_a_failure_is_made_good_by_sending_its_letter_again(shop, g, at, kind):
    a, b, target = at("node", "a"), at("node", "b"), at(kind)
    shop.give(a, target, 1)
    g.settle()
    shop.refused.add(13)
    shop.give(b, target, 13)
    (letter,) = shop.failures()
    assert g.get(target)["sum"] == 1
    g.resend([letter])
    (letter,) = shop.failures()
    shop.refused.clear()
    g.resend([letter])
    assert shop.parts(target) == [{}, {a: 1}, {a: 1, b: 13}]
    assert shop.seen(target)[-1][1][1] == (kind == "round")
    g.remove(b)
    assert shop.state(target)["sum"] == 1


@both
@pytest.mark.parametrize("since", ["gave", "left"])
def test_a_letter_does_not_undo_what_its_sender_did_since(shop, g, at, kind, since):
    shop.refused.add(13)
    shop.give(at("node"), at(kind), 13)
    (letter,) = shop.failures()
    shop.give(at("node"), at(kind), 2) if since == "gave" else g.remove(at("node"))
    g.settle()
    shop.refused.clear()
    g.resend([letter])
    assert (shop.state(at(kind)) or {"sum": 0})["sum"] == (2 if since == "gave" else 0)


def test_a_retraction_that_failed_is_sent_again_but_not_elsewhere(shop, g, at):
    a, b, c, target = at("node", "a"), at("node", "b"), at("node", "c"), at("each")
    for sender, value in (a, 1), (b, 2), (c, 13):
        shop.give(sender, target, value)
    g.settle()
    shop.refused.add(13)
    g.remove(a)
    g.remove(b)
    letters = {letter.sender: letter for letter in shop.failures()}
    shop.refused.clear()
    g.resend([letters[a]])
    g.resend([letters[b]], target=at("each", "elsewhere"))
    assert "discard this dead letter" in shop.failures()[0].error
    assert g.get(target)["sum"] == 15


def test_traces_and_messages_in_flight_are_truthful(shop, g, at):
    hub, each, target = at("hub"), at("each"), at("round")
    shop.refused.add(13)
    shop.send(hub, lambda v: [v.link(each), v.link(target), v.state.update(value=13)])
    letters = shop.failures()
    shop.refused.clear()
    g.resend(letters)
    g.settle()
    g.remove(hub)
    g.settle()
    assert [step.op for step in g.history(each)] == ["contribute", "resent", "retract"]
    assert [cause.vertex for cause in g.trace(target, 2).causes] in ([hub, target], [target, hub])
    assert {(effect.vertex, effect.op) for effect in g.trace(hub, 2).effects} == {
        (each, "retract"),
        (target, "retract"),
    }

    def flying(step):
        query = "select target, message->>'value' from in_flight where contains(sender, ?) order by all"
        return g.snapshot(at=step.recorded_at).sql(query, [f"/{shop.test}-"]).fetchall()

    assert flying(g.history(hub)[0]) == [(each, "13"), (target, "13")]
    assert flying(g.history(target)[1]) == []  # Both have failed. Neither a letter nor a round's end is in flight.
    assert flying(g.history(hub)[1]) == [(each, None), (target, None)]


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_restart_keeps_parts_targets_and_waiting_rounds(tmp_path, monkeypatch, checkpointed):
    folded, fold = [], Store.fold
    monkeypatch.setattr(Store, "fold", lambda store, block: [folded.append(block.count), fold(store, block)])
    monkeypatch.setattr(checkpoints, "LOGGED_MIN", 1 if checkpointed else 1 << 30)
    shop, url, targets = Shop(), str(tmp_path / "shop"), ["each/x", "round/x"]
    with shop.graph.connect(url) as g:
        for n in range(30):
            g.put(f"hub/{n}", {"value": 1})
            for target in targets:
                g.link(f"hub/{n}", target)
        g.settle()
        g.put("hub/0", {"value": 101})
        eventually(lambda: [state["sum"] for state in g.get(targets)] == [130, 30])
        stored, before = g.stored(), sum(shard.steps for shard in g.status())
        places = stored.places(stored.topics.checkpoints)
        eventually(lambda: all(bool(each.end) == checkpointed for each in stored.log.bounds(places).values()))
    with shop.graph.connect(url) as g:
        g.remove("hub/1")
        g.settle()
        assert [state["sum"] for state in g.get(targets)] == [129, 129]
    assert (sum(folded) < before) == checkpointed


@pytest.mark.parametrize("sync", [False, True])
def test_the_work_of_a_contribution_does_not_grow_with_the_contributors(monkeypatch, sync):
    """It counts lines of Python, and the bytes allocated at the peak, which would show a copy."""
    monkeypatch.setattr(checkpoints, "LOGGED_MIN", 1 << 30)
    graph, costs, run = cg.Graph("cost", 1, epoch_every=None), [], Engine.run
    graph.trigger("giver", "n")(lambda v, old, new: v.contribute("total/all", "sum", new))

    @graph.accumulator("total", "sum", sync=sync)
    def total(v, parts):
        v.state["sum"] = v.state.get("sum", 0) + sum(new - (old or 0) for old, new in parts.changed.values())
        v.state["givers"] = len(parts)

    def trace(frame, event, _):
        costs[-1]["lines"] += "triggers" in frame.f_code.co_filename or frame.f_code.co_filename.endswith("store.py")
        return trace

    def watched(*arguments):
        tracemalloc.start()
        sys.settrace(trace)
        try:
            return run(*arguments)
        finally:
            sys.settrace(None)
            costs[-1]["peak"] = max(costs[-1]["peak"], tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()

    with graph.connect(":memory:") as g:
        for givers in (10, 20_000):
            for n in range(1, givers):
                g.put(f"giver/{n}", {"n": 1})
            g.put("giver/0", {"n": 1})
            g.settle()
            costs.append({"lines": 0, "peak": 0})
            with monkeypatch.context() as patch:
                patch.setattr(Engine, "run", watched)
                g.put("giver/0", {"n": 2})
                g.settle()
            assert g.get("total/all") == {"sum": givers + 1, "givers": givers}
    few, many = costs
    assert 0 < many["lines"] <= 3 * few["lines"]  # The command and the epoch's end may or may not share a batch.
    assert many["peak"] < few["peak"] + 100_000
