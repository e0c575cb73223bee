"""`chronograph control`."""

import json
import threading

import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from chronograph.cli.serve import _bounds

SHOP = """
import chronograph as cg

graph = cg.Graph("shop", 2, params={"step": 1})


@graph.behavior
def till(v, msg):
    v.state["sum"] = v.state.get("sum", 0) + v.params["step"]


@graph.behavior(kind="till", version=2)
def generous(v, msg):
    v.state["sum"] += 1000


@graph.operation
class Where(cg.Operation):
    address: str

    def at_shard(self, shard):
        return shard.state(self.address)
"""


@pytest.fixture
def cli(tmp_path, monkeypatch):
    (tmp_path / "tills.py").write_text(SHOP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHRONOGRAPH_URL", "")  # So that what `worker --url` sets is undone.
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def rows(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_command(cli):
    def control(*arguments):
        result = cli("control", "tills.py", *arguments)
        assert result.exit_code == 0, result.output
        return result

    assert control("set", "step", "-5", "--reason", "refunds").stderr == "step is -5 on every shard.\n"
    cli("send", "tills.py", "till/a", "null")
    control("pause")
    assert "The graph is paused. `chronograph control shop resume`" in cli("status", "shop", "--seconds", "0").stdout
    assert all(row["paused"] for row in rows(cli("status", "shop", "--seconds", "0", "--json")))
    assert "is paused" in cli("send", "tills.py", "till/a", "null").stderr
    assert rows(cli("get", "shop", "till/a", "--json"))[0]["state"] == {"sum": -5}
    control("resume")
    assert "paused" not in cli("status", "shop", "--seconds", "0").stdout
    control("switch", "till", "2")
    cli("send", "tills.py", "till/a", "null")
    control("rescale", "3")
    control("move", "till/a", "2")
    control("checkpoint")
    assert rows(control("run", "Where", '{"address": "till/a"}')) == [[None, None, {"sum": 990}]]

    log = rows(cli("control", "shop", "log", "--json"))
    names = ["Set", "Pause", "Resume", "Switch", "Rescale", "Move", "Checkpoint", "Where"]
    assert [(row["name"].removeprefix("cg."), row["status"]) for row in log] == [(name, "done") for name in names]
    assert (log[0]["details"], log[0]["reason"]) == ({"name": "step", "value": -5}, "refunds")
    assert [line.split()[0] for line in control("log", "--last", "1").stdout.splitlines()[::2]] == [
        "number",
        str(log[-1]["number"]),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["control", "shpo", "pause"], "there is no graph named 'shpo'"),
        (["control", "shop", "pause"], "no worker runs"),
        (["control", "shop", "run", "Where"], "pass its Python file"),
        (["control", "tills.py", "run", "When"], "it has Where"),
        (["control", "tills.py", "run", "Where", '{"address": 1}'], "do not fit Where"),
        (["control", "tills.py", "set", "name", "text"], "the value is not valid JSON"),
        (["control", "tills.py", "move", "till/a", "7"], "there is no shard 7"),
        (["control", "tills.py", "switch", "till", "3"], "no version 3"),
        (["control", "tills.py", "rescale", "1"], "cannot take any away"),
        (["worker", "tills.py", "--url", "shop.chronograph", "--scale", "1:4"], "no option of a worker on a file"),
    ],
)
def test_mistakes(cli, arguments, words):
    cli("send", "tills.py", "till/a", "null")
    with pytest.raises(cg.ChronographError, match=words):
        cli(*arguments)


@pytest.mark.parametrize("scale", ["4", "0:4", "3:2", "a:b"])
def test_wrong_bounds(scale):
    with pytest.raises(cg.InvalidValue, match="like 1:4"):
        _bounds(scale)


def test_a_long_wait_says_what_is_in_the_way(cli, monkeypatch):
    graph, gate, notes = cg.Graph("slow", 1), threading.Event(), []
    graph.behavior(lambda v, msg: gate.wait(), kind="job")
    graph.step_timeout = 600
    monkeypatch.setattr("chronograph.cli.control._NOTICE_SECONDS", 0.05)
    monkeypatch.setattr("chronograph.cli.output.note", lambda text: (notes.append(text), gate.set()))
    with graph.connect("slow.chronograph") as g:
        g.send("job/1", None)
        g.flush()
        assert cli("control", "slow", "checkpoint").exit_code == 0
    assert "earlier commands go first" in notes[0]
    assert notes[-1] == "Every shard has written a checkpoint."
