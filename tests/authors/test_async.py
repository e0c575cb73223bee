"""`connect_async`."""

import asyncio
import inspect
import random
import sqlite3
import threading
from contextlib import closing

import pytest

import chronograph as cg
from chronograph.client.asynchronous import AsyncConnection
from chronograph.client.connection import Connection
from chronograph.client.waiting import Waiter
from chronograph.graph import connect_async


def define(name="tally"):
    graph = cg.Graph(name, partitions=2)

    @graph.behavior
    def tally(v, msg):
        assert msg != "fail", "as asked"
        v.state["count"] = v.state.get("count", 0) + 1
        v.state["in_order"] = v.state.get("in_order", True) and msg == v.state["count"]
        v.reply(msg)

    @graph.io(concurrency=100)
    async def slow(io, msg):
        await asyncio.sleep(msg)
        io.reply(msg)

    return graph


def run(opening, body):
    async def main():
        async with opening as g:
            await body(g)

    asyncio.run(main())


@pytest.fixture
def served(url, name, workers):
    graph = define(name)
    if url.startswith("kafka://"):
        workers.thread(graph, url)
    return graph.connect_async(url)


def test_it_has_every_method_of_a_connection():
    methods = {name for name, _ in inspect.getmembers(Connection, inspect.isfunction) if not name.startswith("_")}
    assert methods <= set(dir(AsyncConnection))


def test_thousands_at_once_keep_their_order_and_share_flushes_and_threads(served, monkeypatch):
    async def body(g):
        log, flushes = g.sync.stored().log, []
        monkeypatch.setattr(log, "flush", lambda flush=log.flush: flushes.append(flush()))
        await asyncio.gather(*(g.send("tally/a", n) for n in range(1, 3001)))
        assert len(flushes) == 1
        assert (
            sum(bounds.end for bounds in log.bounds(g.sync.stored().places(f"{g.sync.name}.commands")).values()) == 3000
        )
        assert await g.get("tally/a") == {"count": 3000, "in_order": True}
        before = threading.active_count()
        assert await asyncio.gather(*(g.ask(f"tally/{n % 50}", n) for n in range(3000))) == list(range(3000))
        assert threading.active_count() <= before + 4

        with pytest.raises(cg.StepFailed, match="as asked"):
            await g.ask("tally/a", "fail")
        with pytest.raises(cg.StepsFailed):
            await g.settle()
        await g.discard(await g.dead_letters())
        await g.put("thing/a", {"x": 1})
        await g.link("thing/a", "thing/b")
        await g.unlink("thing/a", "thing/b")
        await g.remove("thing/a")
        await g.settle()
        assert len(await g.history("thing/a")) == 4

    run(served, body)


def test_watch_loses_nothing_to_a_cancelled_wait(served):
    async def body(g):
        async with g.watch("tally") as changes:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(changes), 0.05)
            for n in (1, 2, 3):
                await g.ask("tally/a", n)
            assert [(await anext(changes)).state["count"] for _ in range(3)] == [1, 2, 3]
        assert [change async for change in changes] == []
        assert [change async for change in g.watch(timeout=0.05)] == []

    run(served, body)


def test_cancelling_some_calls_leaves_the_others_alone():
    async def body(g):
        rng = random.Random(1)
        calls = [g.ask(f"slow/{n}", rng.random() / 50) if n % 2 else g.send("tally/a", n) for n in range(400)]
        tasks = list(map(asyncio.create_task, calls))
        doomed = rng.sample(tasks, 150)
        for task in doomed:
            await asyncio.sleep(0)
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.exception() is None for task in tasks if task not in doomed)
        assert any(task.cancelled() for task in doomed)
        await g.settle()
        assert (await g.get("tally/a"))["count"] == 200
        assert not g.sync._session.replies._asked

    run(define().connect_async(":memory:"), body)


def test_the_loop_goes_on_while_the_log_is_held_up_and_a_failed_flush_raises(tmp_path):
    async def body(g):
        with closing(sqlite3.connect(tmp_path / "g", isolation_level=None)) as other:
            other.execute("begin immediate")
            sending = asyncio.create_task(g.send("tally/a", 1))
            await asyncio.sleep(0.05)
            assert not sending.done()
            other.execute("rollback")
            await sending
            other.execute("begin immediate")
            outcomes = await asyncio.gather(g.send("tally/a", 2), g.send("tally/b", 1), return_exceptions=True)
            assert list(map(type, outcomes)) == [cg.Unreachable] * 2

    define().connect(tmp_path / "g").close()
    run(define().connect_async(tmp_path / "g", run=False, timeout=2), body)


def test_a_bad_command_fails_alone():
    async def body(g):
        bad, good = await asyncio.gather(g.send("no kind", 1), g.ask("tally/a", 1), return_exceptions=True)
        assert (type(bad), good) == (cg.InvalidValue, 1)

    run(define().connect_async(":memory:"), body)


def test_each_ask_has_its_own_time_limit():
    async def body(g):
        asks = g.ask("slow/a", 60), g.ask("slow/b", 0.8, timeout=30), g.ask("slow/c", 60, timeout=0.05)
        stalled, patient, hasty = await asyncio.gather(*asks, return_exceptions=True)
        assert isinstance(stalled, cg.Timeout) and "without progress" in str(stalled)
        assert patient == 0.8
        assert isinstance(hasty, cg.Timeout) and "slow/c" in str(hasty)

    run(define().connect_async(":memory:", timeout=0.2), body)


def test_a_stalled_ask_does_not_put_off_the_time_out_of_a_later_one(monkeypatch):
    wait, waits, together = Waiter.wait, [], threading.Event()

    def stalled(waiter, future, what, timeout):
        waits.append(what)
        if len(waits) == 2:
            together.set()
        assert together.wait(20), "the second ask was not looked after meanwhile"
        return wait(waiter, future, what, timeout)

    async def body(g):
        with monkeypatch.context() as patch:
            patch.setattr(Waiter, "wait", stalled)
            first = asyncio.create_task(g.ask("slow/a", 60))
            while not waits:
                await asyncio.sleep(0.01)
            errors = await asyncio.gather(first, g.ask("slow/b", 60), return_exceptions=True)
        assert list(map(type, errors)) == [cg.Timeout] * 2
        await asyncio.gather(g.remove("slow/a"), g.remove("slow/b"))

    run(define().connect_async(":memory:", timeout=0.3), body)


def test_without_the_code(tmp_path):
    async def built_in(g):
        assert await g.ask("thing/a", cg.Put({"x": 1})) is None
        assert await g.get("thing/a") == {"x": 1}

    async def unserved(g):
        with pytest.raises(cg.NeedsCode):
            await g.ask("tally/a", 1, timeout=60)

    run(connect_async("tally", tmp_path / "g"), built_in)
    define().connect(tmp_path / "g").close()
    run(connect_async("tally", tmp_path / "g"), unserved)


def test_opening_and_closing(tmp_path):
    async def main():
        unopened = graph.connect_async(path)
        with pytest.raises(cg.ChronographError, match="not open yet"):
            await unopened.send("tally/a", 1)
        opening = asyncio.ensure_future(unopened)
        await asyncio.sleep(0)
        opening.cancel()
        await asyncio.wait([opening])
        await unopened.close()

        g = await graph.connect_async(path)
        with pytest.raises(cg.AlreadyRunning):
            await graph.connect_async(path)
        sending = asyncio.create_task(g.send("tally/a", 1))
        await asyncio.sleep(0)
        await g.close()
        await sending
        with pytest.raises(cg.ChronographError, match="closed"):
            await g.ask("tally/a", 2)

        with pytest.raises(KeyError):
            async with graph.connect_async(path) as g:
                assert (await g.get("tally/a"))["count"] == 1
                asking = asyncio.create_task(g.ask("slow/a", 60))
                await asyncio.sleep(0.05)
                raise KeyError
        with pytest.raises(cg.ChronographError, match="closed"):
            await asking

    graph, path = define(), tmp_path / "g"
    asyncio.run(main())
