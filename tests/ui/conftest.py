from types import SimpleNamespace

import pytest

import chronograph as cg
from tests.support.bank import Deposit, Transfer, Withdraw, bank
from tests.ui.browsing import served
from tests.ui.town import HOSTILE, MARKUP, SPOKES, Api, day


@pytest.fixture(scope="session")
def town(tmp_path_factory):
    """A served graph that no test changes. It has a saved snapshot, a dead letter, a hub and hostile text."""
    url = str(tmp_path_factory.mktemp("town") / "town.chronograph")
    with bank("town").connect(url) as g:
        g.send("account/alice", Deposit(100), day(1))
        g.settle()
        g.send("account/alice", Transfer("account/bob", 30), day(10))
        g.settle()
        g.snapshot().save("early")
        early = g.snapshot().at.isoformat()
        g.send("account/bob", Transfer("account/carol", 5), day(20))
        g.send("account/alice", Transfer("account/dave", 20), day(21))
        g.settle()
        g.send("account/dave", Withdraw(1000), day(22))
        g.send(HOSTILE, cg.Put({MARKUP: MARKUP, "big": 2**70 + 1, "a/b": {"c": 1.5}}), day(23))
        g.link(HOSTILE, "city/oslo", MARKUP, {"note": MARKUP}, day(23))
        g.link(HOSTILE, HOSTILE, time=day(23))
        for number in [*range(SPOKES), 700, 700]:
            g.link("hub/big", f"spoke/{number}", time=day(24 + number / SPOKES))
        g.settle(strict=False)
        steps = sum(g.snapshot().steps)
    with served("town", url) as address, Api(address) as api:
        yield SimpleNamespace(url=url, address=address, api=api, early=early, steps=steps)
