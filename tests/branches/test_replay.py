import asyncio
import itertools
import random
import time

import pytest

import chronograph as cg
from chronograph.replaying import reel
from chronograph.wire.records import partition_of
from tests.branches.staggered import Staggered
from tests.branches.world import FUTURE, NODES, memory, steps, world
from tests.support.bank import Deposit, Transfer, Withdraw, balances, bank

A, B, C, D, E = NODES[:5]


def instead(id, *scripts):
    return lambda command: [command.replace(message=each) for each in scripts] if command.id == id else [command]


def test_only_the_vertices_that_a_change_reaches_run():
    graph, unchanged = world(), ["send", C, [["add", 1]]]
    with graph.test(FUTURE) as g:
        g.send(A, [["add", 1]])
        g.send(A, [["send", B, [["add", 1]]], unchanged], id="wrong")
        g.send(A, [unchanged])
        g.send(D, [["send", E, [["add", 1]]]])
        g.settle()
        g.send(B, [unchanged])
        g.settle()
        graph.calls.clear()
        with g.replay("r", edit=instead("wrong", [["send", B, [["add", 7]]], unchanged])) as replayed:
            assert graph.calls == {A: 2, B: 2}
            tally = replayed.lineage().replayed
            assert (tally.run, tally.carried, tally.vertices) == (4, 6, 2)
            changes = g.snapshot().diff(replayed.snapshot())
            assert [(key, change.after["sum"]) for _, key, change in changes.vertices] == [(B, 7)]
            assert [step.recorded_at for step in replayed.history(E)] == [step.recorded_at for step in g.history(E)]


def test_an_added_command_renumbers_the_causes_of_carried_steps():
    graph = bank()
    with graph.connect(":memory:") as g:
        g.send("account/a", Transfer("account/b", 3))
        g.settle()
        with g.replay("r", edit=lambda command: [("account/a", Deposit(9)), command]) as replayed:
            assert replayed.lineage().replayed.carried == 1
            assert replayed.history("account/b")[0].sender_version == 2
            assert "Transfer" in str(replayed.trace("account/b"))
            assert replayed.ask("account/a", Deposit(1)) == 7


def test_changed_spares_the_kinds_whose_code_is_the_same():
    def code(bonus, ran):
        graph = cg.Graph("two", 2)

        @graph.behavior
        def till(v, amount):
            ran.append(v.id)
            v.send(f"ledger/{v.key}", amount + bonus * (amount > 10))

        @graph.behavior
        def ledger(v, amount):
            ran.append(v.id)
            v.state["total"] = amount

        return graph

    ran = []
    with code(0, []).test() as g:
        g.send("till/small", 1)
        g.send("till/large", 20)
        g.settle()
        with g.replay("r", graph=code(5, ran), changed=["till"]) as replayed:
            assert sorted(ran) == ["ledger/large", "till/large", "till/small"]
            assert replayed.get(["ledger/small", "ledger/large"]) == [{"total": 1}, {"total": 25}]
        with pytest.raises(cg.InvalidValue, match="'tll', which this code lacks"):
            g.replay("r", changed=["tll"])


def test_timers_keep_their_due_times_by_the_real_clock():
    graph = world(wait=0.01)
    with graph.connect(":memory:") as g:
        for node in NODES:
            g.send(node, [["timer", "t", [["mix", 1]]]])
        while not all(state and "at" in state for state in g.get(NODES)):
            time.sleep(0.01)
        with g.replay("r", graph=graph, run=False) as replayed:
            assert steps(replayed) == steps(g)


def test_a_new_message_does_not_overtake_one_that_is_slow():
    """The receiver handled the first message long after it was sent, further ahead than a replay reads anyway."""
    graph = cg.Graph("slow", 1)

    @graph.behavior
    def relay(v, msg):
        v.state["got"] = [*v.state.get("got", []), msg]
        if v.key == "from":
            v.send("relay/to", msg)
        elif v.key == "sleeper":
            time.sleep(0.3)

    with graph.connect(":memory:") as g:
        for key, msg in ("from", 1), ("sleeper", 0), ("other", 0):
            g.send(f"relay/{key}", msg)
        g.settle()

        def edit(command):
            return [command, ("relay/from", 2)] if command.target == "relay/from" else [command]

        with g.replay("r", graph=graph, edit=edit) as replayed:
            assert replayed.get("relay/to") == {"got": [1, 2]}


def test_a_new_message_behind_one_of_a_later_epoch_is_in_time_for_its_round():
    first, relay, last = (next(n for n in NODES if partition_of(n.encode(), 3) == shard) for shard in range(3))
    engines = Staggered(world(epoch_every=None), random.Random(0))
    with engines.g as g:
        g.send(first, [["send", relay, []]], id="early")
        g.close_epoch()
        g.send(relay, [["send", last, [["add", 1]]]])
        for shard in 1, 0, 1, 1, 2:
            engines.now += 10**9
            engines.turn(shard)
        assert [step.sender for step in g.history(relay)] == [None, first]
        onward = [["send", relay, [["send", last, [["add", 2]]]]]]
        with g.replay("r", edit=instead("early", onward), run=False) as replayed:
            assert [step.command for step in replayed.history(last)] == [[["add", 1]], [["add", 2]]]
            assert replayed.history(last)[1].recorded_at < g.history(last)[0].recorded_at


def test_memory_holds_a_window_of_history_not_all_of_it(monkeypatch):
    held, read = [], reel.Reel._read

    def watched(self):
        held.append(sum(len(stretch.steps) for stretch in self._ahead) + len(self._sent))
        return read(self)

    monkeypatch.setattr(reel.Reel, "_read", watched)
    with world().test(FUTURE) as g:
        for _ in range(30):
            g.send(A, [["send", B, []]])
            g.elapse(1)
        g.replay("r", graph=world(), run=False).close()
    assert 0 < max(held) < 8


def asking():
    graph, made = cg.Graph("asking", 2), []

    @graph.behavior
    def user(v, msg):
        if v.sender is None:
            for question in msg:
                v.send("dice/one", question)
        else:
            v.state["answers"] = [*v.state.get("answers", []), msg]

    @graph.io
    async def dice(io, question):
        made.append(question)
        io.reply(f"{question} {len(made)}")

    return graph, made


@pytest.mark.parametrize("effects", [False, True])
def test_calls_get_their_recorded_results_and_only_new_ones_can_be_made(effects, caplog):
    graph, made = asking()
    with graph.connect(":memory:") as g:
        g.send("user/a", ["x", "y"], id="first")
        g.settle()
        g.send("user/a", ["z"], id="second")
        g.settle()

        def edit(command):
            return [command.replace(message={"first": ["y", "new"], "second": ["z", "x"]}[command.id])]

        with g.replay("r", edit=edit, effects=effects) as replayed:
            replayed.settle()
            assert sorted(replayed.get("user/a")["answers"]) == ["new 4"] * effects + ["x 1", "y 2", "z 3"]
            assert made == ["x", "y", "z"] + ["new"] * effects
            assert replayed.get("dice/one") == {"pending": {}}
            assert ("1 call of the replay 'r' had no recorded result" in caplog.text) != effects


def test_a_letter_that_was_sent_again_counts_once():
    with bank().connect(":memory:") as g:
        g.send("account/a", Deposit(0), id="opening")
        g.send("account/a", Withdraw(5))
        g.send("account/b", Withdraw(5))
        g.settle(strict=False)
        g.send("account/a", Deposit(20))
        g.resend([letter for letter in g.dead_letters() if letter.vertex == "account/a"])
        g.settle()
        with g.replay("r", edit=instead("opening", Deposit(10))) as mended:
            assert balances(mended) == {"a": 25}
            assert [letter.vertex for letter in mended.dead_letters(closed=True)] == ["account/b"]
            mended.resend(mended.dead_letters(), "account/a")
            assert mended.get("account/a").balance == 20
        with g.replay("r", graph=bank()) as same, same.replay("r", edit=instead("opening", Deposit(10))) as twice:
            assert sorted(letter.status for letter in same.dead_letters(closed=True)) == ["open", "resent"]
            assert (balances(same), balances(twice)) == ({"a": 15}, {"a": 25})
        with g.branch("b") as branch:
            for _ in range(2):  # The vertex has seen the id of one of the original's two letters.
                branch.send("account/a", Withdraw(99))
            branch.settle(strict=False)
            branch.resend(branch.dead_letters(), msg=Withdraw(1))
            assert branch.get("account/a").balance == 13


def test_new_failures_are_dead_letters_of_the_replay():
    with bank().connect(":memory:") as g:
        g.send("account/a", Deposit(5), id="opening")
        g.ask("account/a", Withdraw(5))
        with g.replay("r", edit=instead("opening")) as replayed:
            assert replayed.lineage().replayed.failed == 1
            assert ["insufficient" in letter.error for letter in replayed.dead_letters()] == [True]
            replayed.settle()


def shaped(version):
    graph = cg.Graph("shaped", 2)
    field = "cents" if version else "euros"

    @graph.behavior
    def purse(v, euros):
        v.state[field] = v.state.get(field, 0) + euros * 100**version

    if version:
        graph.migration("purse", 1)(lambda state: {"cents": state["euros"] * 100})
    return graph


def test_migrations_run_once_whenever_a_vertex_is_reached(tmp_path):
    with shaped(0).connect(tmp_path / "f") as g:
        for key in "abc":
            g.ask(f"purse/{key}", 1)
        g.snapshot().save("start")
        g.ask("purse/a", 2, id="wrong")
        g.ask("purse/b", 2)
        g.replay("ahead", "start", shaped(1)).close()
    with shaped(1).connect(tmp_path / "f") as g:
        g.ask("purse/a", 3)
        g.replay("edited", "start", edit=instead("wrong", 20)).close()
        g.replay("same", "start").close()
    for name, first in ("ahead", 300), ("edited", 2400), ("same", 600):
        with shaped(1).under(name).connect(tmp_path / "f") as replayed:
            replayed.ask("purse/c", 0)
            replayed.ask("purse/b", 0)
            assert [each["cents"] for each in replayed.get(["purse/a", "purse/b", "purse/c"])] == [first, 300, 100]


class Tally:
    counts = cg.Partitioned(int)
    seen = cg.Partial(dict[str, int])

    def add(self, words):
        for word in words:
            self.counts[word] += 1
            self.seen[word] = self.seen.get(word, 0) + 1
        return sum(cg.everywhere(self.size))

    def size(self):
        return sum(self.seen.values())


def test_programs_run_again():
    graph = cg.Graph("words", 3)
    graph.program(Tally)
    with graph.connect(":memory:") as g:
        g.submit(Tally.add, ["a", "b", "a"])
        g.call(Tally.add, ["c", "a"])
        g.settle()
        with g.replay("same", graph=graph) as same:
            assert memory(same.snapshot()) == memory(g.snapshot())
        with g.replay("twice", edit=lambda command: [command] * 2) as twice:
            assert twice.call(Tally.add, []) == 10


def test_ingress_and_loads_are_commands_too(tmp_path):
    graph = world()
    graph.ingress("facts")(lambda record: [(A, record.value), (B, record.value)])
    (tmp_path / "hub.csv").write_text("a,b\n" + "".join(f"0,{number}\n" for number in range(50)))
    with graph.test(FUTURE) as g:
        g.feed("facts", [["add", 2]])
        g.settle()
        g.load(tmp_path / "hub.csv", source="a", target="b")
        with g.replay("same", graph=graph, run=False) as same:
            assert steps(same) == steps(g)

        def edit(command):
            if isinstance(command.message, cg.Link):
                return [command] if command.message.target != "node/49" else []
            command.message[0][1] += 1
            return command

        with g.replay("other", edit=edit) as other:
            assert other.get(["node/48", "node/49"]) == [{"seen": 3}, None]
            assert other.history(B)[0].origin == g.history(B)[0].origin == ("facts", 0, 0)


def test_commands_that_edit_keeps_stand_however_they_were_written():
    with bank(partitions=1).connect(":memory:") as g:
        link = [("chronograph-op", b"link")]
        for value, headers in (b'{ "amount": 1,\n"type": "Deposit" }', None), (b'{"target": "nowhere"}', link):
            g.stored().log.append("bank.commands", 0, value, b"account/a", headers)
        g.put("account/a", {"balance": 3})
        g.unlink("account/a", "account/b")
        g.remove("account/a")
        g.settle(strict=False)
        with g.replay("r", edit=lambda command: [command.replace()], run=False) as replayed:
            tally = replayed.lineage().replayed
            assert (tally.carried, tally.run) == (5, 0)


def test_a_pruned_graph_replays_from_its_horizon(tmp_path):
    with bank().connect(tmp_path / "f") as g:
        g.ask("account/a", Deposit(1))
        gone = g.snapshot()
        g.send("account/a", Transfer("account/b", 2))
        g.settle()
        horizon = g.snapshot()
        with g.branch("b", gone) as branch:
            g.ask("account/b", Deposit(4), id="last")
            g.prune(before=horizon)
            assert list(branch.snapshot().diff(g.snapshot()).vertices.removed) == ["account/b"]
        with g.replay("r", edit=instead("last", Deposit(40))) as replayed:
            assert balances(replayed) == {"a": -1, "b": 42}
        with pytest.raises(cg.NotFound, match="horizon"):
            g.branch("old", gone)


def test_diff_goes_from_the_older_graph_to_the_newer_in_any_family():
    with bank().connect(":memory:") as g:
        g.send("account/a", Transfer("account/b", 1))
        g.settle()
        early = g.snapshot()
        g.send("account/c", Transfer("account/b", 1))
        g.settle()
        with g.branch("one") as one, g.branch("two", early) as two:
            one.remove("account/b")
            one.settle()
            with one.branch("three") as three:
                three.ask("account/d", Deposit(1))
                snapshots = [early, g.snapshot(), one.snapshot(), two.snapshot(), three.snapshot()]
                for before, after in itertools.combinations(snapshots, 2):
                    diff = after.diff(before)
                    old, new = (
                        dict(side.sql("select id, balance from account").fetchall()) for side in (before, after)
                    )
                    assert diff.before is before
                    assert {key for _, key, _ in diff.vertices} == {key for key, _ in old.items() ^ new.items()}
                    old, new = (
                        set(side.sql("select source, target, label from edges").fetchall()) for side in (before, after)
                    )
                    assert (diff.edges.added.keys(), diff.edges.removed.keys()) == (new - old, old - new)


def test_a_replay_that_fails_leaves_its_name_free(tmp_path):
    def looping(v, msg):
        v.send(v.id, msg)

    def interrupted(v, msg):
        raise KeyboardInterrupt

    def code(behavior):
        graph = cg.Graph("bank")
        graph.behavior(behavior, kind="account")
        return graph

    with bank().connect(tmp_path / "f") as g:
        g.ask("account/a", Deposit(1))
        for error, words, arguments in [
            (ZeroDivisionError, "in edit, for the command .*Deposit.* to account/a", {"edit": lambda command: 1 / 0}),
            (cg.InvalidValue, r"\[\] drops it", {"edit": lambda command: None}),
            (cg.InvalidValue, "must give commands", {"edit": lambda command: [command.message]}),
            (cg.InvalidValue, "nowhere", {"edit": lambda command: [("nowhere", 1)]}),
            (cg.InvalidValue, "takes a function", {"edit": []}),
            (cg.InvalidValue, "takes the cg.Graph", {"graph": "bank.py"}),
            (cg.Timeout, "busiest vertices are account/a", {"graph": code(looping), "timeout": 0.2, "url": ":memory:"}),
            (KeyboardInterrupt, None, {"graph": code(interrupted)}),
        ]:
            with pytest.raises(error, match=words):
                g.replay("r", **arguments)
        with cg.connect("bank", tmp_path / "f") as plain:
            with pytest.raises(cg.NeedsCode, match="pass graph="):
                plain.replay("r", edit=lambda command: [])
            with plain.replay("r") as copy:
                assert balances(copy) == {"a": 1}


def test_a_timer_keeps_its_due_time_only_if_its_delay_is_the_same():
    def alarms(delay):
        graph = cg.Graph("alarms")

        @graph.behavior
        def alarm(v, rings):
            if rings:
                v.state["rang"] = v.time.timestamp()
            else:
                v.timer("ring", True, after=delay)

        return graph

    with alarms(5).test(FUTURE) as g:
        g.send("alarm/a", False)
        g.elapse(10)
        with g.replay("same", graph=alarms(5)) as same, g.replay("sooner", graph=alarms(4.99)) as sooner:
            assert same.get("alarm/a") == g.get("alarm/a")
            assert g.get("alarm/a")["rang"] - sooner.get("alarm/a")["rang"] == pytest.approx(0.01, abs=1e-3)


def test_asyncio_gets_asyncio_connections():
    async def run():
        async with bank().connect_async(":memory:") as g:
            await g.ask("account/a", Deposit(1))
            async with await g.branch("trial") as trial, await g.replay("empty", edit=lambda _: []) as empty:
                await trial.ask("account/a", Deposit(2))
                return [await each.get("account/a") for each in (g, trial, empty)]

    assert [state and state.balance for state in asyncio.run(run())] == [1, 3, None]
