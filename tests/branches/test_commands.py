import json

import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from tests.support.bank import Deposit, Transfer, balances, bank

MENDED = """
import chronograph as cg
from tests.support.bank import Account

graph = cg.Graph("bank")

@graph.behavior
def account(v: cg.Vertex[Account], msg) -> None:
    v.state.balance += 100

def nothing(command):
    return []
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mended.py").write_text(MENDED)
    with bank().connect() as g:
        g.ask("account/a", Deposit(5))
        g.snapshot().save("start")
        g.send("account/a", Transfer("account/b", 2))
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_branch(run):
    assert "'trial' at other.db, with effects off" in run("branch bank trial --at start --to other.db").stderr
    with cg.connect("trial", "other.db") as trial:
        assert balances(trial) == {"a": 5}
    with pytest.raises(cg.InvalidValue, match="already"):
        run("branch bank bank")


def test_replay_prints_the_difference(run):
    def patches(line):
        done = run(f"replay {line} --since start --json")
        rows = map(json.loads, done.stdout.splitlines())
        return {row["vertex"]: row["patch"][0].get("value") for row in rows if row["type"] == "vertex"}

    assert patches("bank fixed --code mended.py") == {"account/a": 105, "account/b": None}
    assert patches("tests.support.bank dropped --edit mended.py:nothing") == {"account/a": 5, "account/b": None}
    assert "2 steps carried over, 0 run" in run("replay bank same --since start").stderr
    for spec, words in ("mended.py", "like edits.py:refund"), ("mended.py:absent", "no function absent"):
        with pytest.raises(cg.ChronographError, match=words):
            run(f"replay bank other --edit {spec}")
