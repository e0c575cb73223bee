"""What I/O vertices promise, on both logs."""

import asyncio
import random
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import chronograph as cg
from chronograph.client.status import Survey
from chronograph.client.waiting import Waiter
from chronograph.gateway.io_loop import backoff
from chronograph.runtime.tenure import Tenure
from tests.calls.conftest import counted, got, recording
from tests.support.workers import eventually, settle_gives_up

SCRIPTS = {}
THEN = datetime(2020, 1, 1, tzinfo=UTC)


class Typed(cg.Message):
    number: int


def make_graph(name):
    graph = recording(name)

    async def scripted(io, msg):
        await SCRIPTS[io.key.partition(" ")[0]](io, msg)

    graph.io(scripted, kind="call", concurrency=4, retries=2, backoff=0.005)
    graph.io(scripted, kind="hasty", retries=1, backoff=0, timeout=0.02)
    graph.io(scripted, kind="wide", concurrency=40, timeout=None)

    @graph.io
    async def typed(io, msg: Typed):
        io.reply(Typed(msg.number + 1))

    return graph


def script(function, kind="call"):
    """The address of an I/O vertex that runs it. So does that address with a space and more after it."""
    SCRIPTS[key := str(len(SCRIPTS))] = function
    return f"{kind}/{key}"


async def until(event):
    while not event.is_set():
        await asyncio.sleep(0.002)


def test_a_call_knows_its_cause_and_its_reply_reaches_the_sender(g):
    async def describe(io, msg):
        io.reply([msg, io.id, io.sender, io.cause, io.time, io.attempt])

    call = script(describe)
    g.send("node/asker", {"to": call, "message": "hi"}, time=THEN)
    g.settle()
    assert got(g, "node/asker") == [["hi", call, "node/asker", ["node/asker", 1], "2020-01-01T00:00:00Z", 1]]
    assert g.history("node/asker")[-1].time == THEN
    assert g.ask(call, None)[:4] == [None, call, None, [call, 3]]
    assert [step.op for step in g.history(call)] == [None, "result"] * 2


def test_messages_are_typed_and_a_wrong_one_makes_no_call(g):
    assert g.ask("typed/a", Typed(1)) == {"type": "Typed", "number": 2}
    with pytest.raises(cg.StepFailed, match="does not fit 'typed'"):
        g.ask("typed/a", {"number": 1})


def test_each_address_keeps_its_order_through_retries_and_concurrency_is_kept(g):
    rng, done, busy, most = random.Random(1), defaultdict(list), set(), []

    async def flaky(io, number):
        assert io.id not in busy
        busy.add(io.id)
        most.append(len(busy))
        await asyncio.sleep(rng.random() / 1000)
        busy.remove(io.id)
        io.send(f"tally/{io.key}", number)
        if io.attempt < 3 and rng.random() < 0.3:
            raise OSError
        done[io.id].append(number)

    call = script(flaky)
    for number in range(20):
        for lane in range(10):
            g.send("node/orderly", {"to": f"{call} {lane}", "message": number})
    g.settle()
    assert list(done.values()) == [list(range(20))] * 10
    assert {counted(g, address.replace("call", "tally")) for address in done} == {20}
    assert max(most) == 4


def test_threads_do_not_undercut_concurrency(g):
    everyone = threading.Barrier(40)
    call = script(lambda io, msg: asyncio.to_thread(everyone.wait, 20), "wide")
    for lane in range(40):
        g.send(f"{call} {lane}", None)
    g.settle()
    assert not everyone.broken


def test_tries_share_an_idempotency_key_and_only_the_last_one_sends(g):
    keys = []

    async def third_time(io, msg):
        keys.append(io.idempotency_key)
        io.send("node/lucky", io.attempt)
        if io.attempt < 3:
            raise OSError

    call = script(third_time)
    for address in call, call, f"{call} other":
        g.ask(address, "same")
    g.settle()
    assert got(g, "node/lucky") == [3, 3, 3]
    assert list(Counter(keys).values()) == [3, 3, 3]


def test_the_pause_doubles_up_to_a_minute():
    for failures, middle in enumerate([0.1, 0.2, 0.4, 0.8], 1):
        assert 0.75 * middle <= backoff(0.1, failures) <= 1.25 * middle
    assert 45 <= backoff(0.1, 10**6) <= 75


def test_a_call_that_waits_for_its_next_try_leaves_its_lane_to_others(g):
    waiting = []

    async def later(io, msg):
        waiting.append(io.id)
        raise cg.RetryAfter(3600)

    async def prompt(io, msg):
        io.reply("now")

    call = script(later)
    for lane in range(8):
        g.send(f"{call} {lane}", None)
    g.flush()
    eventually(lambda: len(waiting) == 8)
    assert g.ask(script(prompt), None) == "now"
    SCRIPTS[call.partition("/")[2]] = prompt
    for address in waiting:
        g.remove(address)
    assert g.ask(f"{call} 0", None) == "now"
    assert len(waiting) == 8


def test_the_last_failure_reaches_the_sender_and_a_dead_letter_that_can_be_sent_again(g):
    tries, mended = [], []

    async def broken(io, msg):
        tries.append(msg)
        io.reply(f"done {msg}")
        if msg == "first" and not mended:
            raise OSError("no route")

    call = script(broken)
    for message in "first", "second":
        g.send("node/hopeful", {"to": call, "message": message}, time=THEN)
    with pytest.raises(cg.StepsFailed, match="no route"):
        g.settle()
    assert tries == ["first"] * 3 + ["second"]
    failed = {"type": "CallFailed", "error": "OSError: no route", "message": "first"}
    assert got(g, "node/hopeful") == [failed, "done second"]
    (letter,) = g.dead_letters()
    assert (letter.cause, letter.vertex, letter.sender) == ("call", call, "node/hopeful")
    assert "in broken" in letter.traceback and "calling.py" not in letter.traceback
    mended.append(True)
    g.resend([letter])
    g.settle()
    assert got(g, "node/hopeful")[2:] == ["done first"]
    assert g.history("node/hopeful")[-1].time == THEN


@pytest.mark.parametrize(
    ("act", "tries", "words"),
    [
        (lambda io: cg.NoRetry("hopeless"), 1, "hopeless"),
        (lambda io: io.send("nowhere", 1), 1, "has no kind"),
        (lambda io: io.reply(float("nan")), 1, "nan"),
        (lambda io: [io.send("node/x", "x" * 10**6) for _ in range(40)], 1, "limit for one call"),
        (lambda io: cg.RetryAfter(float("inf")), 1, "finite"),
        (lambda io: cg.RetryAfter(0, "busy"), 3, "busy"),
        (lambda io: SystemExit(3), 3, "SystemExit"),
        (lambda io: asyncio.CancelledError(), 3, "CancelledError"),
    ],
)
def test_ask_raises_the_failure(g, act, tries, words):
    attempts = []

    async def fail(io, msg):
        attempts.append(io.attempt)
        raise act(io)

    with pytest.raises(cg.StepFailed, match=words):
        g.ask(script(fail), None)
    assert attempts == list(range(1, tries + 1))


def test_a_task_that_exits_does_not_end_the_loop(g):
    async def stray(io, msg):
        asyncio.get_running_loop().call_soon(sys.exit)
        await asyncio.sleep(0.001)
        io.reply("alive")

    assert g.ask(script(stray), None, timeout=20) == "alive"


def test_a_call_that_overruns_is_cancelled_and_tried_again(g):
    ended = []

    async def hang(io, msg):
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(io)

    with pytest.raises(cg.StepFailed, match=r"ran for over 0\.02 s"):
        g.ask(script(hang, "hasty"), None)
    assert len(ended) == 2
    with pytest.raises(RuntimeError, match="has ended"):
        ended[0].send("node/late", 1)


def test_failures_between_io_vertices_come_to_an_end(g):
    async def fail(io, msg):
        if msg != "start":
            raise cg.NoRetry
        io.send(f"{io.id} other", "go")

    g.send(script(fail), "start")
    g.settle(strict=False, timeout=20)
    assert len(g.dead_letters()) == 2


def test_an_id_makes_one_call_and_answers_every_asker_but_a_failure_keeps_none(g):
    release, calls = threading.Event(), []

    async def once(io, msg):
        calls.append(msg)
        await until(release)
        if msg == "bad":
            raise cg.NoRetry
        io.reply(len(calls))

    call = script(once)
    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(g.ask, call, "good", id="a") for _ in range(3)]
        eventually(lambda: calls and g.get(call))
        release.set()
        assert [asker.result() for asker in askers] == [1, 1, 1]
    assert g.ask(call, "good", id="a") == 1
    with pytest.raises(cg.StepFailed):
        g.ask(call, "bad", id="b")
    assert g.ask(call, "good", id="b") == 3
    assert g.ask(call, "good") == 4


def test_an_asker_that_repeated_an_id_is_answered_by_the_next_worker(url, name, workers):
    graph, release, tries = make_graph(name), threading.Event(), []

    async def slow(io, msg):
        tries.append(msg)
        await until(release)
        io.reply("done")

    call = script(slow)
    with graph.connect(url, run=False) as g, ThreadPoolExecutor() as pool:
        runner = workers.thread(graph, url)
        g.ask(call, cg.Remove())
        askers = [pool.submit(g.ask, call, "same", 60, "a") for _ in range(2)]
        eventually(lambda: tries and any(ledger.askers for ledger in Survey(g.stored()).ledgers))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Waiter, "served", lambda _: True)  # On a file, an ask ends as soon as nothing runs.
            runner.stop(30)
            release.set()
            workers.thread(graph, url)
            assert [asker.result() for asker in askers] == ["done", "done"]
        g.settle()
        assert not any(ledger.askers for ledger in Survey(g.stored()).ledgers)


def test_a_call_sends_built_in_commands_ids_and_much(g):
    async def busy(io, msg):
        io.send("thing/a", cg.Put({"colour": "red"}))
        io.send("thing/a", cg.Link("thing/b"))
        for _ in range(2):
            io.send("tally/once", 0, id="only")
        for number in range(3):
            io.send(f"thing/big{number}", cg.Put({"text": "x" * 900_000}))

    call = script(busy)
    g.send(call, None)
    g.settle()
    assert g.get(["thing/a", "tally/once"]) == [{"colour": "red"}, {"next": 1}]
    assert len(g.history(call)[-1].command["sends"]) == 7


def test_json_laid_out_in_lines_by_another_producer_stays_readable(g):
    async def echo(io, msg):
        io.send("node/lines", msg)

    call, graph = script(echo), g.stored()
    graph.log.append(graph.topics.commands, 0, b'\n{\n "a": [1,\r\n 2]\n}\n', call.encode())
    g.settle()
    assert got(g, "node/lines") == [{"a": [1, 2]}]
    assert g.history(call)[0].state["pending"]["1"]["message"] == {"a": [1, 2]}


def test_settle_waits_for_a_slow_call_and_nothing_else_does(g, patient):
    release = threading.Event()

    async def slow(io, msg):
        await until(release)
        io.reply("at last")

    call = script(slow)
    g.send("node/patient", {"to": call, "message": 1})
    g.flush()
    eventually(lambda: g.get(call))
    settle_gives_up(g, rf"pending \(1\), for instance at {call}")
    assert g.ask("typed/b", Typed(1))["number"] == 2
    assert g.snapshot().state(call)["pending"]["1"]["sender"] == "node/patient"
    release.set()
    g.settle()
    assert g.snapshot().state("node/patient") == {"got": ["at last"]}


def test_calls_that_end_one_by_one_are_progress():
    graph = cg.Graph("g", 1)

    @graph.io
    async def call(io, msg):
        await asyncio.sleep(0.12)

    with graph.connect(":memory:", timeout=3) as g:
        for _ in range(35):
            g.send("call/a", None)
        g.settle()
        assert g.get("call/a") == {"pending": {}}


def test_a_call_that_blocks_its_loop_stalls_no_step(g):
    entered, release = threading.Event(), threading.Event()

    async def block(io, msg):
        entered.set()
        io.reply(release.wait(60))

    g.send("node/blocked", {"to": script(block), "message": 1})
    g.flush()
    assert entered.wait(20)
    for number in range(3):
        g.ask("tally/free", number)
    release.set()
    g.settle()
    assert got(g, "node/blocked") == [True]


def test_removal_cancels_the_running_call_and_drops_those_behind_it(g):
    started, cancelled = [], threading.Event()

    async def hang(io, msg):
        started.append(msg)
        io.send("node/bereft", msg)
        try:
            await asyncio.sleep(3600 * (msg != "afresh"))
        except asyncio.CancelledError:
            cancelled.set()
            raise

    call = script(hang, "wide")
    with ThreadPoolExecutor() as pool:
        asker = pool.submit(g.ask, call, "running")
        eventually(lambda: started)
        g.send(call, "behind")
        g.remove(call)
        g.send(call, "afresh")
        g.settle()
        assert "was removed" in str(asker.exception())
    assert cancelled.is_set()
    assert (started, got(g, "node/bereft")) == (["running", "afresh"], ["afresh"])


def test_a_trace_passes_through_calls_that_set_their_own_times(g):
    async def backdate(io, year):
        io.send("node/retimed", {"to": io.id, "message": year - 1} if year > 2001 else 0, time=f"{year}-01-01")

    call = script(backdate)
    g.send("node/retimed", {"to": call, "message": 2002})
    g.settle()
    chain = [("node/retimed", 1), (call, 1), (call, 2), ("node/retimed", 2), (call, 3), (call, 4), ("node/retimed", 3)]
    snapshot = g.snapshot()
    for step in chain:
        assert [(each.vertex, each.version) for _, each in snapshot.trace(*step).walk()] == chain


def test_a_call_starts_only_once_its_cause_is_committed(connect, name, monkeypatch):
    graph, committed, seen, write = recording(name), [], [], Tenure._write

    @graph.io
    async def call(io, msg):
        seen.append(list(committed))

    def slowly(tenure, batch):
        if batch.calls:
            time.sleep(0.2)
            committed.append(True)
        return write(tenure, batch)

    monkeypatch.setattr(Tenure, "_write", slowly)

    @graph.behavior
    def fickle(v, msg):
        v.send("call/a", msg)
        assert msg

    g = connect(graph)
    g.send("fickle/a", False)
    g.send("fickle/a", True)
    g.settle(strict=False)
    assert seen == [[True]]


@pytest.mark.parametrize(
    "options",
    [
        {"concurrency": 0},
        {"retries": -1},
        {"retries": 1.5},
        {"timeout": 0},
        {"timeout": "5s"},
        {"backoff": float("nan")},
    ],
)
def test_bad_options_are_refused(options):
    async def call(io, msg): ...

    with pytest.raises(cg.DefinitionError):
        cg.Graph("g").io(call, **options)


def test_a_typed_sender_that_cannot_take_a_failure_is_told_how_to():
    graph = make_graph("g")

    @graph.behavior
    def strict(v, msg: Typed):
        v.send("typed/a", msg)

    with graph.test() as g, pytest.raises(cg.StepsFailed, match=r"list cg\.CallFailed among its messages"):
        g.send("strict/a", Typed(1))
        g.settle()


def test_functions_of_the_wrong_shape_are_refused():
    async def lone(io): ...

    async def pair(io, msg): ...

    graph = cg.Graph("g")
    for register, function, words in [
        (graph.io, lambda io, msg: None, "async def"),
        (graph.io, lone, "two arguments"),
        (graph.source, pair, "one argument"),
    ]:
        with pytest.raises(cg.DefinitionError, match=words):
            register(function, kind="k")
