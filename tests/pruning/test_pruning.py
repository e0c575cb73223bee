"""Pruning frees space, asks first, and is safe whatever happens meanwhile."""

import json
import os
import random
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import timedelta
from itertools import count

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

import chronograph as cg
from chronograph.bases import pruning
from chronograph.bases.retention import Retention
from chronograph.cli import app
from chronograph.history import saved, tail
from chronograph.history.periodic import Schedule
from chronograph.log import horizon
from chronograph.log.embedded.log import EmbeddedLog
from chronograph.model.errors import BeforeHorizon, ChronographError, LogDamaged
from chronograph.replaying import tape
from chronograph.runtime import restore
from tests.authors.test_migrations import define
from tests.pruning.play import puppets
from tests.support.bank import Deposit, Later, Transfer, Withdraw, balances, bank
from tests.support.workers import eventually

ACCOUNTS = [f"account/{key}" for key in "abcdef"]
HOUR = 3600 * 10**6


def pay(g, name=None):
    """Each account gains 1, and passes 5 on. Returns the snapshot after that."""
    for account, other in zip(ACCOUNTS, [*ACCOUNTS[1:], ACCOUNTS[0]], strict=True):
        g.send(account, Deposit(1))
        g.send(account, Transfer(other, 5))
    g.settle()
    snapshot = g.snapshot()
    if name is not None:
        snapshot.save(name)
    return snapshot


def amounts(states):
    return {state["balance"] if isinstance(state, dict) else state.balance for state in states}


def starts(g, topic):
    stored = g.stored()
    return [bounds.start for bounds in stored.log.bounds(stored.places(getattr(stored.topics, topic))).values()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bank.chronograph"


@pytest.fixture
def g(path):
    with bank().connect(path) as connection:
        yield connection


def test_it_runs_beside_a_worker_and_the_next_one_starts_from_the_base(url, name, workers):
    graph = bank(name, partitions=2)
    with graph.connect(url, run=False) as g:
        worker = workers.thread(graph, url)
        g.send("account/late", Later(7, 3600))
        g.send("account/once", Deposit(1), id="once")
        g.send("account/poor", Withdraw(3))
        g.settle(strict=False)
        first = pay(g)
        g.checkpoint()
        cut = pay(g)
        for account in ACCOUNTS * 20:
            g.send(account, Deposit(0))
        g.flush()
        assert g.prune(cut).steps == sum(cut.steps)
        assert all(all(starts(g, topic)) for topic in ("events", "commands", "checkpoints"))
        assert amounts(pay(g).states(ACCOUNTS)) == {3}
        g.prune(g.snapshot())
        assert all(starts(g, "bases"))
        with pytest.raises(BeforeHorizon):
            g.snapshot(at=first.at)
        worker.stop(30)

        worker = workers.thread(graph, url)
        g.send("account/once", Deposit(1), id="once")
        g.ask("account/poor", Deposit(10))
        g.resend(g.dead_letters())
        pay(g)
        assert balances(g) == dict.fromkeys("abcdef", 4) | {"late": 0, "once": 1, "poor": 7}
        assert worker.between_turns(lambda runner: runner.next_timer()).result() is not None
        assert len(g.history("account/a")) == 3


def test_the_file_and_the_caches_shrink(path, cache, monkeypatch, eager):
    monkeypatch.setattr("chronograph.history.cache.SHARED_LINKS_BYTES", 0)
    rng = random.Random(0)

    def size():
        return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))

    def cached(folder):
        return [file for file in folder.rglob("*") if file.is_file()]

    with puppets().connect(path) as g:
        for _ in range(2):
            for number in range(40):
                g.send(f"puppet/{number % 2}", [["set", "a", rng.randbytes(25_000).hex()], ["link", "puppet/0"]])
            g.settle()
            snapshot, elsewhere = g.snapshot(), cache.with_name("elsewhere")
            assert snapshot.count_edges() == 2
            shutil.copytree(cache, elsewhere, dirs_exist_ok=True)
            full, old, first = size(), cached(cache), starts(g, "events")
            assert any(file.name.startswith("derived") for file in old)
            plan = g.prune(snapshot, dry_run=True)
            assert (starts(g, "events"), cached(cache), plan.steps) == (first, old, 40)
            assert plan.size > 2_000_000
            assert g.prune(plan) == plan
            assert size() < 1_000_000 < full / 3
            assert cached(cache) == []
            old = cached(elsewhere)
            with monkeypatch.context() as patch, cg.connect("puppets", path) as other:
                patch.setenv("CHRONOGRAPH_CACHE", str(elsewhere))
                assert other.snapshot().state("puppet/1") == g.get("puppet/1")
            assert not any(file.exists() for file in old)


def test_a_reader_that_has_not_seen_the_horizon_does_not_fill_the_cache_again(g, path, cache):
    with cg.connect("bank", path) as reader:
        cut = pay(g)
        reader.snapshot()
        g.prune(cut)
        g.snapshot()
    assert not list(cache.glob("*/*.parquet"))


def test_it_refuses_while_a_saved_snapshot_is_older(g):
    first = pay(g, "first")
    Schedule(g.stored(), 10**6, None).save(pay(g).position.at)
    periodic = g.snapshots()[-1].name
    pay(g, "last")
    for options in {}, {"dry_run": True}, {"periodic": True}:
        with pytest.raises(cg.InvalidValue, match="'first'"):
            g.prune("last", **options)
    assert g.horizon() is None
    assert g.prune("first").steps == sum(first.steps)
    g.delete_snapshot("first")
    with pytest.raises(cg.InvalidValue, match="periodic=True"):
        g.prune("last")
    assert g.prune("last", periodic=True).snapshots == (periodic,)
    assert [each.name for each in g.snapshots()] == ["last"]
    assert amounts(g.snapshot("last").states(ACCOUNTS)) == {3}
    assert g.prune("last").steps == g.prune(first).steps == g.prune("2001-01-01").steps == 0


def test_a_snapshot_that_is_saved_just_before_the_horizon_stops_it(g, path, monkeypatch):
    first, publish = pay(g), horizon.publish
    monkeypatch.setattr(horizon, "publish", lambda *arguments: first.save("just in time") or publish(*arguments))
    with pytest.raises(cg.InvalidValue, match="just in time"):
        g.prune(pay(g), periodic=True)
    assert amounts(g.snapshot("just in time").states(ACCOUNTS)) == {1}
    g.delete_snapshot("just in time")
    with cg.connect("bank", path) as later:
        assert later.horizon() is g.horizon() is None


def test_a_snapshot_that_is_saved_just_after_the_horizon_is_refused(g, monkeypatch):
    first, cut, require_kept = pay(g), pay(g), saved.require_kept

    def overtaken(*arguments):
        monkeypatch.setattr(saved, "require_kept", require_kept)
        g.prune(cut)

    monkeypatch.setattr(saved, "require_kept", overtaken)
    with pytest.raises(BeforeHorizon):
        first.save("too late")
    assert not g.snapshots()


def test_a_saved_snapshot_outlives_a_horizon_with_the_same_steps_and_later_blocks(g):
    pay(g, "kept")
    g.rescale(4)
    g.settle()
    g.prune(g.snapshot())
    pay(g)
    assert amounts(g.snapshot("kept").states(ACCOUNTS)) == {1}
    with g.branch("b", "kept") as branch, g.replay("r", "kept", bank()) as replayed:
        assert (amounts(branch.get(ACCOUNTS)), amounts(replayed.get(ACCOUNTS))) == ({1}, {2})


@pytest.mark.parametrize("stage", ["stretches", "blocks"])
def test_a_replay_that_is_overtaken_names_the_horizon(g, monkeypatch, stage):
    first, cut, real = pay(g), pay(g), getattr(tape, stage)
    monkeypatch.setattr(tape, stage, lambda *arguments: g.prune(cut) and real(*arguments))
    with pytest.raises(BeforeHorizon):
        g.replay("r", first)


def test_an_idle_graph_has_the_same_status_with_no_block_left(path):
    with bank().connect(path) as g:
        pay(g)
    with cg.connect("bank", path) as g:
        before = g.status()
        g.prune(g.snapshot())
        assert g.status() == before
        g.settle()


def test_bad_input_loses_nothing(g):
    pay(g)
    with bank().connect(":memory:") as other:
        bad = {"no snapshot named": "mispelt", "takes a snapshot": None, "not of this graph": pay(other)}
        for words, before in bad.items():
            with pytest.raises(ChronographError, match=words):
                g.prune(before)
    assert g.horizon() is None


class Killed(BaseException):
    pass


def test_a_pruner_may_die_before_any_write(tmp_path, monkeypatch):
    original = tmp_path / "original"
    with bank(partitions=2).connect(original) as g:
        g.prune(pay(g))
        pay(g, "cut")
        pay(g)
    outcomes = set()
    for writes in count():
        path, left = shutil.copy(original, tmp_path / str(writes)), iter(range(writes))

        def mortal(method, left=left):
            def call(*arguments):
                if next(left, None) is None:
                    raise Killed
                return method(*arguments)

            return call

        with monkeypatch.context() as patch, cg.connect("bank", path) as pruner:
            for method in "write", "trim":
                patch.setattr(EmbeddedLog, method, mortal(getattr(EmbeddedLog, method)))
            try:
                pruner.prune("cut")
                break
            except Killed:
                outcomes.add(horizon.current(pruner.stored()).number)
        with bank().connect(path) as g:
            assert amounts(g.snapshot("cut").states(ACCOUNTS)) == {2}
            assert amounts(pay(g).states(ACCOUNTS)) == {4}
            g.prune("cut")
            assert starts(g, "events") == [base.events for base in horizon.current(g.stored()).bases]
    assert outcomes == {1, 2}
    assert writes >= 9  # Two bases, the horizon, and three topics to trim on each shard.


def test_a_pruner_may_be_killed_while_the_file_shrinks(path, workers):
    with puppets().connect(path) as g:
        g.send("puppet/a", [["set", "a", os.urandom(200_000).hex()]])
        g.send("puppet/a", [["set", "a", 1]])
    program = """if True:
        import os, signal, sqlite3, sys
        import chronograph as cg

        def connect(*arguments, real=sqlite3.connect, **options):
            connection = real(*arguments, **options)
            doom = lambda: connection.set_progress_handler(lambda: os.kill(os.getpid(), signal.SIGKILL), 20)
            connection.set_trace_callback(lambda sql: sql.strip().endswith("vacuum(2048)") and doom())
            return connection

        sqlite3.connect = connect
        cg.connect("puppets", sys.argv[1]).prune("2999-01-01")
    """
    assert workers.run("-c", program, path).wait() == -signal.SIGKILL
    with puppets().connect(path) as g:
        assert (g.get("puppet/a"), g.history("puppet/a").pruned) == ({"a": 1}, 2)
        g.prune(g.snapshot())
    with closing(sqlite3.connect(path)) as file:
        assert file.execute("select * from pragma_integrity_check, pragma_freelist_count").fetchall() == [("ok", 0)]


@pytest.mark.parametrize("stage", ["cut_within", "draft", "free"])
@pytest.mark.parametrize("rival", [0, 2], ids=["earlier", "later"])
def test_of_two_pruners_the_later_cut_holds(g, monkeypatch, stage, rival):
    cuts, real = [pay(g) for _ in range(3)], getattr(pruning, stage)

    def overtaken(*arguments):
        monkeypatch.setattr(pruning, stage, real)
        g.prune(cuts[rival])
        return real(*arguments)

    monkeypatch.setattr(pruning, stage, overtaken)
    g.prune(cuts[1])
    assert g.horizon() == cuts[max(1, rival)].at
    assert amounts(g.snapshot().states(ACCOUNTS)) == {3}


def test_a_search_for_a_moment_that_is_overtaken_starts_again(g, monkeypatch):
    cuts, read = [pay(g) for _ in range(3)], tail.read

    def overtaken(*arguments):
        monkeypatch.setattr(tail, "read", read)
        g.prune(cuts[2])
        return read(*arguments)

    monkeypatch.setattr(tail, "read", overtaken)
    assert g.prune(cuts[1].at).steps == 0
    assert g.horizon() == cuts[2].at


def test_a_pruner_whose_base_comes_second_tries_again(g, monkeypatch):
    cuts, publish = [pay(g) for _ in range(2)], horizon.publish

    def overtaken(*arguments):
        monkeypatch.setattr(horizon, "publish", publish)
        g.prune(cuts[0])
        return publish(*arguments)

    monkeypatch.setattr(horizon, "publish", overtaken)
    assert g.prune(cuts[1]).steps == sum(cuts[1].steps) - sum(cuts[0].steps)
    assert amounts(cuts[1].states(ACCOUNTS)) == {2}


def test_a_restore_and_a_reader_that_are_overtaken_go_on_from_the_base(g, path):
    first = pay(g)
    with cg.connect("bank", path) as reader:
        opened = reader.snapshot()
        g.prune(first)
        replicas = {}
        restoring = restore.restore(reader.stored(), bank(), range(3), replicas)
        while not replicas:
            next(restoring)
        g.prune(pay(g))
        list(restoring)
        cells = [cell for replica in replicas.values() for cell in replica.store.cells.values()]
        assert [cell.state for cell in cells] == [b'{"balance":2}'] * 6
        assert amounts(reader.snapshot().states(ACCOUNTS)) == {2}
        with pytest.raises(BeforeHorizon):
            opened.states(ACCOUNTS)


def test_a_damaged_base_is_not_believed(g, path):
    g.prune(pay(g))
    stored, start = g.stored(), horizon.current(g.stored())
    base = replace(start.bases[0], checksum=start.bases[0].checksum ^ 1)
    assert horizon.publish(stored, replace(start, number=2, bases=(base, *start.bases[1:])))
    with cg.connect("bank", path) as reader, pytest.raises(LogDamaged, match="backup"):
        reader.snapshot()
    with pytest.raises(LogDamaged, match="backup"):
        list(restore.restore(stored, bank(), [0], {}))


def test_a_pruner_without_the_code_remembers_which_states_lack_a_migration(path):
    def mend(state):
        assert state["dollars"] == 1

    with define("bank", 0).connect(path) as g:
        g.send("account/a", 1)
        g.send("account/b", 2)
    with define("bank", 1, mend).connect(path) as g:
        g.send("account/a", 1)
        g.settle(strict=False)
    with cg.connect("bank", path) as g:
        g.prune(g.snapshot())
    with define("bank", 1).connect(path) as g:
        assert [state.cents for state in g.get(["account/a", "account/b"])] == [101, 200]


def test_the_rule_is_held_back_by_saved_snapshots_and_lets_periodic_ones_expire(g, caplog):
    Schedule(g.stored(), 10**6, None).save(pay(g).position.at)
    held, last = pay(g, "audit"), pay(g)
    now = last.position.at + HOUR
    Retention(g.stored(), HOUR, periodic=False).enforce(now)
    assert g.horizon() == g.snapshots()[0].at

    rule = Retention(g.stored(), HOUR, periodic=True)
    rule.enforce(now)
    assert g.horizon() < held.at, "it is too soon to prune again"
    caplog.clear()
    for _ in range(2):
        rule.enforce(now + HOUR)
    assert (g.horizon(), [each.name for each in g.snapshots()]) == (held.at, ["audit"])
    assert caplog.text.count("'audit'") == 1
    g.delete_snapshot("audit")
    rule.enforce(now + HOUR)
    assert g.horizon() == last.at


def test_whatever_runs_the_graph_follows_the_rule():
    with bank(keep=timedelta(seconds=0.05), snapshot_every=0.05).connect(":memory:") as g:
        for account in ACCOUNTS:
            g.ask(account, Deposit(1))
        eventually(lambda: g.history(ACCOUNTS[-1]).pruned)
        assert amounts(g.snapshot().states(ACCOUNTS)) == {1}


def test_the_command_shows_what_would_go_and_asks(g, path):
    def run(*arguments, **options):
        return CliRunner().invoke(app, ["prune", "bank", "--url", str(path), "--before", "cut", *arguments], **options)

    cut = pay(g, "cut")
    assert json.loads(run("--dry-run", "--json").stdout)["steps"] == sum(cut.steps) == 18
    for answer in "n\n", "":
        refused = run(input=answer)
        assert "Delete 18 steps of 'bank' for good?" in refused.stderr
        assert "--yes" in str(refused.exception)
    assert g.horizon() is None
    assert "Pruned 18 steps" in run(input="y\n").stderr
    assert g.horizon() == cut.at
    assert "nothing to prune" in run().stderr
    g.delete_snapshot("cut")
    pay(g, "cut")
    assert "Pruned 18 steps" in run("--yes").stderr
