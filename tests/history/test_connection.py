"""The whole way, on both logs: commands in through a connection, and history out."""

from typing import Any

import chronograph as cg

from .world import Account, Pay, account


def test_a_connection_reads_the_present_and_the_past(connect: Any, name: str, url: str) -> None:
    graph = cg.Graph(name, partitions=3)
    graph.behavior(account)
    g = connect(graph)
    g.send("account/a", Pay(5, ("account/b", "account/c")))
    g.link("account/a", "city/x", "lives in", {"since": 2020})
    g.settle()
    first = g.snapshot()
    first.save("first")
    g.send("account/c", Pay(2))
    g.settle()

    assert g.snapshot().state("account/c") == Account(7)
    assert g.snapshot(at=first.at).steps == first.steps
    assert [(step.sender, step.state) for step in g.history("account/c")] == [
        ("account/b", {"balance": 5}),
        (None, {"balance": 7}),
    ]
    with cg.connect(name, url) as bare:
        saved = bare.snapshot("first")
        assert saved.sql("select key, balance from account where balance > 0").fetchall() == [("c", 5)]
        assert saved.sql("select target, props.since::int from edges").fetchall() == [("city/x", 2020)]
        assert saved.sql("from in_flight").fetchall() == []
