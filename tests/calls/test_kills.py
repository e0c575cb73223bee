"""Pending calls and cursors outlive kill -9, and what they send counts once."""

from collections import Counter

import chronograph as cg
from tests.calls import mortal
from tests.calls.conftest import counted
from tests.support.workers import eventually


def test_calls_and_a_source_go_on_from_a_checkpoint_after_a_kill(url, workers, tmp_path, monkeypatch):
    journal = tmp_path / "journal"
    monkeypatch.setenv("JOURNAL", str(journal))
    tallies = [f"tally/{lane}" for lane in range(mortal.LANES)]
    with mortal.graph.connect(url, run=False) as g:
        graph = g.stored(create=True)
        victim = workers.process(mortal.__file__, url, GATE="100", LAST="400")
        places = graph.places(graph.topics.checkpoints)
        eventually(lambda: g.get("feed/source") == {"cursor": 400} and all(counted(g, each) == 20 for each in tallies))
        eventually(lambda: any(bounds.start for bounds in graph.log.bounds(places).values()), what="a checkpoint")
        eventually(lambda: len(g.get("call/0")["pending"]) == 60 and journal.read_text().count("\n") >= 105)
        victim.end()
        workers.thread(mortal.graph, url)
        eventually(lambda: g.get("feed/source") == {"cursor": mortal.NUMBERS})
        g.settle()
    with cg.connect("mortal", url) as g:
        assert {counted(g, each) for each in tallies} == {mortal.NUMBERS // mortal.LANES}
        assert g.get("call/0") == {"pending": {}}
    runs = Counter(journal.read_text().splitlines())
    assert sorted(int(line.split()[0]) for line in runs) == list(range(mortal.NUMBERS))
    assert sorted(int(line.split()[0]) for line, count in runs.items() if count > 1) == [100, 101, 102, 103, 104]
