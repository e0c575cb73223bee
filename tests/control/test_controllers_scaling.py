"""Scaling: its decisions on given figures, and a supervisor with real workers."""

import re
import signal
import time
from types import SimpleNamespace

import httpx
import psutil
import pytest
from confluent_kafka import Producer

import chronograph as cg
from chronograph.control.metrics import Metrics, Watch
from chronograph.control.sampling import Sample
from chronograph.control.steering import Steering
from chronograph.log.stored import WANTED_WORKERS
from tests.support.workers import eventually, owners

ELASTIC = """
import os
import time
from pathlib import Path

import chronograph as cg

graph = cg.Graph(os.environ["GRAPH"], partitions=2)
graph.controller(cg.controllers.Scaling(lag=100, catch_up=1, patience=2, calm=2), every=0.3)


@graph.behavior
def job(v, msg):
    v.state["done"] = v.state.get("done", 0) + 1
    if Path("costly").exists():
        time.sleep(0.02)
"""


class Story:
    """Gives a controller figures that a test makes up, over a real connection."""

    def __init__(self, g, controller):
        self.g, self.controller = Steering("scaling", g.stored(), cg.Graph(g.name)), controller
        self.watch = SimpleNamespace(streaks={})

    def calls(self, times, workers, arrivals, done, lags, paused=False):
        """Returns what is wanted afterwards."""
        for _ in range(times):
            metrics, share = Metrics(self.watch), 1 / len(lags)
            metrics._samples = [SimpleNamespace(paused=paused)]
            metrics.owners = {shard: f"w{shard % workers}" for shard in range(len(lags))}
            metrics.shards = [
                cg.controllers.ShardMetrics(shard, lag, 0, arrivals * share, done * share, done * share, 0)
                for shard, lag in enumerate(lags)
            ]
            self.controller(self.g, metrics)
        return self.g.stored().entries()[WANTED_WORKERS]


@pytest.fixture
def story():
    with cg.Graph("story").connect(":memory:") as g:
        told = Story(g, cg.controllers.Scaling(1, 20, lag=1000, catch_up=10, patience=3, calm=5))
        assert told.calls(1, workers=1, arrivals=0, done=0, lags=[0] * 8) == 1
        yield told
        told.g.release()


def test_it_grows_by_measure_and_does_not_flap(story):
    behind, idle = [500] * 8, [0] * 8
    assert story.calls(2, 1, 2500, 1000, behind) == 1
    assert story.calls(1, 1, 2500, 1000, behind) == 2
    assert story.calls(30, 1, 2500, 1000, behind) == 2, "the second has not come yet"
    assert story.calls(3, 2, 2500, 2000, behind) == 3
    assert story.calls(30, 3, 2500, 3000, behind) == 3, "the backlog is going"
    assert story.calls(30, 3, 2500, 2500, idle) == 3, "no lag, but two would not do"
    assert story.calls(4, 3, 1200, 1200, idle) == 3
    assert story.calls(30, 3, 1200, 1200, idle) == 2
    assert story.calls(5, 2, 100, 100, idle) == 1
    assert [entry.details for entry in story.g.control_log()] == [
        f"run {count}" for count in ("1 worker", "2 workers", "3 workers", "2 workers", "1 worker")
    ]


def test_it_wants_no_worker_that_could_not_help(story):
    assert story.calls(9, 1, 5000, 0, [5000] * 8, paused=True) == 1
    assert story.calls(9, 1, 5000, 0, [5000] * 8) == 1
    assert story.calls(9, 7, 90_000, 7000, [0, 90_000, *[0] * 6]) == 1
    assert story.calls(9, 7, 90_000, 7000, [90_000] * 8) == 8


def test_a_transactional_producers_markers_are_no_lag(kafka, name):
    graph = cg.Graph(name, partitions=1)
    graph.behavior(lambda v, msg: None, kind="job")
    producer = Producer({"bootstrap.servers": kafka.url.removeprefix("kafka://"), "transactional.id": name})
    with graph.connect(kafka.url) as g:
        stored = g.stored()
        producer.init_transactions(120)
        producer.begin_transaction()
        producer.produce(stored.topics.commands, b"1", b"job/1")
        producer.flush()
        producer.abort_transaction(120)
        eventually(lambda: stored.log.bounds([place := (stored.topics.commands, 0)], committed=True)[place].end == 2)
        assert Sample(stored, (), None).shards[0].written == 0
        g.send("job/1", 1)
        g.flush()
        assert Metrics(Watch(stored, ())).lag > 0


def test_a_supervisor_follows_the_load_and_leaves_no_orphans(kafka, name, workers, tmp_path):
    (tmp_path / "elastic.py").write_text(ELASTIC)
    (tmp_path / "costly").touch()
    jobs = [f"job/{number}" for number in range(20)]

    def running():
        return {int(owner.split(":")[1]) for owner in owners(g)}

    def wanted_everywhere(count):
        pages = [httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text for port in ports()]
        return all(f'chronograph_wanted_workers{{graph="{name}"}} {count}.0' in page for page in pages)

    def ports():
        return re.findall(r"/ready on .* port (\d+)", supervisor.output)

    with cg.Graph(name, partitions=2).connect(kafka.url, timeout=120) as g:
        for address in jobs * 1000:
            g.send(address, None)
        g.flush()
        supervisor = workers.run(
            *("-m", "chronograph", "worker", "elastic.py", "--url", kafka.url, "--scale", "1:4"), GRAPH=name
        )
        both = eventually(lambda: len(found := running()) == 2 and found)
        assert len(ports()) == 2
        eventually(lambda: wanted_everywhere(2))

        (tmp_path / "costly").unlink()
        (last,) = eventually(lambda: len(left := set(filter(psutil.pid_exists, both))) == 1 and left)
        eventually(lambda: running() == {last})
        g.settle()
        assert g.get(jobs) == [{"done": 1000}] * 20
        log = [entry for entry in g.control_log() if entry.name == "scaling"]
        assert [entry.details for entry in log] == ["run 1 worker", "run 2 workers", "run 1 worker"]
        assert all("the lag is" in entry.reason and entry.reason in supervisor.output for entry in log[1:])

        family = psutil.Process(supervisor.pid).children(recursive=True)
        assert last in {process.pid for process in family}
        supervisor.send_signal(signal.SIGKILL)
        eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def stand_in(code):
    """Local workers that are quick to start."""
    local = cg.controllers.LocalWorkers("unused", "unused", web_port=7000)
    local._command = ["/bin/sh", "-c", code, "sh"]
    return local


def test_local_workers_are_replaced_and_get_ports_of_their_own(tmp_path):
    with stand_in(f'touch "{tmp_path}/$2"; exec sleep 600') as local:
        local.keep(2)
        first, second = local.pids
        eventually(lambda: {path.name for path in tmp_path.iterdir()} == {"7000", "7001"})
        psutil.Process(first).kill()
        eventually(lambda: local.keep(2) or (len(local.pids) == 2 and first not in local.pids))
        pids = local.pids
        assert pids[1] == second
    assert not any(map(psutil.pid_exists, pids))


def test_workers_that_refuse_to_start_end_the_supervisor(monkeypatch):
    monkeypatch.setattr("chronograph.control.local._BACKOFF_SECONDS_MAX", 0)
    with stand_in("exit 1") as local, pytest.raises(cg.ChronographError, match="ended 3 times"):
        while True:
            local.keep(1)
            time.sleep(0.01)
