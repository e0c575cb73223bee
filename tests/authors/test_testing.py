"""`graph.test`."""

import asyncio
import random
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace

import pytest

import chronograph as cg

START = datetime(2024, 5, 1, tzinfo=UTC)
real_calls = []
graph = cg.Graph("lab", partitions=4, snapshot_every=0.01)


@graph.behavior
def clock(v, msg):
    if "set" in msg:
        for name, after in msg["set"].items():
            v.timer(name, {"rang": name, "again": msg.get("again")}, after=after)
    elif "cancel" in msg:
        v.send(msg["cancel"], {"drop": "alarm"})
    elif "drop" in msg:
        v.cancel(msg["drop"])
    elif "later" in msg:
        v.timer("later", msg["later"], after=msg["after"])
    else:
        v.emit("rings", [msg["rang"], (v.time - START).total_seconds()], key=v.key)
        if msg["again"] is not None:
            v.timer(msg["rang"], msg, after=msg["again"])


@graph.behavior
def note(v, msg):
    v.state.setdefault("seen", []).append([msg, v.time.isoformat()])


@graph.behavior
def user(v, msg):
    if v.sender is None:
        v.send("fetch/page", msg)
    else:
        v.state["got"] = msg


@graph.io(retries=3, backoff=1000)
async def fetch(io, msg):
    real_calls.append(msg)


@graph.source
async def ticker(io):
    real_calls.append("source")


@graph.ingress("orders")
def orders(record):
    yield "note/orders", [record.key, record.value, sorted(record.headers)]


@pytest.fixture
def g():
    with graph.test(start=START) as g:
        yield g
    assert real_calls == []


def test_the_clock_stands_still_and_is_the_default_event_time(g):
    g.send("note/a", 1)
    g.elapse(timedelta(days=400, microseconds=7))
    g.ask("note/a", 2)
    g.send("note/a", 3, time="2001-01-01")
    later = START + timedelta(days=400, microseconds=7)
    assert g.now == later
    assert g.get("note/a")["seen"] == [[1, START.isoformat()], [2, later.isoformat()], [3, "2001-01-01T00:00:00+00:00"]]
    assert [step.recorded_at for step in g.history("note/a")] == [START, later, later]
    assert g.snapshot(at=START + timedelta(days=1)).state("note/a") == {"seen": [[1, START.isoformat()]]}
    assert not list(g.snapshots())


def test_timers_fire_in_order_at_their_own_times_across_shards(g):
    seconds = random.Random(1).sample(range(1, 1000), 40)
    for number, after in enumerate(seconds):
        g.send(f"clock/{number}", {"set": {"t": after}})
    g.elapse(500)
    assert [at for _, at in g.emitted("rings")] == sorted(at for at in seconds if at <= 500)
    g.elapse("10m")
    assert [at for _, at in g.emitted("rings")] == sorted(seconds)


def test_timers_set_by_timers_fire_up_to_and_at_the_end(g):
    g.send("clock/a", {"set": {"beat": 10}, "again": 10})
    g.elapse(29.999)
    assert len(g.emitted("rings")) == 2
    g.elapse(0.001)
    assert g.emitted("rings", keys=True) == [("a", ["beat", at]) for at in (10, 20, 30)]


def test_what_a_timer_causes_is_done_before_the_next_fires(g):
    g.send("clock/a", {"set": {"alarm": 10.000001}})
    g.send("clock/b", {"later": {"cancel": "clock/a"}, "after": 10})
    g.elapse(60)
    assert g.emitted("rings") == []


def test_settle_runs_timers_that_are_due(g):
    g.send("clock/a", {"set": {"now": 0}})
    g.settle()
    assert len(g.history("clock/a")) == 2


def test_a_timer_that_never_lets_time_pass_is_reported(monkeypatch):
    """Only the wait for timers has a clock that races, so none of the settles within it times out first."""
    with pytest.raises(cg.Timeout, match=r"after 60 s.*after=0"), graph.test(START, timeout=60) as g:
        monkeypatch.setattr("chronograph.client.testing.time", SimpleNamespace(monotonic=count(step=10).__next__))
        g.send("clock/a", {"set": {"spin": 0}, "again": 0})
        g.elapse(1)


def test_elapse_reports_failures_once_the_time_has_passed(g):
    g.send("clock/a", {"later": {}, "after": 1})
    with pytest.raises(cg.StepsFailed, match="KeyError"):
        g.elapse(5)
    assert g.now == START + timedelta(seconds=5)
    g.elapse(0)


def test_feed(g):
    g.feed("orders", {"n": 1}, key="k", headers={"h": b"1"})
    g.feed("orders", None, key={"id": 7}, time="2020-01-01")
    g.feed("orders", b'{"schema": {"type": "int32"}, "payload": 3}')
    g.settle()
    assert g.get("note/orders")["seen"] == [
        [["k", {"n": 1}, ["h"]], START.isoformat()],
        [[{"id": 7}, None, []], "2020-01-01T00:00:00+00:00"],
        [[None, 3, []], START.isoformat()],
    ]


def test_a_stub_is_retried_without_waiting():
    async def flaky(io, msg):
        if io.attempt < 4:
            raise ConnectionError
        io.reply([msg, io.attempt])

    with graph.test(io={"fetch": flaky}) as g:
        g.send("user/a", "url")
        g.settle()
        assert g.get("user/a") == {"got": ["url", 4]}
    with graph.test(io={"fetch": lambda io, msg: io.reply("plain")}) as g:
        assert g.ask("fetch/x", 1) == "plain"
    assert graph.behaviors["fetch"].io.function is fetch


def test_a_kind_without_a_stub_fails_its_call(g):
    g.send("user/a", "url")
    with pytest.raises(cg.StepsFailed, match="'fetch' has no stub"):
        g.settle()
    assert g.get("user/a")["got"]["type"] == "CallFailed"


def test_loaded_rows_without_a_time_have_the_clock_s(g, tmp_path):
    (tmp_path / "edges.csv").write_text("from,to\na,b\n")
    g.elapse("1h")
    g.load(tmp_path / "edges.csv", source="from", target="to")
    assert [step.time for step in g.history("node/a")] == [START + timedelta(hours=1)]


def test_feeding_none_is_a_tombstone():
    graph = cg.Graph("raw")
    graph.ingress("in")(lambda record: [(f"row/{record.key}", cg.Put({"gone": record.raw_value is None}))])
    with graph.test() as g:
        g.feed("in", None, key="a")
        g.feed("in", b"null", key="b")
        g.settle()
        assert g.get(["row/a", "row/b"]) == [{"gone": True}, {"gone": False}]


def test_a_stub_that_asks_for_a_wait_is_tried_again_at_once():
    def limited(io, msg):
        if io.attempt < 3:
            raise cg.RetryAfter(3600)
        io.reply(io.attempt)

    with graph.test(io={"fetch": limited}) as g:
        assert g.ask("fetch/a", None) == 3


def test_emitted_reads_every_partition_of_the_change_feed():
    addresses = [f"row/{number}" for number in range(10)]
    with cg.Graph("fed", change_feed=True).test() as g:
        for address in addresses:
            g.put(address, {})
        assert sorted(change["vertex"] for change in g.emitted("fed.changes")) == addresses


def test_mistakes_are_named(g):
    with pytest.raises(cg.DefinitionError, match="no I/O kind; this graph has fetch"):
        graph.test(io={"note": print})
    with pytest.raises(cg.DefinitionError, match="must be a function"):
        graph.test(io={"fetch": "page"})
    with pytest.raises(cg.InvalidValue, match="1970"):
        graph.test(start="1900-01-01")
    with pytest.raises(cg.NotFound, match="it has orders"):
        g.feed("order", 1)
    with pytest.raises(cg.InvalidValue):
        g.elapse(-1)
    assert g.now == START


def test_a_call_that_a_timer_leads_to_ends_before_the_clock_moves():
    graph = cg.Graph("poller")

    @graph.behavior
    def poller(v, msg):
        if msg == "answer":
            v.emit("answers", 1)
            v.timer("again", "ask", after=1)
        elif msg == "ask":
            v.timer("now", "call", after=0)
        else:
            v.send("service/a", None)

    @graph.io
    async def service(io, msg): ...

    async def slow(io, msg):
        await asyncio.sleep(0.01)
        io.reply("answer")

    with graph.test(io={"service": slow}) as g:
        g.send("poller/a", "ask")
        g.elapse(10)
        assert len(g.emitted("answers")) == 11


def test_a_branch_or_a_replay_has_a_stopped_clock_of_its_own():
    graph = cg.Graph("licences")

    @graph.behavior
    def licence(v, expired):
        v.state["expired"] = expired
        if not expired:
            v.timer("expiry", True, after="30d")

    with graph.test("2024-01-01") as g:
        g.send("licence/a", False)
        g.elapse("10d")
        with g.branch("branch") as branch, g.replay("replay") as replay:
            branch.elapse("20d")
            replay.elapse("19d")
            assert [each.get("licence/a")["expired"] for each in (g, branch, replay)] == [False, True, False]
