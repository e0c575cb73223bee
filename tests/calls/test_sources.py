"""What sources promise."""

import asyncio
import itertools
import threading
import time

import pytest

import chronograph as cg
from chronograph.gateway import sourcing
from tests.calls.conftest import counted, got, recording
from tests.support.workers import eventually


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(sourcing, "_FIRST_PAUSE_SECONDS", 0.001)


def test_a_source_that_fails_goes_on_from_its_cursor_and_leaves_one_letter(connect, name):
    graph, starts = recording(name), []

    @graph.source
    async def feed(io):
        starts.append(io.cursor)
        for number in range(io.cursor or 0, 10):
            io.send("tally/a", number)
            if number == 5 and len(starts) < 4:
                raise OSError("the feed broke")
            io.cursor = number + 1

    g = connect(graph)
    eventually(lambda: counted(g, "tally/a") == 10)
    g.settle(strict=False)
    assert starts == [None, 5, 5, 5]
    (letter,) = g.dead_letters()
    assert (letter.cause, letter.vertex, letter.error) == ("source", "feed/source", "OSError: the feed broke")
    assert g.get("feed/source") == {"cursor": 10}


def test_a_flood_is_held_back_and_stalls_no_step_call_or_other_source(connect, name, monkeypatch):
    monkeypatch.setattr(sourcing, "_AHEAD_BYTES", 10_000)
    graph, sent, entered, release = recording(name), [0], threading.Event(), threading.Event()

    @graph.source
    async def flood(io):
        for sent[0] in itertools.count():
            io.send("tally/flood", sent[0])

    @graph.source
    async def drip(io):
        await asyncio.sleep(0.05)
        io.send("tally/drip", 0)

    @graph.io
    async def echo(io, msg):
        io.reply(msg)

    @graph.behavior
    def dam(v, msg):
        entered.set()
        release.wait(8)

    g = connect(graph)
    eventually(lambda: counted(g, "tally/flood") > 1000 and counted(g, "tally/drip"))
    assert g.ask("echo/a", "through") == "through"
    g.send("dam/a", None)
    g.flush()
    assert entered.wait(20)
    before = sent[0]
    time.sleep(0.2)
    assert sent[0] - before < 200
    release.set()
    g.settle()


def test_a_source_keeps_pace_with_slow_vertices(monkeypatch):
    monkeypatch.setattr(sourcing, "_AHEAD_BYTES", 30_000)
    graph, sent, leads = recording("g"), [0], []

    @graph.source
    async def flood(io):
        for sent[0] in itertools.count():
            io.send("slow/a", sent[0])

    @graph.behavior
    def slow(v, number):
        leads.append(sent[0] - number)
        time.sleep(0.001)

    with graph.connect(":memory:"):
        eventually(lambda: len(leads) > 900)
    assert max(leads) < 2 * 30_000 / 70 + 2


def test_flush_returns_after_the_commit_and_a_source_that_returned_resumes_on_the_next_start(tmp_path):
    graph, flushed, path = recording("g"), [], tmp_path / "graph"

    @graph.source
    async def feed(io):
        start = io.cursor or {"next": 0}
        io.send("tally/a", start["next"])
        io.cursor = {"next": start["next"] + 1}
        await io.flush()
        with cg.connect("g", path) as other:
            flushed.append(other.snapshot().state("feed/source"))
        for _ in range(3):
            io.cursor = io.cursor

    for run in 1, 2:
        with graph.connect(path) as g:
            eventually(lambda: len(flushed) == run)  # noqa: B023
            g.settle()
            assert counted(g, "tally/a") == run
            assert sum(bool(step.command.get("sends")) for step in g.history("feed/source")) == run
            assert len(g.history("feed/source")) <= 2 * run
    assert flushed == [{"cursor": {"next": 1}}, {"cursor": {"next": 2}}]


def test_closing_cancels_a_source_and_drops_what_its_cursor_does_not_cover(tmp_path):
    graph, events = recording("g"), []

    @graph.source
    async def feed(io):
        io.send("node/a", io.cursor)
        events.append("sent")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("ended")

    with graph.connect(tmp_path / "graph") as g:
        eventually(lambda: events)
        g.settle()
        assert got(g, "node/a") == []
    eventually(lambda: events == ["sent", "ended"])


@pytest.mark.parametrize("cursor", [(1, 2), float("nan"), {1: 2}, "x" * 2**20], ids=["tuple", "nan", "key", "large"])
def test_a_cursor_that_would_not_read_back_is_refused(cursor):
    graph = recording("g")

    @graph.source
    async def feed(io):
        io.cursor = cursor

    with graph.connect(":memory:") as g:
        assert "the source's state" in eventually(g.dead_letters)[0].error
        assert g.get("feed/source") == {"cursor": None}


def test_a_trace_leads_back_to_a_source_whose_messages_have_their_own_times():
    graph = recording("g")

    @graph.source
    async def feed(io):
        io.send("node/a", {"to": "node/b", "message": 1}, time="2001-01-01")

    with graph.connect(":memory:") as g:
        eventually(lambda: got(g, "node/b"))
        assert g.history("node/b")[0].time.year == 2001
        chain = ["feed/source", "node/a", "node/b"]
        for address in chain:
            assert [step.vertex for _, step in g.trace(address, 1).walk()] == chain
