"""What the command line tells a newcomer: its help, and its answers to common mistakes."""

import re
import shlex
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from tests.support.bank import bank
from tests.support.workers import ROOT


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHRONOGRAPH_URL", "")


def run(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False, terminal_width=78)


def test_the_version():
    assert run("--version").stdout == f"chronograph {version('chronograph')}\n"


@pytest.mark.parametrize("line", ["--help", "control --help", "control pause --help", "connect --help"])
def test_no_summary_is_cut_short(line):
    summaries = run(line).stdout.partition("Commands:\n")[2].splitlines()
    assert summaries and not [summary for summary in summaries if summary.endswith("...")]


def test_the_manual_lists_the_commands_as_the_help_does():
    listed = re.findall(r"^\| `([a-z-]+)", (ROOT / "docs" / "command-line.md").read_text(), re.MULTILINE)
    assert listed == list(typer.main.get_command(app).commands)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ui none --host ''", "--host is empty; pass 127.0.0.1"),
        ("connect worker --bind ''", "--bind is empty; pass 127.0.0.1"),
        ("control pause bank", "chronograph control bank pause"),
        ("get kept.chronograph a/b", "name, and --url kept.chronograph"),
        ("get ./kept.chronograph a/b", "name, and --url ./kept.chronograph"),
        ("get ./missing a/b", "there is no module ./missing"),
        ("worker ''", "there is no module"),
    ],
)
def test_a_mistake_is_named(line, words, tmp_path):
    (tmp_path / "kept.chronograph").touch()
    with pytest.raises(cg.ChronographError, match=re.escape(words)):
        run(line)


def test_a_send_that_creates_a_graph_says_so():
    assert "no graph named 'bnak'" in run("send bnak account/a 1").stderr
    assert "no graph named" not in run("send bnak account/a 1").stderr


def test_a_branch_prints_a_command_that_reaches_it():
    with cg.connect("people") as g:
        g.put("person/a", {})
        g.settle()
    assert "Workers: 0" in run(run("branch people trial").stderr.partition("To see it: chronograph")[2]).stdout


def test_a_dead_letter_shows_its_message_as_json():
    with bank("vault").connect() as g:
        g.send("account/a", {"type": "Deposit", "amout": 5})
        g.settle(strict=False)
    shown = run("dead-letters vault 0").stdout
    assert '{"type":"Deposit","amout":5}' in shown and "None" not in shown.partition("\n\n")[0]


def test_a_pruned_history_is_not_called_empty():
    with cg.connect("people") as g:
        g.put("person/a", {})
        g.settle()
        g.prune(g.snapshot())
    assert "no step since the horizon; 1 came before it" in run("history people person/a").stderr
