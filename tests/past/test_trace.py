import random
from collections import Counter

import pytest

import chronograph as cg
from chronograph.history.database import Database
from tests.history.world import START, Pay, rows, standard


def test_a_trace_is_printed_as_a_tree(world):
    middle = [["send", "puppet/c", [["fail"]]], ["send", "account/\x1b", {"type": "Pay", "amount": 1}]]
    snapshot = world.run(("puppet/a", [["send", "puppet/b", middle], ["send", "puppet/other", []]]))
    trace = snapshot.trace("puppet/b", 1)
    cause, step, *effects = str(trace).splitlines()
    assert cause.startswith('↓ puppet/a v1  [["send"') and cause.endswith("…  (from outside)")
    assert step.startswith("● puppet/b v1")
    assert [line[:5] for line in effects] == ["  ├─ ", "  └─ "]
    assert sorted(line[5:] for line in effects) == [
        'account/\\u001b v1  {"type":"Pay","amount":1}',
        'puppet/c v1  [["fail"]]  FAILED: RuntimeError: as told',
    ]
    assert repr(trace) == "<Trace of 'puppet/b' v1: 1 cause, 2 effects>"
    assert trace.causes[0].origin.topic == "world.commands"
    paid = next(effect for effect in trace.effects if effect.error is None)
    assert (paid.state, paid.patch) == ({"balance": 1}, [{"op": "add", "path": "/balance", "value": 1}])
    assert list(trace.df()["depth"]) == [-1, 0, 1, 1]


def test_timers_are_followed_both_ways_and_are_never_in_flight(world):
    last = [["send", "puppet/c", []]]
    second = [["send", "puppet/b", [["timer", "t", last, 1]]]]
    early = world.run(("puppet/z", [["send", "puppet/a", [["timer", "t", second, 1]]]]))
    for _ in range(2):
        world.now += 2 * 10**9
        snapshot = world.run()
    chain = [("z", 1), ("a", 1), ("a", 2), ("b", 1), ("b", 2), ("c", 1)]
    for key, version in chain:
        walked = snapshot.trace(f"puppet/{key}", version).walk()
        assert [(step.vertex[-1], step.version) for _, step in walked] == chain
    assert world.archive.snapshot(at=early.position.at).trace("puppet/a").effects == []


@pytest.mark.parametrize("seed", range(2))
def test_the_traces_of_all_commands_hold_each_step_and_message_in_flight_once(make_world, eager, seed):
    rng, world = random.Random(seed), make_world(workers=2)

    def tree(depth):
        return [["send", f"puppet/{rng.randrange(9)}", tree(depth - 1)] for _ in range(2 if depth else 0)]

    for _ in range(4):
        world.send(f"puppet/{rng.randrange(9)}", tree(4), time_ms=rng.choice([1, 2]))
        world.batch(rng.randrange(2))
    now = world.archive.snapshot()
    for snapshot in now, world.archive.snapshot(at=(START // 1000 + 2 * now.position.at) // 3):
        roots = rows(snapshot, "select vertex, version from events where sender is null")
        met = [step for root in roots for _, step in snapshot.trace(*root).walk()]
        assert Counter((s.vertex, s.version, s.sender, s.sender_version) for s in met if not s.in_flight) == Counter(
            rows(snapshot, "select vertex, version, sender, sender_version from events")
        )
        flying = Counter(rows(snapshot, "select sender, target from in_flight"))
        assert flying and Counter((s.sender, s.vertex) for s in met if s.in_flight) == flying
        assert all((e.sender, e.sender_version) == (s.vertex, s.version) for s in met for e in s.effects)
        assert len(snapshot.trace(*roots[0], limit=1)) == 2


def test_long_chains_and_wide_fans_take_one_cursor_and_are_bounded(make_world, monkeypatch):
    definition = standard()

    @definition.behavior
    def hop(v, left):
        if left:
            v.send(f"hop/{left - 1}", left - 1)

    snapshot = make_world(definition).run(
        ("hop/3000", 3000), ("puppet/fan", [["send", f"twin/{n}", []] for n in range(3000)])
    )
    cursors, cursor = [], Database.cursor
    monkeypatch.setattr(Database, "cursor", lambda self: cursors.append(1) or cursor(self))
    down, up = snapshot.trace("hop/3000"), snapshot.trace("hop/0")
    assert len(cursors) == 2
    assert [cause.command for cause in up.causes] == list(range(1, 3001))
    assert str(down).endswith("└─ [depth 3000] hop/0 v1  0")
    assert len(str(down)) < 100 * 3000
    assert len(up._repr_html_()) < 5000 and "● hop/0" in up._repr_html_()
    assert repr(snapshot.trace("hop/1500", limit=5)).endswith("5 causes or more, 5 effects or more>")
    fan = snapshot.trace("puppet/fan", limit=3000)
    assert (len(fan.effects), fan.more_effects) == (3000, False)


def test_a_step_that_does_not_exist(world):
    snapshot = world.run(("account/a", Pay(1)))
    for version in 0, 2, -1:
        with pytest.raises(cg.NotFound, match="from 1 to 1"):
            snapshot.trace("account/a", version)
    with pytest.raises(cg.NotFound, match="taken no step"):
        snapshot.trace("account/b")
    with pytest.raises(cg.InvalidValue, match="version"):
        snapshot.trace("account/a", "1")
    with pytest.raises(cg.InvalidValue, match="limit"):
        snapshot.trace("account/a", limit=-1)
