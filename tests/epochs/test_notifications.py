"""Epochs, rounds and notifications, as a program sees them."""

import time

import pytest

import chronograph as cg
from chronograph.engine.store import Store
from chronograph.log.epochs import take_ticket, write_markers
from chronograph.runtime import checkpoints, closer
from chronograph.wire import stamps
from chronograph.wire.records import partition_of
from tests.epochs.diary import diaries, relay, say, seen
from tests.support.scripted import Scripted
from tests.support.workers import eventually

QUIET = 1_000_000


def test_rounds(connect, name):
    """One graph serves all the cases, since each graph costs a worker's start on Kafka."""
    g = connect(diaries(name))

    def epoch_of(*commands):
        before = len(seen(g))
        for command in commands:
            g.send(*command)
        epoch = g.close_epoch()
        g.settle()
        assert {entry[0] for entry in seen(g)[before:]} == {epoch}
        return [entry[1:] for entry in seen(g)[before:]]

    waits_for_work_anywhere = ("diary/a", say("ask", round=[say("done")])), ("diary/b", relay(8, say("late")))
    *either_order, last = epoch_of(*waits_for_work_anywhere)  # The commands go to two shards.
    assert (sorted(either_order), last) == ([(0, "ask"), (0, "late")], (1, "done"))

    from_others = [(f"diary/{key}", {"round": [relay(0, say("message"))]}) for key in "bcdef"]
    found = epoch_of(*from_others, ("diary/a", say("ask", round=[say("first")])))
    assert found == [(0, "ask"), (1, "first"), *[(1, "message")] * 5]

    twice = "diary/a", say("ask", round=[say("x", round=[say("x")]), say("y"), say("y")])
    assert epoch_of(twice, twice) == [(0, "ask"), (0, "ask"), (1, "x"), (1, "y"), (2, "x")]

    loop = relay(2, say("last"))
    for _ in range(4):
        loop = {"round": [loop]}
    leaving = say("ask", quiet=[say("out", round=[say("on")], quiet=[say("out again")])])
    found = epoch_of(("diary/a", leaving), ("diary/b", loop))
    assert found == [(0, "ask"), (4, "last"), (QUIET, "out"), (QUIET + 1, "on"), (2 * QUIET, "out again")]


def test_the_program_decides_when_epochs_end(connect, name):
    g = connect(diaries(name))
    g.send("diary/a", say("ask", round=[say("done")]))
    assert seen(g) == [(0, 0, "ask")]
    time.sleep(0.2)
    assert seen(g) == [(0, 0, "ask")]
    assert g.close_epoch() == 0
    eventually(lambda: seen(g)[1:] == [(0, 1, "done")])
    g.send("diary/a", say("ask", round=[say("done")]))
    g.settle()
    assert seen(g)[2:] == [(1, 0, "ask"), (1, 1, "done")]
    assert g.close_epoch() == 2


@pytest.mark.parametrize("ordered", [False, True])
def test_epochs_close_by_themselves_and_then_nothing_is_written(connect, name, ordered):
    g = connect(diaries(name, epoch_every=0.02, ordered=ordered))
    with pytest.raises(cg.ChronographError, match="epoch_every=None"):
        g.close_epoch()
    g.send("diary/a", say("ask", quiet=[say("done")]))
    eventually(lambda: seen(g) == [(0, 0, "ask"), (0, QUIET, "done")])
    g.settle()
    stored = g.stored()
    topics = stored.log.partition_counts(stored.topics.all)
    places = [(topic, index) for topic, count in topics.items() for index in range(count)]

    def rests_for_ten_periods():
        before = stored.log.bounds(places)
        time.sleep(0.2)
        return stored.log.bounds(places) == before

    eventually(rests_for_ten_periods)


def test_workers_finish_the_closing_of_a_client_that_died(connect, name, monkeypatch):
    monkeypatch.setattr(closer, "MARKER_SECONDS", 0.05)
    g = connect(diaries(name))
    g.ask("diary/a", say("ask", round=[say("done")]))
    write_markers(g.stored(), take_ticket(g.stored()), [1])
    eventually(lambda: seen(g) == [(0, 0, "ask"), (0, 1, "done")])


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_waiting_notification_outlives_its_worker(url, name, workers, monkeypatch, checkpointed):
    folded, fold = [], Store.fold
    monkeypatch.setattr(Store, "fold", lambda store, block: [folded.append(block.count), fold(store, block)])
    monkeypatch.setattr(checkpoints, "is_due", lambda replica: checkpointed and replica.logged > 0)
    graph = diaries(name, 1)
    runner = workers.thread(graph, url)
    with graph.connect(url, run=False) as g:
        request = say("ask", round=[say("next")], quiet=[say("out")])
        g.ask("diary/a", request)
        eventually(lambda: not checkpointed or checkpoints.latest(g.stored(), [0]))
        runner.stop(30)
        workers.thread(graph, url)
        g.send("diary/a", request)
        g.settle()
        assert seen(g) == [(0, 0, "ask"), (0, 0, "ask"), (0, 1, "next"), (0, QUIET, "out")]
    assert sum(folded) == (0 if checkpointed else 1)


@pytest.mark.parametrize(("ordered", "order"), [(False, ["ask", "next", "done"]), (True, ["ask", "done", "next"])])
def test_epochs_overlap_unless_ordered(url, name, workers, monkeypatch, ordered, order):
    monkeypatch.setattr(closer, "MARKER_SECONDS", 3600)
    graph = diaries(name, ordered=ordered)
    workers.thread(graph, url)
    with graph.connect(url, run=False) as g:
        stored = g.stored()
        g.ask("diary/a", say("ask", round=[say("done")]))
        # Epoch 0 cannot be complete while another shard lacks its marker.
        write_markers(stored, take_ticket(stored), [partition_of(b"diary/a", 3)])
        g.send("diary/a", say("next"))
        g.flush()
        with graph.connect(url, run=False) as other:
            eventually(lambda: ordered or len(seen(other)) == 2)
        g.settle()
        assert [word for _, _, word in seen(g)] == order
        assert (1, 0, "next") in seen(g)


def test_a_removal_calls_notifications_off_and_a_failure_uses_one_up():
    with diaries().test() as g:
        g.send("diary/a", {"round": [say("never")]})
        g.send("diary/a", {"remove": True})
        g.send("diary/b", {"round": [say("never")], "fail": True})
        g.send("diary/c", {"round": [say("bad", fail=True), say("good")]})
        with pytest.raises(cg.StepsFailed):
            g.settle()
        g.settle()
        assert g.get(["diary/a", "diary/b"]) == [None, None]
        assert seen(g, "c") == [(0, 0, None), (0, 1, "good")]
        assert [bool(step.error) for step in g.history("diary/c")] == [False, True, False]


@pytest.mark.parametrize("ordered", [False, True])
def test_a_timer_starts_in_the_open_epoch(ordered):
    with diaries(ordered=ordered).test() as g:
        g.send("diary/a", {"round": [{"timer": say("ring", round=[say("done")]), "after": 60}]})
        g.elapse(60)
        *_, ring, done = seen(g)
        assert ring[0] > 0
        assert (ring[1:], done) == ((0, "ring"), (ring[0], 1, "done"))


def test_a_notification_comes_from_its_vertex_with_the_time_of_the_request():
    with diaries().test() as g:
        g.send("diary/a", {"round": [say("done")]}, time="2020-02-02T00:00:00Z")
        g.settle()
        asked, notified = g.history("diary/a")
        assert (notified.sender, notified.time, notified.command) == ("diary/a", asked.time, say("done"))


def test_bad_requests_fail_their_step():
    step = Scripted()
    with step.graph.connect(":memory:") as step.g:
        for function, words in [
            (lambda v: v.notify({}, until="later"), "until must be"),
            (lambda v: v.notify(cg.Remove()), "not a built-in"),
            (lambda v: v.notify(float("nan")), "the notification"),
        ]:
            with pytest.raises(cg.StepFailed, match=words):
                step("node/a", function)


@pytest.mark.parametrize(
    ("until", "words", "steps"), [("round", "limit of 5 rounds", 5), ("quiet", "quiet 3 times", 4)]
)
def test_an_endless_loop_stops_at_the_limit(monkeypatch, until, words, steps):
    monkeypatch.setattr(stamps, "LOOP_ROUNDS_MAX", 5)
    monkeypatch.setattr(stamps, "QUIET_WAITS_MAX", 3)
    graph = cg.Graph("endless")
    graph.behavior(lambda v, msg: v.notify(msg, until=until), kind="loop")
    with graph.test() as g:
        g.send("loop/a", {})
        with pytest.raises(cg.StepsFailed, match=words):
            g.settle()
        assert len(g.history("loop/a")) == steps
