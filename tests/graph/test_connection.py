"""The connection, on both logs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

import chronograph as cg
from chronograph.client import waiting
from chronograph.client.session import Session
from chronograph.engine.store import Store
from chronograph.log.reading import read
from chronograph.wire.topics import TopicSpec
from tests.support.bank import Account, Deposit, Transfer, Withdraw, balances, bank
from tests.support.scripted import Scripted


@pytest.fixture
def g(connect, name):
    return connect(bank(name))


def test_send_settle_and_query(g, name):
    g.send("account/alice", Deposit(100))
    g.settle()
    before = datetime.now(UTC)
    g.send("account/alice", {"type": "Transfer", "to": "account/bob", "amount": 30})
    g.settle()
    assert balances(g) == {"alice": 70, "bob": 30}
    assert g.snapshot(at=before).state("account/alice") == Account(100)
    assert g.snapshot().sql("select source, target, label from edges").fetchall() == [
        ("account/alice", "account/bob", "paid")
    ]
    first, second = g.history("account/alice")
    assert (first.origin[0], first.command) == (f"{name}.commands", {"type": "Deposit", "amount": 100})
    assert second.patch == [{"op": "replace", "path": "/balance", "value": 70}]
    assert g.history("account/bob")[0].sender == "account/alice"


def test_ask_returns_the_reply_or_raises_the_error(g):
    assert g.ask("account/a", Deposit(5)) == 5
    assert g.snapshot().state("account/a") == Account(5)
    with pytest.raises(cg.StepFailed, match=r"(?s)ValueError: insufficient funds.*bank\.py"):
        g.ask("account/a", Withdraw(6))
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: g.ask("account/b", Deposit(1)), range(40))) == list(range(1, 41))


def test_get_follows_own_commands_and_adds_no_step(g, url, name):
    addresses = [f"account/{number}" for number in range(5000)]
    for number, address in enumerate(addresses):
        g.send(address, Deposit(number))
    assert g.get([*addresses, "account/none"]) == [*map(Account, range(5000)), None]
    assert g.get("account/7") == Account(7)
    assert g.get([]) == []
    with cg.connect(name, url) as plain:
        assert plain.get("account/7") == {"balance": 7}
    assert g.snapshot().sql("select count(*) from events").fetchall() == [(5000,)]


def test_built_in_commands(g):
    g.put("account/a", {"balance": 3})
    g.put("tag/red", {"shade": 1})
    g.put("tag/red", {"bright": True})
    g.link("account/a", "tag/red", "has", {"since": 2020})
    g.link("account/a", "tag/blue")
    g.unlink("account/a", "tag/blue")
    g.unlink("tag/never", "tag/blue")
    g.put("tag/gone", {})
    g.remove("tag/gone")
    g.settle()
    assert g.get(["account/a", "tag/red", "tag/gone", "tag/never"]) == [
        Account(3),
        {"shade": 1, "bright": True},
        None,
        None,
    ]
    edges = g.snapshot().sql("select source, target, label, props->>'since' from edges").fetchall()
    assert edges == [("account/a", "tag/red", "has", "2020")]
    with pytest.raises(cg.StepFailed, match="balance"):
        g.ask("account/a", cg.Put({"balance": "much"}))
    with pytest.raises(cg.StepFailed, match="does not fit"):
        g.ask("account/a", {"type": "Put", "fields": {"balance": 9}})  # Data cannot pose as a built-in.


def test_a_graph_without_code_is_linked_without_a_worker(url, name):
    with cg.connect(name, url) as g:
        g.link("person/a", "person/b")
        g.settle()
        g.put("person/b", {"age": 3})
        assert g.get("person/b") == {"age": 3}
        assert g.snapshot().sql("select id from vertices order by id").fetchall() == [("person/a",), ("person/b",)]


def test_settle_raises_each_failure_once(g):
    g.send("account/a", Withdraw(1))
    g.send("account/a", Deposit(1))
    with pytest.raises(cg.StepsFailed, match=r"(?s)1 step failed.*insufficient funds.*Traceback") as failed:
        g.settle()
    assert [letter.vertex for letter in failed.value.letters] == ["account/a"]
    g.settle()
    g.send("account/b", Withdraw(1))
    g.settle(strict=False)
    assert balances(g) == {"a": 1}


def test_a_repeated_id_is_dropped_and_gets_the_same_reply(g):
    g.send("account/a", Deposit(1), id="first")
    g.send("account/a", Deposit(1), id="first")
    g.send("account/b", Deposit(1), id="first")
    assert [g.ask("account/a", Deposit(10), id="second") for _ in range(2)] == [11, 11]
    g.settle()
    assert balances(g) == {"a": 11, "b": 1}


def test_settle_waits_for_long_chains_while_other_traffic_goes_on(connect, name):
    step = Scripted(name)
    step.g = g = connect(step.graph)

    def hop(v):
        if int(v.key) < 3000:
            v.send(f"node/{int(v.key) + 1}", chain)

    chain = step.message(hop)
    tick = step.message(lambda v: v.timer("tick", tick, after=0.001))
    g.send("node/clock", tick)
    g.send("node/1", chain)
    g.settle()
    assert g.snapshot().state("node/3000") == {}


def test_a_timeout_cancels_nothing(connect, name):
    step = Scripted(name)
    step.g = connect(step.graph)
    step("node/a", lambda v: None)
    given_up = threading.Event()
    with pytest.raises(cg.Timeout, match=r"asking node/a gave up after 0\.05 s"):
        step("node/a", lambda v: [given_up.wait(9), v.state.update(done=True)], timeout=0.05)
    given_up.set()
    step.g.settle()
    assert step.g.get("node/a") == {"done": True}


def test_emit_commits_with_its_step(connect, name, url):
    step = Scripted(name)
    step.g = g = connect(step.graph)
    log, out = g.stored().log, (f"{name}-out", 0)
    if not log.embedded:
        with pytest.raises(cg.StepFailed, match=f"cannot emit to '{name}-out': there is no such topic"):
            step("node/a", lambda v: [v.state.update(x=1), v.emit(out[0], 0)])
        log.create([TopicSpec(out[0], "", 1, {}, False, {})])
        time.sleep(0.1)
    for topic, words in ((f"{name}.commands", "graph's own"), ("no spaces", "cannot emit")):
        with pytest.raises(cg.StepFailed, match=words):
            step("node/a", lambda v, topic=topic: [v.emit(out[0], "lost"), v.emit(topic, 1)])
    step("node/a", lambda v: [v.emit(out[0], {"a": 1}, key="k"), v.emit(out[0], 2)])
    records = read(log, {out: log.bounds([out])[out]})
    assert [(record.key(), record.value()) for record in records] == [(b"k", b'{"a":1}'), (None, b"2")]
    assert g.get("node/a") == {}


def test_status(g):
    for _ in range(10):
        g.send("account/a", Transfer("account/b", 1))
    g.settle()
    g.snapshot()
    shards = g.status(0.01)
    assert sum(shard.steps for shard in shards) == 20
    assert all(shard.owner and shard.lag == 0 and shard.steps_per_second == 0 for shard in shards)


def test_on_kafka_with_no_worker_settle_says_so_and_get_reads_the_log(kafka, name, workers, monkeypatch):
    monkeypatch.setattr(waiting, "WORKER_GRACE_SECONDS", 0.5)
    graph = bank(name)
    with graph.connect(kafka.url) as g:
        runner = workers.thread(graph, kafka.url)
        g.ask("account/a", Deposit(1), timeout=60)
        runner.stop(30)
        g.send("account/a", Deposit(1))
        with pytest.raises(cg.NeedsCode, match="chronograph worker"):
            g.settle()
        assert g.get("account/a") == Account(1)


def test_a_closed_connection_refuses():
    with bank().connect(":memory:") as g:
        pass
    with pytest.raises(cg.ChronographError, match="closed"):
        g.send("account/a", Deposit(1))


def test_emit_keeps_within_a_topics_small_limit(kafka, name, workers):
    step = Scripted(name)
    workers.thread(step.graph, kafka.url)
    with step.graph.connect(kafka.url) as step.g:
        log, out = step.g.stored().log, (f"{name}-out", 0)
        log.create([TopicSpec(out[0], "", 1, {"max.message.bytes": "10000"}, False, {})])
        step("node/a", lambda v: [v.emit(out[0], v.random.randbytes(1000).hex()) for _ in range(100)])
        assert len(list(read(log, {out: log.bounds([out])[out]}))) == 100
        for topic, value, words in ((out[0], "x" * 10_000, "max.message.bytes"), (out[0] + "\0", 1, "topic's name")):
            with pytest.raises(cg.StepFailed, match=words):
                step("node/a", lambda v, topic=topic, value=value: v.emit(topic, value))


def test_get_after_a_timeout_still_follows_own_commands():
    step, given_up = Scripted(partitions=1), threading.Event()
    slow = step.message(lambda v: [given_up.wait(9), time.sleep(0.01), v.state.update(version=v.version)])
    with step.graph.connect(":memory:") as g:
        for _ in range(60):
            g.send("node/a", slow)
        with pytest.raises(cg.Timeout):
            g.get("node/a", timeout=0.01)
        given_up.set()
        assert g.get("node/a") == {"version": 60}


def test_another_graphs_markers_close_nothing():
    step = Scripted()
    hop = step.message(lambda v: [time.sleep(0.01), int(v.key) < 40 and v.send(f"node/{int(v.key) + 1}", hop)])
    with step.graph.connect(":memory:") as g:
        stored = g.stored()
        for place in stored.places(stored.topics.commands):
            stored.log.append(*place, b"another graph", None, [("chronograph-close", b"1000")])
        g.send("node/0", hop)
        g.settle()
        assert g.snapshot().state("node/40") == {}


def test_a_connection_that_does_not_run_still_has_its_commands_validated(tmp_path):
    with bank().connect(tmp_path / "bank", run=False) as g:
        g.put("account/a", {"typo": 1})
        with pytest.raises(cg.NeedsCode):
            g.settle()


@pytest.mark.parametrize("computing", [False, True])
def test_an_hour_without_progress_is_forgiven_if_the_process_was_frozen(monkeypatch, computing):
    graph, thawed, lost, nap = cg.Graph("frozen", 1), threading.Event(), [], waiting._done

    @graph.behavior
    def held(v, msg):
        v.reply(thawed.wait(60))

    def nap_for_an_hour_once(future, seconds):
        thawed.set() if lost else lost.append(3600)
        return nap(future, seconds)

    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(lost), process_time=lambda: computing * sum(lost))
    monkeypatch.setattr(waiting, "_done", nap_for_an_hour_once)
    monkeypatch.setattr(waiting, "time", clock)
    with graph.connect(":memory:") as g:
        with pytest.raises(cg.Timeout, match="without progress") if computing else nullcontext():
            assert g.ask("held/a", 1) is True
        thawed.set()


def test_a_graph_without_code_is_read_from_the_log_once_and_then_only_its_tail(url, name, monkeypatch):
    folded, fold = [], Store.fold
    monkeypatch.setattr(Store, "fold", lambda store, block: (folded.append(block.count), fold(store, block)))
    with cg.connect(name, url) as g, cg.connect(name, url) as other:
        for number, writer in enumerate([g, g, other, g, g, other]):
            writer.put("count/a", {str(number): number})
            writer.settle()
        assert g.get("count/a") == {str(number): number for number in range(6)}
        assert [step.version for step in g.history("count/a")] == [1, 2, 3, 4, 5, 6]
    assert sum(folded) == 2 + 1 + 2  # Each reads only the other's steps.


@pytest.mark.parametrize("how", ["behind a command", "after settling", "epoch"])
def test_get_is_not_sent_the_tables_that_a_typed_state_leaves_out(tmp_path, monkeypatch, how):
    graph, replies, notice = cg.Graph("ledgers", 1, ordered=True), [], Session.notice

    @graph.behavior
    def typed(v: cg.Vertex[Account], msg):
        v.table("entries")["marker"] = 1
        if msg == "loosen":
            v.become(loose)

    @graph.behavior
    def loose(v, msg):
        v.table("entries")["other"] = 2

    monkeypatch.setattr(Session, "notice", lambda it, reply: (replies.append(bytes(reply.value)), notice(it, reply)))
    options = {"consistency": "epoch"} if how == "epoch" else {}
    with graph.connect(tmp_path / "g") as g, cg.connect(g.name, g.url) as codeless:
        g.send("typed/a", "stay")
        g.send("typed/b", "loosen")
        if how != "behind a command":
            g.settle()
        assert g.get("typed/a", **options) == Account()
        assert replies and b"marker" not in b"".join(replies)
        assert g.get("typed/b", **options)["entries"] == codeless.get("typed/a", **options)["entries"] == {"marker": 1}


def test_a_wrong_timeout_or_address_is_named():
    with bank().connect(":memory:") as g:
        with pytest.raises(cg.InvalidValue, match="a timeout is a number of seconds, not '5s'"):
            g.ask("account/a", Deposit(1), timeout="5s")
        with pytest.raises(cg.InvalidValue, match="the address must be text, not NoneType"):
            g.get(None)
