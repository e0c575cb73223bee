"""`@graph.migration`, on both logs."""

import signal
from contextlib import contextmanager

import pytest

import chronograph as cg
from chronograph.runtime import checkpoints
from tests.support.workers import Workers, eventually


class Dollars(cg.State):
    dollars: int = 0


class Cents(cg.State):
    cents: int = 0


class Money(cg.State):
    amount: int = 0
    currency: str = "USD"


def define(name, version, before=lambda state: None):
    """Each version keeps the money in another field."""
    graph = cg.Graph(name, partitions=2)
    state, field = [(Dollars, "dollars"), (Cents, "cents"), (Money, "amount")][version]

    @graph.behavior
    def account(v: cg.Vertex[state], msg):
        setattr(v.state, field, getattr(v.state, field) + msg)
        v.table("seen")[str(v.version)] = msg

    @graph.behavior
    def applicant(v, msg):
        v.become(account)
        v.state = state()

    if version >= 1:

        @graph.migration("account", 1)
        def to_cents(state):
            before(state)
            return {"cents": 100 * state["dollars"]}

    if version >= 2:

        @graph.migration("account", 2)
        def to_money(state):
            return {"amount": state["cents"], "currency": "EUR"}

    return graph


def unlucky(state):
    if state["dollars"] == 13:
        raise ValueError("unlucky")


@pytest.fixture
def deployed(url, name, tmp_path):
    @contextmanager
    def deployed(*arguments):
        graph = define(name, *arguments)
        with graph.connect(url) as g, Workers(tmp_path) as workers:
            if url.startswith("kafka://"):
                workers.thread(graph, url)
            yield g

    return deployed


def checkpoint_everything(g, monkeypatch):
    written, write = set(), checkpoints.write

    def noting(graph, replica, *rest):
        yield from write(graph, replica, *rest)
        written.add(replica.store.shard)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write", noting)
        patch.setattr(checkpoints, "is_due", lambda replica: replica.store.shard not in written)
        eventually(lambda: len(written) == 2)


def test_states_pass_through_each_version_once(deployed, url, name, tmp_path):
    (tmp_path / "edges.csv").write_text("from,to\nlinked,a\n")
    (tmp_path / "rows.csv").write_text("key,dollars\nloaded,4\n")
    with deployed(0) as g:
        g.load(tmp_path / "edges.csv", "from", "to", kind="account")
        g.load(tmp_path / "rows.csv", key="key", kind="account")
        for address, msg in [("account/a", 1), ("account/gone", 2), ("applicant/b", 0), ("applicant/b", 3)]:
            g.send(address, msg)
        g.remove("account/gone")
        g.settle()
        g.snapshot().save("dollars")
    addresses = ["account/a", "applicant/b", "account/loaded", "account/linked", "account/gone"]
    with deployed(2) as g:
        g.send("account/gone", 7)
        g.settle()
        assert g.get(addresses) == [*(Money(cents, "EUR") for cents in (100, 300, 400, 0)), Money(7)]
        step = g.history("account/a")[-1]
        assert (step.op, step.command, step.state["amount"]) == ("migrate", {"from": 0, "to": 2}, 100)
        assert g.snapshot("dollars").state("account/a") == {"dollars": 1}
        old = "select state->>'dollars' from vertices where id = 'account/a'"
        assert g.snapshot("dollars").sql(old).fetchall() == [("1",)]
        assert g.snapshot().sql("select source, target from edges").fetchall() == [("account/linked", "account/a")]
        steps = g.snapshot().sql("select count(*) from events").fetchall()
    with pytest.raises(cg.DefinitionError, match="migrated to version 2"), deployed(1):
        pass
    with cg.connect(name, url) as g:
        assert g.get("account/a") == {"amount": 100, "currency": "EUR", "seen": {"1": 1}}
        assert g.snapshot().sql("select amount from account where key = 'a'").fetchall() == [(100,)]
    with deployed(2) as g:
        g.settle()
        assert g.snapshot().sql("select count(*) from events").fetchall() == steps


@pytest.mark.parametrize(("url", "checkpointed"), [("file", False), ("file", True), ("kafka", True)], indirect=["url"])
def test_a_failed_migration_holds_its_vertex_until_it_is_mended(deployed, checkpointed, monkeypatch, tmp_path):
    (tmp_path / "edges.csv").write_text("from,to\nbad,good\n")
    with deployed(0) as g:
        g.send("account/bad", 13)
        g.send("account/dropped", 13)
        g.send("account/good", 1)
        g.settle()
        if checkpointed:
            checkpoint_everything(g, monkeypatch)
    with deployed(1, unlucky) as g:
        with pytest.raises(cg.StepsFailed, match="unlucky"):
            g.settle()
        for msg in (1, cg.Put({"dollars": 1})):
            with pytest.raises(cg.StepFailed, match="migration of account/bad failed"):
                g.ask("account/bad", msg)
        g.settle(strict=False)
        with pytest.raises(cg.StepsFailed, match="migration of account/bad failed"):
            g.load(tmp_path / "edges.csv", "from", "to", kind="account")
        g.remove("account/dropped")
        g.send("account/dropped", 5)
        g.settle()
        assert g.get(["account/bad", "account/dropped", "account/good"]) == [{"dollars": 13}, Cents(5), Cents(100)]
        if checkpointed:
            checkpoint_everything(g, monkeypatch)
    with deployed(2) as g:
        g.resend([letter for letter in g.dead_letters() if letter.version == 3 and letter.vertex == "account/bad"])
        g.settle()
        assert [each.amount for each in g.get(["account/bad", "account/dropped", "account/good"])] == [1301, 5, 100]


KILLED = """
import os, signal, sys, time
from itertools import count
from tests.authors.test_migrations import define
from tests.support.workers import Workers

def before(state, calls=count()):
    time.sleep(0.003)
    if next(calls) == 200:
        os.kill(os.getpid(), signal.SIGKILL)

Workers(None).thread(define(sys.argv[1], 1, before), sys.argv[2])
time.sleep(60)
"""


def test_a_kill_half_way_migrates_each_vertex_once(deployed, url, name, workers):
    addresses = [f"account/{n}" for n in range(300)]
    with deployed(0) as g:
        for n, address in enumerate(addresses):
            g.send(address, n)
        g.settle()
    assert workers.run("-c", KILLED, name, url).wait(60) == -signal.SIGKILL
    with deployed(2) as g:
        g.settle()
        assert g.get(addresses) == [Money(100 * n, "EUR") for n in range(300)]
        versions = g.snapshot().sql("select distinct version from vertices order by 1").fetchall()
    assert versions == [(2,), (3,)]  # Some took both migrations in one step, and those from before the kill in two.


@pytest.mark.parametrize(
    ("result", "words"), [(None, "must return the new state"), ({"euros": 1}, "does not fit 'account'")]
)
def test_a_wrong_result_fails_the_step(tmp_path, result, words):
    graph = define("bank", 0)
    with graph.connect(tmp_path / "g") as g:
        g.send("account/a", 1)
    graph.migration("account", 1)(lambda state: result)
    with graph.connect(tmp_path / "g") as g:
        with pytest.raises(cg.StepsFailed, match=words):
            g.settle()
        assert g.get("account/a") == Dollars(1)
