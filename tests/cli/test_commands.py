"""The command line, run as users run it."""

import subprocess
import sys
from datetime import UTC, datetime

import chronograph as cg
from chronograph.broker.ports import free_ports
from tests.support.workers import eventually

DEPOSIT = '{"type": "Deposit", "amount": 5}'
TRANSFER = '{"type": "Transfer", "to": "account/bob", "amount": 2}'


def test_a_worker_and_every_command(cli, url, name, workers, monkeypatch):
    monkeypatch.setenv("CHRONOGRAPH_URL", url)
    worker = workers.process("tests.support.bank", url, GRAPH_NAME=name)
    eventually(lambda: "Running" in worker.output)
    cli("send", name, "account/alice", DEPOSIT, "--wait", "--time", "2020-01-01")
    before = datetime.now(UTC).isoformat()
    assert cli("ask", name, "account/alice", TRANSFER).stdout == "3\n"
    with cg.connect(name, url) as g:  # The answer may come before the transfer has arrived.
        eventually(lambda: g.get("account/bob"))
    assert cli.rows("get", name, "account/bob", "account/none") == [
        {"id": "account/bob", "state": {"balance": 2}},
        {"id": "account/none", "state": None},
    ]
    query = "select key, balance from account order by key"
    assert cli("sql", name, query).stdout == "key    balance\n-----  -------\nalice        3\nbob          2\n"
    assert cli.rows("sql", name, "select id, state from vertices", "--at", before) == [
        {"id": "account/alice", "state": {"balance": 5}}
    ]
    first, second = cli.rows("history", name, "account/alice")
    assert (first["time"], second["state"]) == ("2020-01-01T00:00:00Z", {"balance": 3})
    shards = cli.rows("status", name, "--seconds", "0.1")
    assert sum(shard["steps"] for shard in shards) == 3
    assert all(shard["owner"] and not shard["lag"] for shard in shards)
    assert {row["topic"]: row["safe"] for row in cli.rows("topics", name)}[f"{name}.events"] is True
    worker.terminate()
    assert worker.wait(30) == 0


def test_with_code_at_hand_an_embedded_graph_runs_at_once(cli):
    cli("send", "bank.py", "account/alice", DEPOSIT)
    cli("send", "bank", "account/alice", DEPOSIT)
    (cli.folder / "bank.py").write_text("import chronograph as cg\ncg.Graph('x')\nraise SystemExit('reading ran this')")
    assert cli.rows("sql", "bank", "select sum(balance) as total from account") == [{"total": 10}]


def test_dead_letters_are_listed_and_sent_again(cli):
    assert "unknown field `amout`" in cli.fails("send", "bank.py", "account/a", '{"type": "Deposit", "amout": 5}')
    assert "no behaviour" in cli.fails("send", "bank.py", "vault/a", DEPOSIT)
    wrong, unknown = cli.rows("dead-letters", "bank")
    assert (wrong["cause"], unknown["cause"], wrong["message"]["amout"]) == ("wrong message", "unknown kind", 5)
    assert "vault/a" in cli("dead-letters", "bank", unknown["id"]).stdout
    cli("dead-letters", "bank.py", wrong["id"], "--resend", "--message", DEPOSIT)
    with (cli.folder / "bank.py").open("a") as code:
        code.write("\ngraph.behavior(account, kind='vault')\n")
    cli("dead-letters", "bank.py", "--resend")
    assert [row["state"] for row in cli.rows("get", "bank", "account/a", "vault/a")] == [{"balance": 5}] * 2
    assert cli.rows("dead-letters", "bank") == []


def test_errors_name_the_cause(cli):
    assert "no graph named 'bnak'" in cli.fails("sql", "bnak", "select 1")
    assert "no file nowhere.py" in cli.fails("worker", "nowhere.py")
    assert "not valid JSON" in cli.fails("send", "bank.py", "account/a", "{type: Deposit}")
    assert "kind/key" in cli.fails("send", "bank.py", "alice", DEPOSIT)
    assert "acount" in cli.fails("sql", "bank", "select * from acount")
    assert "ISO 8601" in cli.fails("sql", "bank", "select 1", "--at", "yesterday")
    assert not list(cli.folder.glob("bnak*"))


def test_text_cannot_steer_the_terminal(cli):
    with cg.connect("odd", cli.folder / "odd.chronograph") as g:
        g.put("x/\x1b[2J\n[bold]", {})
    assert cli("sql", "odd", "select id from vertices").stdout.splitlines()[2] == r"x/\u001b[2J\n[bold]"


def test_the_demo_shows_the_present_the_past_and_a_history(cli, url):
    printed = cli("demo", *(["--url", url] if "kafka" in url else [])).stdout
    now, past = (printed.split("depot  crates\n")[part].splitlines()[1:7] for part in (1, 2))
    assert sum(int(line.split()[1]) for line in now) == 3000
    assert {line.split()[1] for line in past} == {"500"} != {line.split()[1] for line in now}
    assert "The history of depot/oslo" in printed


def test_the_kafka_command_serves_until_stopped(workers, name):
    (port,) = free_ports(1)
    broker = workers.run("-m", "chronograph", "kafka", "--port", port)
    eventually(lambda: f"CHRONOGRAPH_URL=kafka://127.0.0.1:{port}" in broker.output, 120)
    with cg.Graph(name, 1).connect(f"kafka://127.0.0.1:{port}") as g:
        assert g.status()[0].steps == 0
    broker.terminate()
    assert broker.wait(60) == 0


def test_help_imports_nothing_heavy():
    script = "import sys, chronograph.cli; print(*{'duckdb', 'faust', 'pyarrow', 'confluent_kafka'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "\n"
