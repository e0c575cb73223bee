"""The controllers' interface, and the ready-made ones under loads that shift. Scaling has a file of its own."""

import logging
import queue
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count, islice
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

import chronograph as cg
from chronograph.control.metrics import Metrics, Watch
from chronograph.control.skew import plan
from chronograph.model.control import BATCH_SECONDS
from chronograph.wire.records import partition_of
from tests.support.workers import eventually


def counting(name="counts", partitions=4):
    graph = cg.Graph(name, partitions)

    @graph.behavior
    def counter(v, seconds):
        v.state["n"] = v.state.get("n", 0) + 1
        if seconds:
            time.sleep(seconds)

    return graph


def on_shard(shard, how_many, partitions=4):
    addresses = (f"counter/{number}" for number in count())
    return list(islice((each for each in addresses if partition_of(each.encode(), partitions) == shard), how_many))


def decisions(g):
    return [entry for entry in g.control_log() if entry.status == "decided"]


@contextmanager
def load(g, addresses, seconds=0, pause=0.005):
    """Sends to each of the addresses again and again, and yields how often it has."""
    sent, done = Counter(), threading.Event()

    def feed():
        while not done.wait(pause):
            for address in addresses:
                g.send(address, seconds)
            g.flush()
            sent.update(addresses)

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


class Remote:
    """A controller that does what the test asks, in its next call."""

    def __init__(self):
        self.jobs, self.results = queue.Queue(), queue.Queue()

    def __call__(self, g, metrics):
        if not self.jobs.empty():
            self.results.put(self.jobs.get()(g, metrics))

    def do(self, job):
        self.jobs.put(job)
        return self.results.get(timeout=60)

    def look(self, *names):
        return self.do(lambda g, metrics: [getattr(metrics, name) for name in names])


def test_a_controller_acts_through_a_real_connection_and_logs_why(caplog):
    graph = counting()
    remote = graph.controller(Remote(), every=0.01)

    @graph.operation
    class Shards(cg.Operation):
        def at_shard(self, shard):
            return shard.index

    with caplog.at_level(logging.INFO, "chronograph"), graph.connect(":memory:") as g:
        remote.do(lambda own, _: (own.send("counter/a", 0), own.close()))
        assert remote.do(lambda own, _: own.get("counter/a")) == g.get("counter/a") == {"n": 1}
        assert remote.do(lambda own, _: own.decide("count the shards", "nobody knows", Shards())) == [0, 1, 2, 3]
        assert [(entry.name, entry.details, entry.reason, entry.status) for entry in g.control_log()] == [
            ("remote", "count the shards", "nobody knows", "decided"),
            ("Shards", {}, "nobody knows", "done"),
        ]
    assert "The controller 'remote' of 'counts' decides to count the shards: nobody knows" in caplog.messages


def test_what_is_remembered_outlives_the_process(tmp_path):
    graph = counting()
    remote, other = (graph.controller(Remote(), every=0.01, name=name) for name in ("one", "other"))
    with graph.connect(tmp_path / "g"):
        remote.do(lambda g, _: g.remember({"level": 3}))
    with graph.connect(tmp_path / "g"):
        assert [each.do(lambda g, _: g.recall()) for each in (remote, other)] == [{"level": 3}, None]


def test_metrics_follow_a_backlog_a_growth_and_hot_vertices(tmp_path):
    graph = counting()
    remote = graph.controller(Remote(), every=0.01)
    graph.ingress("clicks")(lambda record: [("counter/clicks", 0)])
    hot, warm = on_shard(1, 2)
    with graph.connect(tmp_path / "g", run=False) as g:
        g.stored(create=True).log.append("clicks", 0, b"1")
    with graph.connect(tmp_path / "g") as g:
        log = g.stored().log
        g.settle()
        g.pause()
        assert remote.look("lag", "latency", "paused", "workers") == [0, 0, True, 1]
        for address in [hot] * 30 + [warm] * 10:
            g.send(address, 0.001)
        log.append("clicks", 0, b"2")
        g.flush()
        shards, arrivals, seconds = remote.look("shards", "arrivals_per_second", "seconds")
        assert [shard.lag for shard in shards] == [1, 40, 0, 0]
        assert arrivals * seconds == pytest.approx(41)
        (first,), (second, seconds) = remote.look("latency"), remote.look("latency", "seconds")
        assert second - first == pytest.approx(seconds)

        g.resume()
        g.settle()
        lag, steps, seconds, vertices, batch = remote.look("lag", "steps_per_second", "seconds", "hot", "batch_seconds")
        assert (lag, round(steps * seconds)) == (0, 41)
        found = [(each.address, each.shard, round(each.steps_per_second * seconds)) for each in vertices]
        assert found[:2] == [(hot, 1, 30), (warm, 1, 10)]
        assert batch > 0
        assert remote.look("hot", "batch_seconds", "steps_per_second") == [[], 0, 0]

        g.rescale(5)
        assert remote.look("partitions", "lag", "steps_per_second") == [5, 0, 0]


def test_a_condition_persists_only_in_a_row():
    graph, answers = counting(), []
    conditions = [True, True, False, True, True, None, True, True, True, True, True, True]

    @graph.controller(every=0.01)
    def watch(g, metrics):
        if len(answers) < len(conditions):
            condition = conditions[len(answers)]
            answers.append(condition is not None and metrics.persists("it", condition))

    with graph.connect(":memory:"):
        eventually(lambda: len(answers) == len(conditions))
    assert [call for call, answer in enumerate(answers) if answer] == [6, 9]


def test_an_idle_graphs_controllers_write_nothing():
    graph, calls = counting(), Counter()
    for controller in cg.controllers.Scaling(calm=1), cg.controllers.Tuning(0.01), cg.controllers.Skew(rate=0):

        def counted(g, metrics, controller=controller):
            controller(g, metrics)
            calls[controller] += 1

        graph.controller(counted, every=0.01, name=type(controller).__name__)

    def rest():
        calls.clear()
        eventually(lambda: len(calls) == 3 and min(calls.values()) >= 6)
        log = g.stored().log
        counts = log.partition_counts({*log.topic_names()} - {g.stored().topics.attempts})  # The runner's own.
        return log.bounds((topic, index) for topic in counts for index in range(counts[topic]))

    with graph.connect(":memory:") as g:
        eventually(lambda: rest() == rest())  # The runner may commit the first decision late.
        assert [entry.details for entry in g.control_log()] == ["run 1 worker"]


def test_a_failing_controller_is_logged_and_stops_nothing(caplog):
    graph, failures = counting(), [lambda: 1 / 0, sys.exit]

    @graph.controller(every=0.01)
    def faulty(g, metrics):
        failures.pop()() if failures else g.send("counter/a", 0, id="once")

    with graph.connect(":memory:") as g:
        assert eventually(lambda: g.get("counter/a")) == {"n": 1}
    logged = [record for record in caplog.records if "'faulty' failed" in record.message]
    assert [record.exc_info[0] for record in logged] == [SystemExit, ZeroDivisionError]


def test_closing_ends_a_controllers_wait(caplog):
    graph, ended = counting(), queue.Queue()

    @graph.controller(every=0.01)
    def patient(g, metrics):
        g.pause()
        try:
            ended.put("asking")
            g.ask("counter/a", 0, timeout=600)
        except cg.ChronographError:
            ended.put("ended")
            raise

    with graph.connect(":memory:"):
        assert ended.get(timeout=60) == "asking"
    assert ended.get(timeout=60) == "ended"


@pytest.mark.parametrize(
    ("register", "words"),
    [
        (lambda graph: graph.controller(5), "every=5"),
        (lambda graph: graph.controller(every=0), "at least 0.01"),
        (lambda graph: graph.controller(lambda g: None), r"\(g, metrics\)"),
        (lambda graph: graph.controller(cg.controllers.Skew), r"Skew\(...\)"),
        (lambda graph: graph.controller(lambda g, metrics: (yield)), "plain function"),
        (lambda graph: [graph.controller(lambda g, metrics: None) for _ in "12"], "name="),
        (lambda _: cg.controllers.Scaling(0, 4), "least of Scaling must be a whole number from 1"),
        (lambda _: cg.controllers.Scaling(3, 2), "most of Scaling must be a whole number from 3"),
        (lambda _: cg.controllers.Tuning("50ms"), "latency of Tuning must be a number"),
        (lambda _: cg.controllers.Tuning(0.1, longest=5), "at most 1"),
        (lambda _: cg.controllers.Skew(tolerance=float("nan")), "tolerance of Skew"),
    ],
)
def test_wrong_definitions(register, words):
    with pytest.raises(cg.DefinitionError, match=words):
        register(cg.Graph("wrong"))


def test_tuning_shortens_batches_for_latency_and_lengthens_them_for_a_backlog():
    graph = counting(partitions=1)
    graph.controller(cg.controllers.Tuning(0.01, shortest=0.02, longest=0.08, patience=2), every=0.02)

    @graph.behavior
    def churn(v, msg):
        """Keeps each batch going for as long as it may, and so makes commands wait for its commit."""
        time.sleep(0.001)
        if msg == "stop":
            v.state["stopped"] = True
        elif not v.state:
            v.send(v.id, msg)

    @graph.operation
    class Length(cg.Operation):
        urgent = True

        def at_shard(self, shard):
            return shard.params.get(BATCH_SECONDS)

    def reaches(seconds):
        """Returns the decision's reason. The setting comes after it, and another decision may follow at once."""
        ending = f" {seconds * 1000:g} ms"
        (decision,) = eventually(lambda: [entry for entry in decisions(g)[-1:] if entry.details.endswith(ending)])
        eventually(lambda: g.control(Length) == [seconds])
        return decision.reason

    with graph.connect(":memory:") as g:
        g.send("churn/1", "go")
        with load(g, ["counter/a"]):
            assert "of 10 allowed" in reaches(0.02)
        g.send("churn/1", "stop")
        for _ in range(50_000):
            g.send("counter/a", 0.002)
        g.flush()
        assert "commands queue" in reaches(0.08)
        g._close(finish=False)


@pytest.mark.parametrize(
    ("by_hand", "latency", "decided"),
    [
        (0.02, 0.05, ["shorten batches to 10 ms"]),
        (0.02, 0.5, ["lengthen batches to 40 ms"]),
        (1, 2.0, ["shorten batches to 320 ms"]),
        (1, 9.0, []),
        (0.004, 0.012, []),
    ],
)
def test_tuning_goes_on_from_a_length_set_by_hand(by_hand, latency, decided):
    graph, tuning = counting(), cg.controllers.Tuning(0.01, patience=1)
    remote = graph.controller(Remote(), every=0.01)

    def tune(own, metrics):
        """The graph is idle, so the figures of a load are put in."""
        vars(metrics)["batch_seconds"] = by_hand
        with patch.multiple(type(metrics), latency=latency, commands_per_second=100.0):
            tuning(own, metrics)

    with graph.connect(":memory:") as g:
        g.set(BATCH_SECONDS, 0.5)
        assert remote.look("batch_limit") == [0.5]
        g.set(BATCH_SECONDS, by_hand)
        g.set("another", 0.3)
        with pytest.raises(cg.OperationFailed):
            g.set(BATCH_SECONDS, 7)
        remote.do(tune)
        assert [entry.details for entry in decisions(g)] == decided


def test_skew_follows_the_hot_vertices():
    graph = counting()
    graph.controller(cg.controllers.Skew(rate=1, patience=2, timeout=60), every=0.05)

    @graph.operation
    class Homes(cg.Operation):
        addresses: list[str]

        def at_shard(self, shard):
            return sum(map(shard.owns, self.addresses))

    def moves():
        return [entry for entry in g.control_log() if entry.name == "cg.Move"]

    with graph.connect(":memory:") as g:
        total = Counter()
        for shard in 0, 3:
            hot, before = on_shard(shard, 4), len(moves())
            with load(g, hot) as sent:
                eventually(lambda before=before: any(entry.status == "done" for entry in moves()[before:]))
                eventually(lambda hot=hot: g.control(Homes(hot)) == [1, 1, 1, 1])
            g.settle()
            total += sent
            assert f"shard {shard} takes" in moves()[before].reason
        assert g.get(list(total)) == [{"n": n} for n in total.values()]


def test_skew_rests_after_a_move_that_times_out():
    graph = cg.Graph("loops", 4)
    graph.controller(cg.controllers.Skew(rate=1, patience=1, timeout=0.1), every=0.02)

    @graph.behavior
    def counter(v, msg):
        time.sleep(0.001)
        v.send(v.id, msg)

    with graph.connect(":memory:") as g:
        g.set(BATCH_SECONDS, 0.005)
        for address in on_shard(0, 4):
            g.send(address, None)
        g.flush()
        eventually(lambda: len(decisions(g)) == 2)
        assert decisions(g)[1].details == "move nothing for 600 s"
        g._close(finish=False)


@given(st.lists(st.lists(st.integers(1, 1000), max_size=6), min_size=1, max_size=6), st.integers(1, 3))
def test_a_plan_relieves_the_busiest_shard_and_plans_come_to_an_end(shards, workers):
    rates = {f"v/{shard}-{index}": rate for shard, own in enumerate(shards) for index, rate in enumerate(own)}
    homes = {address: int(address[2]) for address in rates}
    owners = {shard: f"worker {shard % workers}" for shard in range(len(shards))}
    peak = None
    while True:
        loads = [sum(rate for address, rate in rates.items() if homes[address] == shard) for shard in owners]
        assert peak is None or max(loads) <= 0.9 * peak
        hot = [cg.controllers.HotVertex(address, homes[address], rate) for address, rate in rates.items()]
        if not (moves := plan(loads, hot, owners)):
            break
        peak, homes = max(loads), homes | moves


def test_a_vertex_too_hot_for_any_shard_is_left_alone_there():
    hot = [cg.controllers.HotVertex("v/star", 0, 900), cg.controllers.HotVertex("v/neighbour", 0, 200)]
    assert plan([900, 0, 0], hot[:1], {}) == {}
    assert len(plan([1100, 50, 50], hot, {})) == 1


def test_a_plan_prefers_the_shards_of_a_quiet_worker():
    hot = [cg.controllers.HotVertex(f"v/{number}", 0, 500) for number in range(2)]
    assert list(plan([1000, 0, 0, 0], hot, dict(enumerate("aabb"))).values()) == [2]


def test_the_batch_limit_shows_what_an_operation_set_and_what_a_branch_inherited():
    graph = counting()

    @graph.operation
    class Hurry(cg.Operation):
        def at_shard(self, shard):
            shard.set(BATCH_SECONDS, 0.02)

    def limit(g):
        return Metrics(Watch(g.stored(), ())).batch_limit

    with graph.connect(":memory:") as g:
        assert limit(g) == 0.08
        g.control(Hurry())
        assert limit(g) == 0.02
        with g.branch("other") as branch:
            assert limit(branch) == 0.02
