import json
import threading
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from chronograph.client import following
from chronograph.client.change import EdgeChange
from tests.support.bank import Account, Deposit, Transfer, Withdraw, bank
from tests.support.scripted import Scripted


def brief(changes):
    return sorted((change.vertex, change.version, change.state) for change in changes)


def test_a_watch_starts_at_the_call_or_after_a_snapshot(connect, name):
    g = connect(bank(name))
    g.send("account/a", Deposit(5))
    g.settle()
    g.snapshot().save("start")
    everything, accounts, one = g.watch(timeout=0), g.watch("account", timeout=0), g.watch("account/b", timeout=0)
    g.send("account/a", Transfer("account/b", 2), time="2020-01-01")
    g.send("account/a", Withdraw(100))
    g.put("accounts/x", {"n": 1})
    g.settle(strict=False)
    g.remove("account/b")
    g.settle()
    changes = list(accounts)
    expected = [("account/a", 2, Account(3)), ("account/a", 3, Account(3)), ("account/b", 1, Account(2))]
    assert brief(changes) == [*expected, ("account/b", 2, None)]
    assert brief(everything) == [*brief(changes), ("accounts/x", 1, {"n": 1})]
    assert [(change.key, change.sender, change.op) for change in one] == [
        ("b", "account/a", None),
        ("b", None, "remove"),
    ]
    paid, failed = (change for change in changes if change.key == "a")
    assert (paid.time, paid.edges) == (datetime(2020, 1, 1, tzinfo=UTC), [EdgeChange("link", "account/b", "paid", {})])
    assert paid.recorded_at == g.history("account/a")[1].recorded_at
    assert "insufficient" in failed.error
    assert brief(g.watch("account", since="start", timeout=0)) == brief(changes)
    assert list(accounts) == []

    g.send("account/a", Withdraw(100))  # Its state is in no block that this watch reads.
    g.send("account/c", Deposit(1))
    accounts.timeout = None
    assert {next(accounts).key, next(accounts).key} == {"a", "c"}


@pytest.mark.parametrize("memory", [0, 2**27])
def test_large_states_are_whole_from_any_starting_point(memory, monkeypatch):
    monkeypatch.setattr(following, "_REMEMBERED_BYTES", memory)
    step = Scripted()
    with step.graph.connect(":memory:") as g:
        fail = step.message(lambda v: 1 / 0)
        for number in range(60):
            address = f"node/{number % 2}"
            g.send(address, fail if number % 7 == 0 else "x" * 300)
            if number == 41:
                g.remove(address)
            if number % 9 == 0:
                g.settle(strict=False)
        g.settle(strict=False)
        steps = [(address, each) for address in ("node/0", "node/1") for each in g.history(address)]
        for _, start in steps[::7]:
            later = [(address, s.version, s.state) for address, s in steps if s.recorded_at > start.recorded_at]
            assert brief(g.watch(since=g.snapshot(at=start.recorded_at), timeout=0)) == later


class Shut(cg.State):
    reason: str = ""


def test_a_state_has_the_type_of_the_behaviour_that_the_vertex_became():
    graph = cg.Graph("doors", 1)

    @graph.behavior
    def door(v: cg.Vertex[Account], msg):
        v.state = Shut(msg)
        v.become(shut)

    @graph.behavior
    def shut(v: cg.Vertex[Shut], msg):
        v.state.reason = msg

    with graph.connect(":memory:") as g:
        g.ask("door/early", "a")
        watch = g.watch(timeout=0)
        g.send("door/early", "b")
        g.send("door/late", "c")
        g.settle()
        assert [change.state for change in watch] == [Shut("b"), Shut("c")]


def test_closing_ends_a_watch_that_waits():
    with bank().connect(":memory:") as g:
        first, second, seen = g.watch(), g.watch(), []
        threads = [threading.Thread(target=seen.extend, args=[watch]) for watch in (first, second)]
        for thread in threads:
            thread.start()
        first.close()
        threads[0].join()
        assert threads[1].is_alive()
    threads[1].join()
    assert seen == second.poll() == []


def test_what_cannot_be_watched_is_refused():
    with bank().connect(":memory:") as g, bank().connect(":memory:") as other:
        with pytest.raises(cg.InvalidValue, match="not of this graph"):
            g.watch(since=other.snapshot())
        with pytest.raises(cg.InvalidValue, match=r"snapshot\(at="):
            g.watch(since=datetime.now(UTC))
        with pytest.raises(cg.InvalidValue, match="takes a kind"):
            g.watch(Account)


def test_the_command(tmp_path):
    with bank("watched").connect(tmp_path / "g") as g:
        g.snapshot().save("start")
        g.send("account/a\x1b", Deposit(5))
        g.send("account/a\x1b", Withdraw(9))
    arguments = ["watch", "watched", "account", "--url", str(tmp_path / "g"), "--since", "start"]
    first, second = CliRunner().invoke(app, [*arguments, "--idle", "0"]).stdout.splitlines()
    assert first.endswith('v1  {"type":"Deposit","amount":5} -> {"balance":5}')
    assert "failed: ValueError: insufficient funds" in second
    assert "\x1b" not in first
    (line,) = CliRunner().invoke(app, [*arguments, "--limit", "1", "--json"]).stdout.splitlines()
    assert json.loads(line)["state"] == {"balance": 5}
