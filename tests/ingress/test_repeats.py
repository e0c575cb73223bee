"""`id=` and the header `chronograph-id`. tests/graph and tests/workers have the reply and the restart."""

from chronograph.engine import outcome
from tests.support.bank import Account, Deposit, Withdraw, bank
from tests.support.foreign import produce


def test_an_id_counts_once_whichever_way_it_comes(connect, name):
    g = connect(bank(name))
    g.send("account/a", Deposit(1), id="x")
    for partition in range(3):
        produce(
            g, b"a", b'{"schema":null,"payload":{"type":"Deposit","amount":1}}', None, partition, kind="account", id="x"
        )
    g.settle()
    assert len(g.history("account/a")) == 1
    g.send("account/a", Withdraw(5), id="failed")
    g.send("account/a", Deposit(10))
    g.send("account/a", Withdraw(5), id="failed")
    g.settle(strict=False)
    assert g.get("account/a") == Account(6)
    g.remove("account/a")
    g.send("account/a", Deposit(1), id="x")
    assert g.get("account/a") is None


def test_an_id_is_forgotten_after_its_time(monkeypatch):
    monkeypatch.setattr(outcome, "ID_MICROS", 0)
    with bank().connect(":memory:") as g:
        assert [g.ask("account/a", Deposit(1), id="x") for _ in range(2)] == [1, 2]
