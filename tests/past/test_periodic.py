import random
import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta

import pytest

import chronograph as cg
from chronograph.history import periodic, saved, tail
from chronograph.history.periodic import Schedule
from chronograph.history.tail import Tail
from chronograph.runtime import chore
from tests.history.world import START, Pay
from tests.support.bank import Deposit, bank
from tests.support.workers import ROOT, eventually

SECOND = 10**6


def ends_of(world):
    return list(world.ends(world.graph.topics.events).values())


@pytest.mark.parametrize("seed", range(6))
def test_the_tail_finds_the_position_that_the_whole_history_gives(make_world, monkeypatch, seed):
    monkeypatch.setattr("chronograph.wire.parts.PART_BYTES", 350 if seed % 2 else 10**6)
    rng, world, commits = random.Random(seed), make_world(workers=2), []
    accounts = [f"account/{n}" for n in range(12)]
    for _ in range(25):
        world.send(rng.choice(accounts), Pay(1, tuple(rng.choices(accounts, k=4))))
        world.batch(rng.randrange(2))
        world.now += 10_000
        commits.append(ends_of(world))
    for commit in commits[10:]:
        # Some partitions do not show that commit yet, and the second look at each catches more or less of the next.
        committed = [max(0, end - rng.randrange(6)) for end in commit]
        ends = [min(last, end + rng.randrange(8)) for end, last in zip(commit, commits[-1], strict=True)]
        world.log.veils = dict(zip(world.graph.places(world.graph.topics.events), ends, strict=True))
        reader, looked = world.open(), Tail(world.graph, committed, ends)
        for at in (rng.randrange(START + 50_000, world.now) // 1000, world.now):
            assert looked.position(at) == reader.snapshot(at=at).position
        assert not any(looked.position(START // 1000 - 1).steps)


def test_a_late_look_reads_few_blocks(make_world, monkeypatch):
    world = make_world()
    moments = []
    for _ in range(300):
        world.send("account/a", Pay(1))
        world.batch()
        moments.append(world.now // 1000 + 1)
        world.now += 5000
    decoded, decode = [], tail.StepBlock.decode
    monkeypatch.setattr(tail.StepBlock, "decode", lambda data: decoded.append(1) or decode(data))
    assert sum(Tail(world.graph, ends_of(world), ends_of(world)).position(moments[99]).steps) == 100
    assert len(decoded) < 30


def test_a_schedule_skips_what_is_saved_or_unchanged_and_keeps_so_many(world):
    def due():
        world.now += 10**9 + 10**6
        return world.now // 1000 // SECOND * SECOND

    def names():
        return [(one.name[-6:], one.steps) for one in saved.SavedSnapshots(world.graph)]

    one, other = Schedule(world.graph, SECOND, 2), Schedule(world.graph, SECOND, 2)
    one.save(due())
    assert names() == []
    world.run(("account/a", Pay(1))).save("manual")
    first = due()
    world.run(("account/a", Pay(1)))
    for saver in one, other:
        saver.save(first)
    assert names() == [("manual", 1), ("13:22Z", 1)]
    other.save(due())
    written, readers = world.log.bounds([("world.meta", 0)]), world.log.readers
    other.save(due())
    assert world.log.readers == readers
    Schedule(world.graph, SECOND, 2).save(due())
    assert world.log.bounds([("world.meta", 0)]) == written
    world.run(("account/a", Pay(1)))
    one.save(due())
    assert names() == [("manual", 1), ("13:23Z", 2), ("13:26Z", 3)]


def test_whatever_runs_the_graph_saves_them(connect, name):
    g = connect(bank(name, snapshot_every=timedelta(milliseconds=100), snapshots_kept=2))
    for count in range(1, 4):
        g.ask("account/a", Deposit(1))
        expected = [count - 1, count][count == 1 :]
        eventually(lambda expected=expected: [one.steps for one in g.snapshots()] == expected)
    latest = g.snapshots()[-1]
    assert (datetime.fromisoformat(latest.name), latest.periodic) == (latest.at, True)
    assert g.snapshot(latest.name).steps == g.snapshot(at=latest.name).steps
    assert g.snapshot(latest.name).state("account/a").balance == 3


def test_only_the_owner_of_shard_0_saves_and_a_successor_goes_on_kafka(kafka, workers, name, monkeypatch):
    graph, savers, save = bank(name, 2, snapshot_every=0.1), [], Schedule.save
    monkeypatch.setattr(Schedule, "save", lambda self, due: savers.append(self._graph) or save(self, due))
    with graph.connect(kafka.url) as g:
        runners = [workers.thread(graph, kafka.url) for _ in range(2)]
        eventually(lambda: all(runner._runner.running and len(runner._runner._replicas) == 1 for runner in runners))
        g.ask("account/a", Deposit(1))
        eventually(g.snapshots)
        savers.clear()
        eventually(lambda: len(savers) > 3)
        (leader,) = set(savers)
        (owner,) = (runner for runner in runners if 0 in runner._runner._replicas)
        assert owner._runner._graph is leader
        owner.stop(30)
        eventually(lambda: savers[-1] is not leader)
        g.ask("account/a", Deposit(1))
        eventually(lambda: g.snapshots()[-1].steps == 2)
        assert [one.steps for one in g.snapshots()] == [1, 2]


def test_a_saver_that_hangs_or_fails_stops_no_step(monkeypatch, caplog):
    hanging, release, look = threading.Event(), threading.Event(), periodic.Tail

    def troubled(*args):
        if not hanging.is_set():
            hanging.set()
            release.wait(60)
            raise RuntimeError("no luck")
        return look(*args)

    monkeypatch.setattr(periodic, "Tail", troubled)
    monkeypatch.setattr(chore, "_RETRY_SECONDS", 0.01)
    with bank(snapshot_every=0.02).connect(":memory:") as g:
        assert hanging.wait(60)
        assert g.ask("account/a", Deposit(1)) == 1
        release.set()
        eventually(g.snapshots)
    assert "Could not save a periodic snapshot, and will try again: no luck" in caplog.text
    assert "chronograph-chore" not in [thread.name for thread in threading.enumerate()]


def test_the_next_run_makes_up_for_a_missed_one_without_duckdb_or_arrow(tmp_path):
    with bank().connect(tmp_path / "bank.chronograph") as g:
        g.send("account/a", Deposit(1))
    time.sleep(0.05)
    script = f"""if True:
        import sys
        from tests.support.bank import bank
        from tests.support.workers import eventually
        with bank(snapshot_every=0.02).connect({str(tmp_path / "bank.chronograph")!r}) as g:
            print(eventually(g.snapshots)[0].steps, {{"duckdb", "pyarrow"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "1 set()\n"


@pytest.mark.parametrize(
    "options",
    [
        *({"snapshot_every": bad} for bad in (0, -1, float("nan"), float("inf"), "soon", True)),
        *({"snapshot_every": 1, "snapshots_kept": bad} for bad in (0, 1.5)),
        {"snapshots_kept": 3},
    ],
)
def test_bad_options(options):
    with pytest.raises(cg.DefinitionError, match="snapshot"):
        cg.Graph("g", **options)
