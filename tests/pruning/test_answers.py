"""What a pruned graph still answers, and what it refuses."""

import random
from contextlib import suppress

import pytest

import chronograph as cg
from chronograph.bases.pruning import Pruner
from chronograph.bases.stores import stores_at
from chronograph.bases.writing import write_base
from chronograph.model.definition import Definition
from chronograph.model.errors import BeforeHorizon
from chronograph.wire.control import Agenda
from chronograph.wire.steps import Ledger
from tests.history.world import Pay
from tests.pruning.play import (
    EVERYONE,
    UNBORN,
    VERTICES,
    changes,
    mapped,
    past,
    play,
    present,
    puppets,
    script,
    second,
    shape,
    table,
    watched,
)


def versions(snapshot):
    return {address: len(history) + history.pruned for address in EVERYONE if (history := snapshot.history(address))}


@pytest.mark.parametrize("moves", [False, True], ids=["still", "moving"])
def test_later_snapshots_answer_as_before_and_workers_go_on_from_the_base(moves, tmp_path, request, monkeypatch):
    if moves:
        request.getfixturevalue("eager")
        monkeypatch.setattr("chronograph.engine.image._PAGE_BYTES", 100)
        monkeypatch.setattr("chronograph.history.base._PIECE_BYTES", 2000)
    rng, url = random.Random(moves), tmp_path / "pruned.chronograph"
    with puppets().connect(":memory:") as whole:
        for phase in range(2):
            with puppets().connect(url) as g, cg.connect("puppets", url) as reader:
                play(rng, [whole, g], range(100 * phase, 100 * phase + 30))
                if moves:
                    g.rescale(3 + phase)
                    g.move(VERTICES[0], phase)
                cuts = whole.snapshot(), reader.snapshot()
                play(rng, [whole, g], range(100 * phase + 50, 100 * phase + 65))
                opened = reader.snapshot()
                assert g.prune(cuts[1]).horizon == g.horizon() == cuts[1].at
                now = whole.snapshot()
                assert cuts[1].states(EVERYONE) == cuts[0].states(EVERYONE)
                if not phase:
                    continue  # The second base is built on this one.
                assert present(reader.snapshot()) == present(now)
                assert table(cuts[1], "from vertices") == table(cuts[0], "from vertices")
                assert moves or mapped(opened) == mapped(now)
                assert past(g.snapshot()) == past(now, after=versions(cuts[0]))
                assert changes(cuts[1].diff(opened)) == changes(cuts[0].diff(now))
                assert watched(reader.watch(since=cuts[1])) == watched(whole.watch(since=cuts[0]))
                window = second(100 * phase + 40), None
                assert shape(opened.window(*window)) == shape(now.window(*window))
                assert table(cuts[1], "from events") == table(cuts[1], "from edge_events") == []


def test_a_cut_inside_a_batch_keeps_the_messages_in_flight(make_world):
    rng, world = random.Random(0), make_world(workers=3)
    accounts, moments = [f"account/{number}" for number in range(12)], []
    for _ in range(40):
        world.send(rng.choice(accounts), Pay(rng.randint(1, 99), tuple(rng.choices(accounts, k=rng.randint(0, 5)))))
        world.batch(rng.randrange(3))
    for (at,) in world.archive.snapshot().sql("select epoch_us(recorded_at) from events order by 1").fetchall()[9::18]:
        moments.append(world.archive.snapshot(at=at))

    def ask(moment):
        return table(moment, "from in_flight"), moment.states(accounts)

    answers = list(map(ask, moments))
    assert all(flying for flying, _ in answers)
    pruned = []
    for index, moment in enumerate(moments[:-1]):
        pruned.append(Pruner(world.graph, False).prune(moment.position).steps)
        reader = world.open(world.definition)
        for later, answer in zip(moments[index : index + 2], answers[index:], strict=False):
            assert ask(reader.snapshot(at=later.position.at)) == answer
    assert sum(map(bool, pruned)) > 2
    assert any(sum(pruned[: index + 1]) < sum(moment.steps) for index, moment in enumerate(moments[:-1]))


def test_earlier_questions_name_the_horizon():
    with puppets().connect(":memory:") as g:
        g.send("puppet/a", [["set", "a", 1], ["link", "puppet/b"], ["unlink", "puppet/b"]], time=second(5))
        g.settle()
        early, lagging = g.snapshot(), g.watch()
        g.send("puppet/a", [["set", "a", 2], ["set", "b", 1]])
        g.settle()
        g.prune(g.history("puppet/a")[1].recorded_at)
        cut, history = g.snapshot(), g.history("puppet/a")
        questions = [
            lambda: g.snapshot(at=early.at),
            lambda: early.state("puppet/a"),
            lambda: early.save("late"),
            lambda: early.diff(cut).vertices,
            lambda: g.watch(since=early),
            lambda: lagging.poll(),
            lambda: g.trace("puppet/a", 1),
            lambda: history.cell("a").at(0),
            lambda: history.cell("a").at(recorded_at=early.at),
            lambda: history.cell("a").at(time=second(6)),
            lambda: cut.as_of(second(4)).count_edges(),
            lambda: cut.window(None, second(9)).sql("from edges"),
            lambda: cut.rolling("1s"),
            lambda: cg.algorithms.temporal_reach(cut, "puppet/a"),
            lambda: list(stores_at(g.stored(), Definition("puppets"), early.position)),
        ]
        for question in questions:
            with pytest.raises(BeforeHorizon, match="horizon") as refusal:
                question()
            assert g.horizon().isoformat() in str(refusal.value)
        assert (history.pruned, history.cell("a").at(2), history.cell("a").at(recorded_at=cut.at)) == (2, 2, 2)
        assert "before the horizon" in repr(history)
        assert g.snapshots() == []


def test_a_trace_keeps_its_effects_when_its_causes_are_gone():
    graph = puppets()
    with graph.test() as g:
        g.send("puppet/a", [["timer", "later", [["set", "a", 1], ["send", "puppet/b", []]], 60]])
        g.settle()
        g.prune(g.snapshot())
        g.elapse(60)
        trace = g.trace("puppet/b")
        assert [(cause.version, cause.state) for cause in trace.known_causes] == [(2, {"a": 1})]
        assert "puppet/a v1, lies before the horizon" in str(trace)
        with pytest.raises(BeforeHorizon):
            trace.causes  # noqa: B018
        assert [effect.vertex for effect in g.trace("puppet/a").effects] == ["puppet/b"]


def test_a_view_by_event_time_is_answered_as_before_or_refused():
    answered = []
    for seed in range(10):
        rng, disorder = random.Random(seed), [0, 0, 6][seed % 3]
        with puppets().connect(":memory:") as g:
            cuts = []
            for time in range(30):
                source, target = rng.choices(VERTICES[:2], k=2)
                props = {"n": time} if seed % 2 else {}
                events = [cg.Link(target, "", props), cg.Unlink(target), cg.Remove()]
                (event,) = rng.choices(events, [9, seed % 4 > 1, seed % 5 == 4])
                g.send(source, event, time=second(time + rng.randint(0, disorder)))
                if time in (9, 19, 29):
                    g.settle()
                    cuts.append(g.snapshot())

            def views():
                now = g.snapshot()
                ends = second(15), second(27)
                return [*map(now.as_of, ends), now.window(None, ends[1]), now.window(second(26), None).as_of(ends[1])]

            before = [shape(view) for view in views()]
            g.prune(cuts[0])
            g.prune(cuts[1])
            for index, view in enumerate(views()):
                with suppress(BeforeHorizon):
                    assert shape(view) == before[index], seed
                    answered.append((seed, index))
    assert {(0, 1), (0, 2), (0, 3), (3, 1), (6, 1), (8, 1)} <= set(answered)
    assert not {(0, 0), (5, 1), (6, 2)} & set(answered)


def test_loaded_edges_are_pruned_with_their_counts(tmp_path):
    (tmp_path / "mail.csv").write_text("a,b,t\n" + "".join(f"{n % 3},{n % 5},{second(n)}\n" for n in range(60)))
    with cg.connect("mail", ":memory:") as g:
        g.load(tmp_path / "mail.csv", source="a", target="b", time="t")
        before = shape(g.snapshot()), shape(g.snapshot().as_of(second(59)))
        assert g.prune(g.snapshot()).steps == 60
        assert (shape(g.snapshot()), shape(g.snapshot().as_of(second(59)))) == before
        with pytest.raises(BeforeHorizon, match="00:00:59"):
            g.snapshot().as_of(second(58)).count_edges()


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_new_graph_starts_from_the_stores_at_any_step(checkpoint, tmp_path):
    rng = random.Random(1)
    with puppets().connect(":memory:") as g:
        for number in range(60):
            g.send(rng.choice(VERTICES), script(rng))
            if number == 30:
                g.send("puppet/gone", [["remove"]])
                g.send(UNBORN, [["fail"]])
                g.send("puppet/fan", [["link", "puppet/gone"], ["link", UNBORN]])
                g.settle(strict=False)
                if checkpoint:
                    g.checkpoint()
        g.settle(strict=False)
        times = g.snapshot().sql("select recorded_at from events order by all").fetchall()
        for index, (at,) in enumerate([times[10], times[-15]]):
            snapshot, url = g.snapshot(at=at), tmp_path / f"{index}.chronograph"
            stores = list(stores_at(g.stored(), Definition("puppets"), snapshot.position))
            for store in stores:
                store.ledger, store.progress = Ledger([0, 0], [0, 0], clock=store.ledger.clock), None
                store.agenda = Agenda()
            with puppets().connect(url, run=False) as new:
                write_base(new.stored(create=True), stores)
                with pytest.raises(cg.InvalidValue, match="has a history"):
                    write_base(new.stored(), stores)
            with puppets().connect(url) as new:
                for name in "vertices", "edges":
                    assert table(new.snapshot(), f"from {name}") == table(snapshot, f"from {name}")
                assert new.get(VERTICES) == snapshot.states(VERTICES)
                new.send(VERTICES[0], [])
                new.settle()
                assert [step.version for step in new.history(VERTICES[0])] == [len(snapshot.history(VERTICES[0])) + 1]
