import json

import networkx as nx
import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from tests.support.bank import Deposit, Transfer, bank


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with bank().connect() as g:
        g.ask("account/a", Deposit(5))
        g.snapshot().save("start")
        g.send("account/a", Transfer("account/b", 2), time="2020-01-01")

    def run(command, *arguments):
        result = CliRunner().invoke(app, [command, "bank", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [json.loads(line) if "--json" in arguments else line for line in result.stdout.splitlines()]

    return run


def test_snapshot(run):
    assert [row["steps"] for row in run("snapshot", "now", "--json")] == [3]
    run("snapshot", "copy", "--at", "start")
    run("snapshot", "start", "--delete")
    assert [(row["name"], row["steps"]) for row in run("snapshot", "--json")] == [("copy", 1), ("now", 3)]
    with pytest.raises(cg.InvalidValue, match="name the snapshot to delete"):
        run("snapshot", "--delete")


def test_diff_and_trace(run):
    changes = run("diff", "start", "--json")
    assert [(row["change"], row["type"], row["vertex"]) for row in changes] == [
        ("added", "vertex", "account/b"),
        ("changed", "vertex", "account/a"),
        ("added", "edge", "account/a"),
    ]
    assert changes[1]["patch"] == [{"op": "replace", "path": "/balance", "value": 3}]
    assert run("trace", "account/a", "2") == [
        '● account/a v2  {"type":"Transfer","to":"account/b","amount":2}  (from outside)',
        '  └─ account/b v1  {"type":"Deposit","amount":2}',
    ]
    assert [row["depth"] for row in run("trace", "account/b", "--json")] == [-1, 0]


def test_export(run, tmp_path):
    run("export", "out")
    run("export", "out", "--format", "csv", "--at", "start")
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert len((tmp_path / "out" / "vertices.csv").read_text().splitlines()) == 2
    for options, edges in [
        (["--as-of", "2019-01-01"], 0),
        (["--start", "2020-01-01", "--label", "paid"], 1),
        (["--kind", "city"], 0),
    ]:
        run("export", "g.graphml", "--overwrite", *options)
        assert nx.read_graphml("g.graphml").size() == edges
