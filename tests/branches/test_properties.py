"""Seeded workloads over a graph that uses every feature."""

import random

import pytest

from chronograph.bases.blocks import read_blocks
from chronograph.wire.steps import BlockStream
from tests.branches.world import FUTURE, NODES, commuting, memory, rows, steps, storm, wild, world

OPTIONS = [{}, {"epoch_every": None}, {"epoch_every": None, "ordered": True}]


def stormy(seed):
    """A test connection with a history, its graph, and a snapshot part of the way through."""
    rng, graph = random.Random(seed), world(**OPTIONS[seed % 3])
    g = graph.test(FUTURE, io={"oracle": graph.oracle})
    storm(g, rng, 3)
    early = g.snapshot()
    storm(g, rng, 7)
    return g, graph, early


def meddling(seed):
    def edit(command):
        rng = random.Random(f"{seed} {command.target} {command.message}")
        other = rng.choice(NODES), wild(rng)
        return rng.choice([[command]] * 12 + [[], [command.replace(message=other[1])], [other, command], [other]])

    return edit


def check_order(g):
    """Messages keep their order, follow their causes, and no round starts before the one before it is over."""
    snapshot = g.snapshot()
    sent = "sender is not null and sender != vertex"
    assert not rows(
        snapshot,
        f"from events where {sent} qualify lag(sender_version) over (partition by sender, vertex order by version)"
        " > sender_version",
    )
    assert not rows(
        snapshot,
        "from events effect join events cause on (cause.vertex, cause.version) = (effect.sender, effect.sender_version)"
        " where cause.recorded_at > effect.recorded_at or cause.error is not null",
    )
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
            assert memory(again.snapshot()) == expected
            assert letters(again) == letters(g)
        with g.replay("later", early, graph, run=False) as later:
            assert memory(later.snapshot()) == expected


@pytest.mark.parametrize("seed", range(6))
def test_an_edited_history_is_one_that_the_graph_could_have_had(seed):
    """Carried steps and new ones fit together: running them all, in their order, changes nothing."""
    g, graph, early = stormy(seed)
    outside = graph.calls["outside"]
    with g, g.replay("edited", early, edit=meddling(seed), run=False) as edited:
        assert edited.snapshot().diff(g.snapshot())
        check_order(edited)
        with edited.replay("checked", graph=graph, run=False) as checked:
            assert steps(checked) == steps(edited)
            assert memory(checked.snapshot()) == memory(edited.snapshot())
    assert graph.calls["outside"] == outside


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
