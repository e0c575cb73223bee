import tracemalloc
from datetime import UTC, datetime
from typing import Any

import pytest

from chronograph.history import timeline
from chronograph.model.errors import InvalidValue
from chronograph.model.types import Put, Remove
from chronograph.wire.records import partition_of

from .world import Account, Pay, World


def test_a_step_says_what_caused_it_and_what_it_did(world: World) -> None:
    world.send("account/a", Pay(5, ("account/b",)), time_ms=1500)
    world.run()
    snapshot = world.run(("account/b", Put({"balance": 9})), ("account/b", {"type": "Steal"}), ("account/b", Remove()))
    (command,), (paid, put, failed, removed) = snapshot.history("account/a"), world.archive.history("account/b")
    assert (command.sender, command.origin) == (None, ("world.commands", partition_of(b"account/a", 4), 0))
    assert (paid.sender, paid.sender_version, paid.origin, paid.op) == ("account/a", 1, None, None)
    assert paid.command == {"type": "Pay", "amount": 5, "route": []}
    assert paid.time == datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)
    assert command.recorded_at <= paid.recorded_at <= removed.recorded_at == snapshot.at
    assert (put.op, put.patch) == ("put", [{"op": "replace", "path": "/balance", "value": 9}])
    assert (failed.version, failed.patch, failed.state) == (3, [], {"balance": 9})
    assert "Steal" in (failed.error or "")
    assert (removed.op, removed.state) == ("remove", None)


def test_a_history_is_a_sequence(world: World) -> None:
    history = world.run(*[("account/a", Pay(1))] * 5000).history("account/a")
    assert repr(history) == "<History of 'account/a': 5,000 steps>"
    assert history[-1].state == {"balance": 5000}
    assert [step.version for step in history[4095:4098] + history[::-2500] + history[9:2]] == [
        *[4096, 4097, 4098],
        *[5000, 2500],
    ]
    assert list(reversed(history)) == list(history)[::-1]
    assert history.index(history[7]) == 7
    with pytest.raises(IndexError, match="5,000 steps"):
        history[5000]
    assert list(world.archive.history("account/nobody")) == []
    with pytest.raises(InvalidValue, match="kind/key"):
        world.archive.history("nobody")


def test_folds_leave_out_failed_steps(world: World) -> None:
    sends = [Pay(2), {"type": "Pay", "amount": "many"}, Pay(3), Remove()]
    history = world.run(*[("account/a", msg) for msg in sends]).history("account/a")
    assert history.fold_commands(lambda command, total: total + command.get("amount", 0), 0) == 5
    assert history.fold_events(lambda old, new, pairs: [*pairs, (old, new)], []) == [
        (None, {"balance": 2}),
        ({"balance": 2}, {"balance": 5}),
        ({"balance": 5}, None),
    ]


def test_a_state_is_typed_by_the_behaviour_it_has_now(world: World) -> None:
    snapshot = world.run(("puppet/a", [["store", "log", "k", 1], ["set", "balance", 3], ["become", "account"]]))
    assert snapshot.states(["puppet/a", "account/nobody"]) == [Account(3), None]
    assert world.open().snapshot().state("puppet/a") == {"balance": 3, "log": {"k": 1}}
    assert world.run(("puppet/a", Remove()), ("puppet/a", [["set", "x", 1]])).state("puppet/a") == {"x": 1}


def test_a_fold_over_a_large_table_costs_what_changed_and_may_keep_its_states(
    world: World, monkeypatch: pytest.MonkeyPatch
) -> None:
    count = 2000
    history = world.run(*[("puppet/a", [["store", "seen", str(n), n]]) for n in range(count)]).history("puppet/a")
    assignments, assign = [], timeline._assign
    monkeypatch.setattr(timeline, "_assign", lambda *args: assignments.append(None) or assign(*args))

    def keep(old: Any, new: Any, kept: list[Any]) -> list[Any]:
        assert new["seen"][str(len(kept))] == len(kept)
        assert old is None or str(len(kept)) not in old["seen"]
        kept.append(new)
        return kept

    tracemalloc.start()
    kept = history.fold_events(keep, [])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(assignments) < 5 * count
    assert peak < 4000 * count  # Copies of the table would take ten times that.
    for index in 0, 1500, 100:
        assert kept[index] == history[index].state == {"seen": {str(n): n for n in range(index + 1)}}
