"""Where notifications, triggers and programs meet the test connection, the change feed, migrations and asyncio."""

import asyncio

import pytest

import chronograph as cg
from tests.feed.test_feed import feed


class Log:
    lines = cg.Partitioned(list)
    written = cg.Partial(int)

    def write(self, name, line):
        self.lines[name].append(line)
        self.written += 1

    def read(self, name):
        return list(self.lines[name]), sum(cg.everywhere(self._written))

    def _written(self):
        return self.written


def models(**options):
    graph = cg.Graph("models", 3, **options)
    graph.program(Log)

    @graph.ingress("orders")
    def orders(record):
        yield f"order/{record.key}", cg.Put(record.value)

    @graph.trigger("order", "amount")
    def report(v, old, new):
        v.contribute("sales/all", "total", new)

    @graph.accumulator("sales", "total", sync=True)
    def total(v, parts):
        v.state["total"] = sum(parts.values())

    @graph.trigger("sales", "total")
    def announce(v, old, new):
        v.emit("totals", new)

    @graph.io
    async def echo(io, msg):
        io.reply(msg)

    @graph.behavior
    def clerk(v, msg):
        v.state.setdefault("seen", []).append([msg, v.round])
        if msg == "start":
            v.timer("later", "wake", after=60)
        elif msg == "wake":
            v.notify("call")
        elif msg == "call":
            v.send("echo/a", "answer")
            v.notify("done")

    return graph


@pytest.mark.parametrize("options", [{}, {"ordered": True}, {"ordered": True, "epoch_every": None}])
def test_each_model_runs_in_a_test_and_shows_in_the_feed_and_a_watch(options):
    with models(change_feed=True, **options).test(io={"echo": lambda io, msg: io.reply(msg)}) as g:
        watch = g.watch(timeout=0)
        g.put("sales/all", {"padding": "x" * 2000})
        g.settle()
        g.feed("orders", {"amount": 30}, key="a")
        g.feed("orders", {"amount": 12}, key="b")
        assert g.emitted("totals") == [0, 42]
        g.remove("order/a")
        g.send("clerk/a", "start")
        g.submit(Log.write, "a", "first")
        g.elapse("1m")
        assert g.emitted("totals") == [0, 42, 12]
        assert g.get("clerk/a")["seen"] == [["start", 0], ["wake", 0], ["call", 1], ["answer", 1], ["done", 2]]
        assert (g.call(Log.read, "a"), g.call(Log.read, "nobody")) == ((["first"], 1), ([], 1))
        g.settle()

        fields = "version", "sender", "command", "op", "error"
        changes, watched = feed(g), sorted(watch, key=lambda change: change.vertex)
        steps = [step for address in sorted({each["vertex"] for each in changes}) for step in g.history(address)]
        assert {"notify", "contribute", "retract", "accumulate", "result"} <= {step.op for step in steps}
        for step, change, seen in zip(steps, changes, watched, strict=True):
            expected = [getattr(step, field) for field in fields]
            assert [change[field] for field in fields] == [getattr(seen, field) for field in fields] == expected
            assert change["state"] == seen.state
            if seen.kind not in ("log_lines", "echo"):  # History shows their tables as fields.
                assert seen.state == step.state


@pytest.mark.parametrize("ordered", [False, True])
def test_a_migration_fires_no_trigger_and_keeps_parts_and_waiting_rounds(tmp_path, ordered):
    with models(ordered=ordered, epoch_every=None).connect(tmp_path / "graph") as g:
        g.put("order/a", {"amount": 30})
        g.settle()
        g.put("order/b", {"amount": 12})
    graph = models(ordered=ordered, epoch_every=None)
    graph.migration("order", 1)(lambda state: {"amount": state["amount"] * 100})
    graph.migration("sales", 1)(lambda state: state | {"currency": "EUR"})
    with graph.connect(tmp_path / "graph") as g:
        g.put("order/c", {"amount": 1})
        g.settle()
        found = g.get(["order/a", "sales/all"], consistency="epoch" if ordered else None)
        assert found == [{"amount": 3000}, {"total": 43, "currency": "EUR"}]


def test_calls_at_once_keep_their_order_and_need_no_thread(monkeypatch):
    async def main():
        async with models().connect_async(":memory:") as g:
            await g.call(Log.write, "a", 0)
            with monkeypatch.context() as patch:
                patch.setattr(g, "_run", None)
                await asyncio.gather(*((g.call if n % 3 else g.submit)(Log.write, "a", n) for n in range(1, 100)))
            await g.settle()
            return await g.call(Log.read, "a")

    assert asyncio.run(main()) == (list(range(100)), 100)
