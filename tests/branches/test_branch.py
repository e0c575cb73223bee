import asyncio
import time
from contextlib import ExitStack
from datetime import timedelta

import pytest

import chronograph as cg
from chronograph.engine.clock import Clock
from chronograph.engine.engine import Engine
from chronograph.engine.store import Store
from chronograph.log.embedded.log import EmbeddedLog
from chronograph.log.reading import read
from chronograph.replaying import copying
from chronograph.wire.records import partition_of
from chronograph.wire.topics import TopicSpec
from tests.branches.world import FUTURE, NODES, memory, world
from tests.support.bank import Deposit, Later, Transfer, balances, bank
from tests.support.workers import eventually


def ends(g):
    stored = g.stored()
    counts = stored.log.partition_counts(stored.topics.all)
    return stored.log.bounds((topic, index) for topic, count in counts.items() for index in range(count))


def on_shard(shard, partitions=3):
    return next(f"account/{n}" for n in range(99) if partition_of(b"account/%d" % n, partitions) == shard)


def test_branches_and_replays_live_in_either_log_and_move_to_a_file(connect, name, url, tmp_path):
    graph = bank(name)
    g = connect(graph)
    g.ask("account/a", Deposit(10))
    g.ask("account/t", Later(1, 3600))
    g.snapshot().save("early")
    g.send("account/a", Transfer("account/b", 3))
    g.settle()
    between = g.snapshot(at=g.history("account/a")[-1].recorded_at)
    assert between.state("account/b") is None

    with g.branch(f"{name}-b", at=between) as branch:
        branch.send("account/a", Deposit(100))
        branch.settle()
        assert balances(branch) == {"a": 107, "b": 3, "t": 0}
        assert [step.version for step in branch.history("account/a")] == [3]
        assert memory(branch.snapshot())["account/t"] == memory(between)["account/t"]
        assert list(branch.snapshot().diff(g.snapshot()).vertices.changed) == ["account/a"]
        with pytest.raises(cg.InvalidValue, match="already"):
            g.branch(f"{name}-b")
    with cg.connect(f"{name}-b", url) as later:
        assert later.lineage().original == name
        assert later.get("account/a") == {"balance": 107}

    def double(command):
        return [command, command]

    with g.replay(f"{name}-r", "early", edit=double, run=False) as replayed:
        assert balances(replayed) == {"a": 4, "b": 6, "t": 0}
    g.replay(name, "early", edit=double, url=tmp_path / "local").close()
    with graph.connect(tmp_path / "local") as local:
        assert local.ask("account/b", Deposit(1)) == 7
    assert balances(g) == {"a": 7, "b": 3, "t": 0}


def test_the_original_is_only_read(tmp_path):
    with bank().connect(tmp_path / "f") as g:
        g.send("account/a", Transfer("account/b", 3))
    with cg.connect("bank", tmp_path / "f") as g:
        before = ends(g)
        g.branch("one").close()
        g.replay("two", graph=bank()).close()
        assert ends(g) == before


def test_messages_and_forwarded_commands_in_flight_arrive_once(tmp_path):
    graph, here, there = bank(), on_shard(0), on_shard(1)
    with graph.connect(tmp_path / "f", run=False) as g:
        stored = g.stored(create=True)
        g.send(here, Transfer(there, 5))
        for _ in range(2):  # As a producer with another partitioner would.
            headers = [("chronograph-id", b"once")]
            stored.log.append("bank.commands", 0, b'{"type": "Deposit", "amount": 100}', there.encode(), headers)
        g.flush()
        clock = Clock(time.time_ns, lambda: 0.0)
        engine = Engine(graph, stored.uuid, 3, [Store(graph, 0, 3)], clock, lambda record: None)
        engine.feed_commands(list(read(stored.log, {("bank.commands", 0): (0, 3)})))
        stored.log.write(engine.run().records)
        assert g.snapshot().state(there) is None

        def smaller(command):
            return [command.replace(message=command.message | {"amount": command.message["amount"] - 1})]

        with g.branch("b") as branch, g.replay("same") as same, g.replay("less", edit=smaller) as less:
            for each, balance in (branch, 105), (same, 105), (less, 103):
                each.settle()
                assert each.get(there).balance == balance


def test_every_past_moment_branches_to_the_same_end():
    with world().connect(":memory:") as g:
        relay = [["add", 1]]
        for node in NODES[:4]:
            relay = [["add", 1], ["send", node, relay], ["notify", [["add", 10]], "round"]]
        g.send(NODES[5], relay)
        g.settle()
        end = g.snapshot()
        for (moment,) in end.sql("select distinct recorded_at from events").fetchall():
            with g.branch("b", at=moment) as branch:
                branch.settle()
                assert branch.snapshot().states(NODES) == end.states(NODES)


def test_a_record_of_ingress_is_in_a_branch_whole_or_not_at_all(tmp_path):
    graph = bank()
    graph.ingress("wages")(lambda record: [(on_shard(shard), Deposit(record.value)) for shard in range(3)])
    with graph.connect(tmp_path / "f") as g:
        g.stored().log.create([TopicSpec("wages", "", 1, {}, False, {})])
        for amount in b"1", b"10":
            g.stored().log.append("wages", 0, amount)
            g.settle()
        (moment,), *_ = g.snapshot().sql("select min(recorded_at) from events").fetchall()
        for name, effects, balance in ("off", False, 1), ("on", True, 11):
            with g.branch(name, moment, effects=effects) as branch:
                branch.settle()
                assert list(balances(branch).values()) == [balance] * 3


def test_a_timer_whose_time_has_passed_fires():
    with world(wait=60).test("2020-01-01") as g:
        g.send(NODES[0], [["add", 1], ["timer", "t", [["add", 5]]]])
        g.settle()
        before, start = g.snapshot(), g.now
        g.elapse("1h")
        with g.branch("b", before) as branch:
            eventually(lambda: branch.get(NODES[0])["sum"] == 6)
            assert branch.history(NODES[0])[0].time == start + timedelta(seconds=60)


def test_epochs_ids_and_random_numbers_go_on():
    with world(epoch_every=None).connect(":memory:") as g:
        g.send(NODES[1], [["add", 1]], id="paid")
        g.settle()
        with g.branch("b") as branch:
            for each in g, branch:
                each.send(NODES[1], [["add", 1]], id="paid")
                each.send(NODES[1], [["mix", 1]], time=FUTURE)
            assert branch.close_epoch() == g.close_epoch()
            assert branch.get(NODES[1]) == g.get(NODES[1])


def test_a_branch_keeps_parameters_and_versions_but_is_neither_paused_nor_rescaled():
    graph = cg.Graph("tuned", 2, params={"rate": 1})

    @graph.behavior(kind="cell")
    def first(v, amount):
        v.state["sum"] = v.state.get("sum", 0) + amount * v.params["rate"]

    @graph.behavior(kind="cell", version=2)
    def second(v, amount):
        first(v, 100 * amount)

    cells = [f"cell/{number}" for number in range(9)]

    def add(g):
        for cell in cells:
            g.send(cell, 1)
        g.settle()

    with graph.connect(":memory:") as g:
        add(g)
        start = g.snapshot()
        for change in (
            lambda: g.set("rate", 2),
            lambda: g.rescale(3),
            lambda: g.switch("cell", 2),
            lambda: g.move(cells[0], 1),
        ):
            change()
            add(g)
        g.pause()
        assert g.get(cells) == [{"sum": 405}] * 9
        with g.branch("b") as branch, g.replay("r", start, graph) as replayed:
            assert replayed.lineage().replayed.run == 4 * 9
            for each in branch, replayed:
                add(each)
                each.set("rate", 3)
                add(each)
                assert each.get(cells) == [{"sum": 905}] * 9


def test_a_past_moment_lacks_a_parameter_that_was_set_after_it():
    with world().connect(":memory:") as g:
        g.ask(NODES[0], [["add", 1]])
        moment = g.history(NODES[0])[0].recorded_at
        time.sleep(0.002)  # A block's time has milliseconds.
        g.set("rate", 50)
        g.ask(NODES[0], [["add", 1]])
        with g.branch("b", at=moment) as branch:
            branch.ask(NODES[0], [["add", 1]])
            assert branch.get(NODES[0])["sum"] == 2


def test_an_ordered_branch_goes_on_from_its_epoch():
    with world(ordered=True, epoch_every=None).connect(":memory:") as g:
        for _ in range(3):
            g.send(NODES[0], [["add", 1]])
            g.settle()
        with g.branch("b") as branch:
            assert branch.get(NODES[0], consistency="epoch")["sum"] == 3
            branch.send(NODES[0], [["add", 1]])
            assert branch.get(NODES[0], consistency="fresh")["sum"] == 4


def outward(log):
    graph = cg.Graph("shop", 2)

    @graph.behavior
    def order(v, msg):
        v.state["count"] = v.state.get("count", 0) + 1
        if v.sender is None and msg == "buy":
            v.emit("receipts", v.key)
            v.send("mail/out", v.key)

    @graph.io
    async def mail(io, msg):
        log.append(msg)

    @graph.ingress("clicks")
    def clicks(record):
        yield "order/clicked", "click"

    @graph.source
    async def feed(io):
        log.append(f"source from {io.cursor}")
        if io.cursor is None:
            io.send("order/fed", "fed")
            io.cursor = 1
        await asyncio.Event().wait()

    return graph


@pytest.mark.parametrize("way", ["branch", "branch of a branch", "replay"])
def test_a_test_reaches_only_its_stubs_even_with_effects(way):
    real, stubbed = [], []
    graph = outward(real)
    graph.controller(lambda g, metrics: real.append("controller"), every=0.01, name="pager")
    with graph.test(io={"mail": lambda io, msg: stubbed.append(msg)}) as g, ExitStack() as stack:
        g.send("order/1", "look")
        g.settle()
        if way == "replay":
            made = g.replay("other", edit=lambda command: [(command.target, "buy")], effects=True)
        else:
            parent = g if way == "branch" else stack.enter_context(g.branch("between"))
            made = parent.branch("other", effects=True)
        with made:
            made.send("order/2", "buy")
            made.settle()
            assert (real, stubbed) == ([], ["1", "2"] if way == "replay" else ["2"])


def test_new_code_in_a_test_makes_no_call_that_lacks_a_stub():
    real, graph = [], cg.Graph("shop", 2)
    with graph.test() as g:
        g.put("order/1", {})
        g.settle()
        with (
            g.replay("other", graph=outward(real), effects=True) as made,
            pytest.raises(cg.StepFailed, match="'mail' has no stub"),
        ):
            made.ask("mail/out", "hello")
    assert real == []


def test_effects_are_off_for_whoever_runs_the_branch_unless_they_are_asked_for(tmp_path):
    log, path = [], tmp_path / "f"
    graph = outward(log)

    def click(g):
        g.stored().log.create([TopicSpec("clicks", "", 1, {}, False, {})])
        g.stored().log.append("clicks", 0, b"{}")

    def receipts(g):
        return g.stored().log.bounds([("receipts", 0)])["receipts", 0].end

    with graph.connect(path) as g:
        click(g)
        g.send("order/1", "buy")
        eventually(lambda: g.get("feed/source") == {"cursor": 1})
        g.settle()
        g.branch("off", run=False).close()
        g.replay("replayed", graph=graph, run=False).close()
        g.replay("on", graph=graph, effects=True, run=False).close()
    assert sorted(log) == ["1", "source from None"]
    for name in "off", "replayed":
        with graph.under(name).connect(path) as off:
            click(off)
            off.rescale(3)
            off.send("order/2", "buy")
            off.settle()
            with pytest.raises(cg.StepFailed, match="effects are off"):
                off.ask("mail/out", "hello")
            assert (off.get(["order/2", "order/clicked"]), receipts(off), len(log)) == ([{"count": 1}] * 2, 1, 2)
    with graph.under("on").connect(path) as on:
        on.send("order/3", "buy")
        on.settle()
        eventually(lambda: len(log) == 4)
        assert (on.get("order/clicked"), receipts(on), sorted(log[2:])) == ({"count": 3}, 2, ["3", "source from 1"])


def test_one_that_is_cut_short_at_any_write_is_no_graph(tmp_path, monkeypatch):
    write, path = EmbeddedLog.write, str(tmp_path / "copies")

    def dying(log, records):
        nonlocal left
        if log.address == path and (left := left - 1) < 0:
            raise KeyboardInterrupt
        return write(log, records)

    graph = bank(partitions=1)
    with graph.connect(":memory:") as g:
        g.send("account/a", Deposit(1))
        g.settle()
        monkeypatch.setattr(EmbeddedLog, "write", dying)
        for writes in range(1, 20):
            left, name = writes, f"b{writes}"
            try:
                g.branch(name, url=path, run=False).close()
                break
            except KeyboardInterrupt:
                left = 99
            with cg.connect(name, path) as half, pytest.raises(cg.NotFound):
                half.snapshot()
            with pytest.raises(cg.UnsafeTopics, match="cut short"):
                graph.under(name).connect(path)
            with pytest.raises(cg.InvalidValue, match="cut short"):
                g.branch(name, url=path)
    with cg.connect(name, path) as whole:
        assert writes > 3 and balances(whole) == {"a": 1}


def test_a_graph_that_is_created_during_the_copy_does_not_get_the_name(tmp_path, monkeypatch):
    path, shares = tmp_path / "copies", copying._shares

    def overtaken(records):
        monkeypatch.setattr(copying, "_shares", shares)
        with pytest.raises(cg.UnsafeTopics, match="being written"):
            bank("b").connect(path).close()
        return shares(records)

    with bank().connect(":memory:") as g:
        g.ask("account/a", Deposit(1))
        monkeypatch.setattr(copying, "_shares", overtaken)
        with g.branch("b", url=path) as branch:
            assert balances(branch) == {"a": 1}


def test_a_load_is_known_to_a_branch_that_has_it(tmp_path):
    (tmp_path / "edges.csv").write_text("a,b\n1,2\n2,3\n")
    with cg.connect("plain", tmp_path / "f") as g:
        g.link("node/0", "node/1")
        g.settle()
        before = g.snapshot()
        g.load(tmp_path / "edges.csv", source="a", target="b")
        with g.branch("without", before) as without, g.branch("with") as having, g.replay("again", before) as again:
            for each, loaded in (without, 2), (having, 0), (again, 0):
                assert each.load(tmp_path / "edges.csv", source="a", target="b").loaded == loaded
                assert each.snapshot().sql("select sum(count) from edges").fetchall() == [(3,)]


def test_bad_arguments():
    with bank().connect(":memory:") as g, bank().connect(":memory:") as other:
        with pytest.raises(cg.InvalidValue, match="of another graph"):
            g.branch("b", other.snapshot())
        with pytest.raises(cg.NotFound, match="no snapshot named"):
            g.branch("b", "nothing")
        with pytest.raises(cg.DefinitionError, match="cannot name a graph"):
            g.branch("no name")
        with g.branch("empty") as empty:
            assert empty.ask("account/a", Deposit(1)) == 1
            assert g.lineage() is None
