"""One file, many processes, one runner."""

import sqlite3
import subprocess
import sys

import pytest

import chronograph as cg
from tests.support.bank import Account, Deposit, Transfer, balances, bank
from tests.support.workers import ROOT


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bank.chronograph"


def test_the_file_outlives_its_connection(path):
    with bank().connect(path) as g:
        g.send("account/a", Deposit(10))
        g.send("account/a", Transfer("account/b", 3))
    with cg.connect("bank", path) as g:
        assert g.get(["account/a", "account/b"]) == [{"balance": 7}, {"balance": 3}]
    with bank().connect(path) as g:
        assert g.ask("account/b", Deposit(1)) == 4


def test_the_default_is_a_file_named_after_the_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bank().connect().close()
    assert (tmp_path / "bank.chronograph").exists()
    monkeypatch.setenv("CHRONOGRAPH_URL", str(tmp_path / "other"))
    bank().connect().close()
    assert (tmp_path / "other").exists()


def test_another_process_sends_and_reads_while_one_runs(path):
    script = f"""
import chronograph as cg
with cg.connect("bank", {str(path)!r}) as g:
    g.send("account/a", {{"type": "Transfer", "to": "account/b", "amount": 3}})
    g.settle()
    print(g.ask("account/b", {{"type": "Deposit", "amount": 1}}), g.snapshot().state("account/a"))
"""
    with bank().connect(path) as g:
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
        assert done.stdout == "4 {'balance': -3}\n", done.stderr
        assert balances(g) == {"a": -3, "b": 4}


def test_a_second_runner_is_refused_even_by_another_path(path, tmp_path):
    with bank().connect(path) as g:
        (tmp_path / "link").symlink_to(path)
        with pytest.raises(cg.AlreadyRunning, match="run=False"):
            bank().connect(tmp_path / "link")
        with bank().connect(path, run=False) as beside:
            beside.send("account/a", Deposit(2))
            assert beside.get("account/a") == Account(2)
        assert g.get("account/a") == Account(2)
    bank().connect(path).close()


def test_two_graphs_share_a_file(path):
    with bank("one").connect(path) as one, bank("two").connect(path) as two:
        assert (one.ask("account/a", Deposit(1)), two.ask("account/a", Deposit(2))) == (1, 2)


def test_settle_says_that_code_is_needed_and_the_commands_wait(path):
    with cg.connect("bank", path) as g:
        g.send("account/a", {"type": "Deposit", "amount": 5})
        with pytest.raises(cg.NeedsCode, match="no worker runs the behaviours of 'bank'"):
            g.settle()
    with bank().connect(path) as g:
        g.settle()
        assert g.get("account/a") == Account(5)
    with cg.connect("bank", path) as g:
        g.settle()  # Nothing waits.
        g.put("account/a", {"balance": 1})
        with pytest.raises(cg.NeedsCode):
            g.settle()


def test_reading_a_missing_graph_creates_nothing(path):
    with cg.connect("bank", path) as g, pytest.raises(cg.NotFound, match="no graph named 'bank'"):
        g.snapshot()
    assert not list(path.parent.glob("bank*"))


def test_other_files_are_left_alone(path):
    path.write_text("a,b\n" * 100)
    with pytest.raises(cg.LogDamaged, match="not a Chronograph file"):
        bank().connect(path)
    assert path.read_text() == "a,b\n" * 100
    path.unlink()
    sqlite3.connect(path).execute("create table mine (a)").connection.close()
    with pytest.raises(cg.LogError, match="other program's SQLite database"):
        bank().connect(path)


@pytest.mark.parametrize("url", ["localhost:9092", "http://localhost", "kafka://", "kafka://user:secret@host:1"])
def test_a_misspelt_url_is_not_taken_for_a_file(url):
    with pytest.raises(cg.InvalidValue, match="kafka://") as refusal:
        bank().connect(url)
    assert "secret" not in str(refusal.value)


def test_a_script_that_forgets_to_close_loses_nothing(path):
    script = f"""
from tests.support.bank import Deposit, bank
g = bank().connect({str(path)!r})
for _ in range(50_000):
    g.send("account/a", Deposit(1))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    with bank().connect(path) as g:
        g.settle()
        assert balances(g) == {"a": 50_000}
