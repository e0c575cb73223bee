"""Ordered graphs: reading as of an epoch, and waiting under a backlog."""

import pytest

import chronograph as cg
from chronograph.client import stale
from chronograph.engine import engine
from chronograph.log.epochs import take_ticket, write_markers
from chronograph.runtime import closer
from chronograph.wire.records import partition_of
from tests.epochs.diary import diaries, say, seen
from tests.support.workers import eventually

EVERYONE = [f"diary/{key}" for key in "abcdefg"]


@pytest.fixture
def from_history(monkeypatch):
    """The reads that no worker answered."""
    reads, read = [], stale._from_history
    monkeypatch.setattr(stale, "_from_history", lambda *arguments: reads.append(arguments) or read(*arguments))
    return reads


def test_get_as_of_the_last_complete_epoch(url, name, workers, from_history):
    graph = diaries(name, ordered=True)
    runner = workers.thread(graph, url)
    with graph.connect(url, run=False) as g:
        for address in EVERYONE[:3]:
            g.send(address, {"set": {"kept": 1, "changed": 2, "dropped": 3}})
        g.send("diary/d", {})
        g.send("diary/e", {})
        assert g.get(EVERYONE)[0]
        assert g.get(EVERYONE, consistency="epoch") == [None] * 7
        first = g.get(EVERYONE, consistency="fresh")
        assert first == g.get(EVERYONE) == g.snapshot().states(EVERYONE)

        g.send("diary/a", {"set": {"changed": 4, "dropped": None, "added": 5}})
        g.send("diary/a", {"set": {"changed": 6}})
        g.send("diary/b", {"set": {"changed": 4}})
        g.remove("diary/b")
        g.send("diary/b", {"set": {"reborn": 1}})
        g.remove("diary/c")
        g.send("diary/d", {"set": {"new table": 1}})
        g.put("diary/f", {"new": True})
        second = g.get(EVERYONE)
        assert [old == new for old, new in zip(first, second, strict=True)] == [0, 0, 0, 0, 1, 0, 1]
        assert g.get(EVERYONE, consistency="epoch") == first
        assert g.get("diary/a", consistency="epoch") == first[0]
        assert not from_history

        runner.stop(30)
        eventually(lambda: g.stored().log.owners() is None)
        assert g.get(EVERYONE, consistency="epoch") == first
        workers.thread(graph, url)
        g.ask("diary/g", {"remove": True})
        assert g.get(EVERYONE, consistency="epoch") == first
        assert len(from_history) == 2
        with cg.connect(name, url) as codeless:
            assert codeless.get(EVERYONE, consistency="fresh") == second
        assert len(from_history) == 2


def test_a_vertex_too_large_for_an_answer_is_read_from_history(monkeypatch, from_history):
    monkeypatch.setattr("chronograph.engine.answering._ANSWER_BYTES", 1000)
    with diaries(ordered=True).connect(":memory:") as g:
        entries = {str(key): key for key in range(200)}
        g.send("diary/a", {"set": entries})
        g.settle()
        g.ask("diary/a", {"set": {"0": None, "new": 1}})
        assert g.get("diary/a", consistency="epoch")["entries"] == entries
        assert from_history


def test_consistency_needs_an_ordered_graph(tmp_path):
    def refused(connection):
        with pytest.raises(cg.InvalidValue, match="ordered=True"):
            connection.get("diary/a", consistency="epoch")

    with diaries().connect(tmp_path / "log") as g, cg.connect("diaries", tmp_path / "log") as codeless:
        g.ask("diary/a", {})
        refused(g)
        refused(codeless)
        with pytest.raises(cg.InvalidValue, match="'epoch' or 'fresh'"):
            g.get("diary/a", consistency="strong")
        g.close()
        refused(codeless)


def test_a_backlog_behind_an_open_epoch_stays_in_the_log(url, name, workers, monkeypatch):
    monkeypatch.setattr(closer, "MARKER_SECONDS", 3600)
    monkeypatch.setattr(engine, "_WAITING_TURNS_MAX", 2)
    graph = diaries(name, 2, ordered=True)
    runner = workers.thread(graph, url)
    waiting = partition_of(b"count/a", 2)
    other = next(address for address in EVERYONE if partition_of(address.encode(), 2) != waiting)

    def unread(runner):
        return sum(map(len, runner._tenure._engine.shards[waiting].commands.unread))

    with graph.connect(url, run=False) as g:
        g.ask(other, {})
        write_markers(g.stored(), take_ticket(g.stored()), [waiting])
        for number in range(20_000):
            g.put("count/a", {"number": number})
        for _ in range(12):  # Each makes the worker read on, enough to take in the whole backlog.
            g.ask(other, {})
        assert 0 < runner.between_turns(unread).result(30) < 10_000
        g.settle()
        assert g.get("count/a") == {"number": 19_999}
        assert sum(shard.steps for shard in g.status()) == 20_013


@pytest.mark.parametrize("ordered", [False, True])
def test_ingress_lets_no_command_slip_into_an_earlier_epoch(ordered):
    graph = diaries(ordered=ordered)
    graph.ingress("feed")(lambda record: [("diary/fed", record.value)])
    with graph.test() as g:
        for number in range(5):
            g.feed("feed", say(number))
            g.send("diary/a", say(number))
            assert g.close_epoch() == number
        g.settle()
        assert seen(g) == [(number, 0, number) for number in range(5)]
        assert [epoch <= number for epoch, _, number in seen(g, "fed")] == [True] * 5
