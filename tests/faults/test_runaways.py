"""Steps and loops that do not end by themselves."""

import re
import time
from datetime import UTC, datetime

import pytest

import chronograph as cg
from tests.support.scripted import Scripted
from tests.support.workers import eventually, settle_gives_up

RUNAWAYS = """
import os, re, time
import chronograph as cg

graph = cg.Graph(os.environ["GRAPH_NAME"], 2, step_timeout=0.5, step_memory=200 * 2**20)

@graph.behavior
def node(v, msg):
    v.state["steps"] = v.state.get("steps", 0) + 1
    if msg == "spin":
        while True:
            try:
                v.state["steps"] += 1
            except Exception:
                pass
    elif msg == "sleep":
        time.sleep(3600)
    elif msg == "backtrack":
        re.match(r"(a+)+$", "a" * 80 + "b")
    elif msg == "hoard":
        hoard = []
        while True:
            hoard.append(b"x" * 2**20)
    elif msg == "grab":
        bytearray(2**60)
    elif msg == "recurse":
        node(v, msg)
    elif msg == "die":
        os.kill(os.getpid(), 9)
"""


@pytest.fixture
def start(url, name, workers, tmp_path):
    (tmp_path / "runaways.py").write_text(RUNAWAYS)
    # Under the same id a worker takes a dead one's place in the group at once, and not when its session expires.
    return lambda: workers.process("runaways.py", url, GRAPH_NAME=name, CHRONOGRAPH_KAFKA_GROUP_INSTANCE_ID="only")


def test_a_runaway_step_becomes_a_dead_letter_and_the_graph_goes_on(url, name, start):
    worker = start()
    eventually(lambda: "Running" in worker.output)
    # A signal reaches into C code, and only a worker's steps run where signals arrive.
    runaways = ["spin", "hoard", "grab", "recurse", *(["sleep", "backtrack"] if "kafka" in url else [])]
    with cg.connect(name, url) as g:
        for runaway in runaways:
            g.send("node/a", runaway)
            g.send("node/a", "fine")
        g.settle(strict=False)
        assert g.get("node/a") == {"steps": len(runaways)}
        errors = {letter.value.decode().strip('"'): letter.error for letter in g.dead_letters()}
    assert list(errors) == runaways
    assert "ran for over 0.5 s" in errors["spin"]
    assert "step_memory" in errors["hoard"] or "step_timeout" in errors["hoard"]
    assert worker.poll() is None


def test_memory_is_watched_apart_from_time():
    def hoard(v):
        kept = []
        while True:
            kept.append(b"x" * 2**20)
            time.sleep(0.001)

    step = Scripted(step_memory=50 * 2**20, step_timeout=100)
    with step.graph.connect(":memory:") as step.g, pytest.raises(cg.StepFailed, match="took over 50 MiB"):
        step("node/a", hoard)


def test_a_step_that_overruns_once_gets_a_second_chance():
    tries = []

    def slow_at_first(v):
        tries.append(v.version)
        v.send("node/b", len(tries))
        while len(tries) == 1:
            pass

    step = Scripted(step_timeout=0.2)
    with step.graph.connect(":memory:") as step.g:
        step("node/a", slow_at_first)
        assert (tries, step.got("node/b"), step.g.dead_letters()) == ([1, 1], [["node/a", 2]], [])


def test_a_step_that_kills_each_worker_is_found(url, name, start):
    worker = start()
    eventually(lambda: "Running" in worker.output)
    deaths, fatal = 0, {1234} if "kafka" in url else {1234, 1244}  # On Kafka each death costs seconds.

    def supervise():
        nonlocal worker, deaths
        if worker.poll() is not None:
            worker, deaths = start(), deaths + 1
        return g.dead_letters()

    with cg.connect(name, url) as g:
        for number in range(2000):
            g.send(f"node/{number % 10}", "die" if number in fatal else "fine")
        g.flush()
        eventually(lambda: len(supervise()) == len(fatal), 200)
        g.settle(strict=False)
        assert {(letter.vertex, letter.value, letter.cause) for letter in g.dead_letters()} == {
            ("node/4", b'"die"', "overrun")
        }
        assert g.snapshot().sql("select sum(steps) from node").fetchall() == [(2000 - len(fatal),)]
    assert deaths <= 5 * len(fatal)


@pytest.mark.parametrize("copies", [1, 2], ids=["steady", "doubling"])
def test_an_endless_loop_starves_nobody_and_settle_names_it(connect, name, copies):
    step = Scripted(name)
    step.g = g = connect(step.graph)
    bounce = step.message(
        lambda v: [v.send("node/pong" if v.key == "ping" else "node/ping", bounce) for _ in range(copies)]
    )
    step("node/ping", lambda v: v.send(v.id, bounce))
    said = settle_gives_up(g, "the busiest vertices are")
    assert set(re.findall(r"node/\w+", said)) <= {"node/ping", "node/pong"}
    for number in range(6):
        assert step(f"node/{number}", lambda v: [v.timer("t", "ring", after=0), v.key][1]) == str(number)
    eventually(lambda: all(g.get([f"node/{number}" for number in range(6)])), what="the timers")
    if copies == 1:
        step("node/0", lambda v: v.send("node/ping", step.message(lambda v: v.state.update(reached=True))))
        eventually(lambda: g.get("node/ping"))
    step.functions[bounce["run"]] = lambda v: None
    g.settle()


def test_without_a_timeout_settle_still_gives_up_on_a_loop():
    step = Scripted()
    loop = step.message(lambda v: v.send(v.id, loop))
    with step.graph.connect(":memory:", timeout=1) as g:
        g.ask("node/ouroboros", loop, timeout=60)
        with pytest.raises(cg.Timeout, match=r"1 s without progress.*node/ouroboros"):
            g.settle()


def test_without_a_timeout_settle_waits_out_slow_progress():
    step = Scripted()
    hop = step.message(lambda v: [time.sleep(0.08), int(v.key) < 60 and v.send(f"node/{int(v.key) + 1}", hop)])
    with step.graph.connect(":memory:", timeout=3) as g:
        g.send("node/0", hop)
        g.settle()
        assert g.get("node/60") == {}


def test_one_vertex_sends_to_a_million_others(kafka, name, workers, tmp_path):
    (tmp_path / "fan.py").write_text(
        "import chronograph as cg\n"
        f"graph = cg.Graph({name!r}, 4, step_timeout=120)\n"
        "@graph.behavior\n"
        "def hub(v, msg):\n"
        "    for number in range(msg):\n"
        "        v.link(f'leaf/{number}')\n"
        "    v.broadcast(1)\n"
        "@graph.behavior\n"
        "def leaf(v, msg):\n"
        "    v.state['got'] = v.state.get('got', 0) + msg\n"
    )
    started = [workers.process("fan.py", kafka.url) for _ in range(2)]
    eventually(lambda: all("Running" in worker.output for worker in started))
    rejoins = [worker.output.count("Joining again") for worker in started]  # Sharing the shards out may cause some.
    with cg.connect(name, kafka.url) as g:
        g.send("hub/1", 1_000_000)
        g.settle(timeout=240)
        assert g.snapshot().sql("select count(*), min(got), max(got) from leaf").fetchall() == [(1_000_000, 1, 1)]
        assert g.snapshot().sql("select count(*) from edges").fetchall() == [(1_000_000,)]
    assert [worker.output.count("Joining again") for worker in started] == rejoins


def test_link_unlink_and_link_at_one_timestamp(connect, name):
    step, moment = Scripted(name), datetime(2020, 1, 1, tzinfo=UTC)
    step.g = g = connect(step.graph)
    g.link("node/a", "node/c", time=moment)
    g.unlink("node/a", "node/c", time=moment)
    g.link("node/a", "node/c", time=moment)
    step("node/b", lambda v: [v.link("node/c"), v.unlink("node/c"), v.link("node/c")], time=moment)
    g.settle()
    snapshot = g.snapshot()
    for source in ("node/a", "node/b"):
        events = snapshot.sql("select op, time from edge_events where source = ?", [source]).fetchall()
        assert sorted(events) == [("link", moment), ("link", moment), ("unlink", moment)]
        assert snapshot.sql("select target, count from edges where source = ?", [source]).fetchall() == [("node/c", 1)]
        assert step(source, lambda v: "node/c" in v.edges)
