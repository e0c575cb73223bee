"""Seeded workloads over a graph that uses every feature."""

import random

import pytest

from chronograph.bases.blocks import read_blocks
from chronograph.wire.steps import BlockStream
from tests.branches.staggered import Staggered
from tests.branches.world import FUTURE, NODES, commuting, memory, rows, steps, storm, wild, world


def stormy(seed, wait=10):
    """A connection to a graph with a history, its code, and a snapshot part of the way through."""
    rng = random.Random(seed)
    if seed == 0:
        graph = world()
        g = graph.test(FUTURE, io={"oracle": graph.oracle})
        storm(g, rng, 10)
    else:
        graph = world(epoch_every=None, ordered=seed % 3 == 0, wait=wait)
        engines = Staggered(graph, rng)
        engines.run(400)
        g = engines.g
    moments = rows(g.snapshot(), "select recorded_at from events")
    return g, graph, g.snapshot(at=sorted(moments)[len(moments) // 3][0])


def in_flight(snapshot):
    return rows(snapshot, "from in_flight")


def meddling(seed):
    def edit(command):
        rng = random.Random(f"{seed} {command.target} {command.message}")
        other = rng.choice(NODES), wild(rng)
        return rng.choice([[command]] * 12 + [[], [command.replace(message=other[1])], [other, command], [other]])

    return edit


def check_order(g):
    """Messages keep their order, follow their causes, and no round starts before the one before it is over."""
    snapshot = g.snapshot()
    addresses = [address for (address,) in rows(snapshot, "select distinct vertex from events")]
    histories = {address: {step.version: step for step in snapshot.history(address)} for address in addresses}
    for history in histories.values():
        latest = {}
        for step in history.values():
            if cause := histories.get(step.sender, {}).get(step.sender_version):
                assert step.op == "resent" or (cause.recorded_at <= step.recorded_at and cause.error is None)
            if step.sender and step.op in (None, "contribute", "retract"):
                assert step.sender_version >= latest.get(step.sender, 0)
                latest[step.sender] = step.sender_version
    frontier = 0
    for _, stamp in turns(g):
        assert stamp >= frontier
        frontier = stamp if stamp % 2**30 else frontier


def letters(g):
    return sorted((letter.vertex, letter.version, letter.error) for letter in g.dead_letters())


def turns(g):
    ends = enumerate(g.snapshot().offsets)
    blocks = [block for shard, end in ends for block in read_blocks(g.stored(), shard, BlockStream(), end)]
    return sorted((turn.clock, turn.stamp) for block in blocks for turn in block.turns)


@pytest.mark.parametrize("seed", range(3))
def test_with_nothing_changed_all_ends_the_same(seed):
    g, graph, early = stormy(seed)
    with g:
        expected, history, made = memory(g.snapshot()), steps(g), graph.calls.copy()
        with g.replay("copy", early, edit=lambda command: [command], run=False) as copy:
            assert graph.calls == made
            assert memory(copy.snapshot()) == expected
            assert set(letters(copy)) <= set(letters(g))
            assert not copy.snapshot().diff(g.snapshot())
        with g.replay("again", graph=graph, run=False) as again:
            assert graph.calls == made + made - type(made)(outside=made["outside"])
            assert steps(again) == history
            assert in_flight(again.snapshot()) == in_flight(g.snapshot())
            assert memory(again.snapshot()) == expected
            assert letters(again) == letters(g)
        with g.replay("later", early, graph, run=False) as later:
            assert memory(later.snapshot()) == expected


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 21])
def test_an_edited_history_is_one_that_the_graph_could_have_had(seed):
    """Carried steps and new ones fit together: running them all, in their order, changes nothing."""
    g, graph, early = stormy(seed)
    outside = graph.calls["outside"]
    with g, g.replay("edited", early, edit=meddling(seed), run=False) as edited:
        assert edited.snapshot().diff(g.snapshot())
        check_order(edited)
        with edited.replay("checked", graph=graph, run=False) as checked:
            assert steps(checked) == steps(edited)
            assert in_flight(checked.snapshot()) == in_flight(edited.snapshot())
            assert memory(checked.snapshot()) == memory(edited.snapshot())
    assert graph.calls["outside"] == outside


@pytest.mark.parametrize("seed", [1, 3])
def test_a_branch_has_all_of_its_snapshot_and_can_finish_its_work(seed):
    g, _, early = stormy(seed, wait=3600)
    with g:
        for snapshot in early, g.snapshot():
            with g.branch("still", snapshot, run=False) as still, still.branch("live") as live:
                assert memory(still.snapshot()) == memory(snapshot)
                assert in_flight(still.snapshot()) == in_flight(snapshot)
                live.settle(strict=False)
                check_order(live)
                assert not any(held[7] for held in memory(live.snapshot()).values())


def play(graph, plan, edit=lambda number, command: [command]):
    g = graph.test(FUTURE)
    for number, (command, seconds) in enumerate(plan):
        for target, script in edit(number, command):
            g.send(target, script, id=f"{number} {script}"[:200])
        g.elapse(seconds)
    g.send("node/last", [])
    g.settle()
    return g


def outcome(g):
    snapshot = g.snapshot()
    timers = {
        address: {name: each.due for name, each in (held[6] or {}).items()}
        for address, held in memory(snapshot).items()
    }
    return snapshot.states(NODES), rows(snapshot, "select source, target, count, time from edges"), timers


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_ends_as_a_graph_that_had_those_commands_and_that_code(seed):
    rng = random.Random(seed)
    plan = [((rng.choice(NODES), commuting(rng)), rng.choice([0, 0, 13, 41])) for _ in range(20)]
    others = {number: [(rng.choice(NODES), commuting(rng))] * rng.randrange(2) for number in rng.sample(range(20), 3)}
    new_code = {"fee": 1, "wait": 29} if seed % 2 else {}

    def edit(command):
        return others.get(int(command.id.split()[0]), [command]) if command.id else [command]

    with (
        play(world(), plan) as g,
        play(world(**new_code), plan, lambda number, command: others.get(number, [command])) as expected,
        g.replay("other", graph=world(**new_code) if new_code else None, edit=edit, run=False) as replayed,
    ):
        assert outcome(replayed) == outcome(expected)
        check_order(replayed)
