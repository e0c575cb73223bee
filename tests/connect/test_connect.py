"""The files in connectors/, on a real Connect worker and a real PostgreSQL, through to SQL on a snapshot.

The worker is started with the command, environment and health check that compose/compose.yaml gives it.
"""

import json
import socket
import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

import psutil
import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.broker.ports import HOST, free_ports
from chronograph.cli import app
from chronograph.cli.target import load
from tests.connect.postgres import PASSWORD, USER, running_postgres
from tests.connect.stack import Service
from tests.support.workers import ROOT, Workers, eventually

FILE, COMMANDS, INGRESS, SINK = (
    ROOT / "connectors" / f"{name}.json"
    for name in ("file-commands", "postgres-commands", "postgres-ingress", "changes-file")
)


class Outcome(NamedTuple):
    stdout: str
    stderr: str
    error: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


def run(url, *arguments, fails=False, **values):
    blanks = [f"--set={name}={value}" for name, value in values.items()]
    done = CliRunner().invoke(app, ["connect", *map(str, arguments), *blanks], env={"CHRONOGRAPH_CONNECT": url})
    if done.exception and not (fails and isinstance(done.exception, cg.ChronographError)):
        raise done.exception
    assert bool(done.exception) == fails, done.output
    outcome = Outcome(done.stdout, done.stderr, str(done.exception or ""))
    assert PASSWORD not in "".join(outcome)
    return outcome


@pytest.fixture(scope="module")
def service(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    service = Service("connect", folder, {"19092": kafka.ports[0]}, CONNECT_SECRET_POSTGRES=PASSWORD)
    worker = service.start()
    try:
        service.wait_healthy()
        yield service
        children = psutil.Process(worker.pid).children(recursive=True)
        worker.terminate()
        assert worker.wait(30) == 0
        assert not [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]
        assert PASSWORD not in worker.output + (service.folder / "connect.log").read_text()
    finally:
        worker.end()


@pytest.fixture(scope="module")
def cli(service):
    return lambda *arguments, **options: run(service.environment["CHRONOGRAPH_CONNECT"], *arguments, **options)


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as database:
        database((ROOT / "examples" / "shop.sql").read_text())
        yield database


@pytest.fixture(scope="module")
def login(postgres):
    return {"host": HOST, "port": postgres.port, "database": "postgres", "user": USER}


@pytest.fixture(scope="module")
def g(kafka, tmp_path_factory):
    graph, _ = load(str(ROOT / "examples" / "shop.py"), None)
    with graph.connect(kafka.url) as connection, Workers(tmp_path_factory.mktemp("workers")) as workers:
        workers.thread(graph, kafka.url)
        yield connection


@pytest.fixture
def silent_port():
    """Ours, with nothing listening."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


def becomes(g, query, expected):
    """No call waits for Connect, so ask until the rows are there. A failed step raises."""
    deadline = time.monotonic() + 60
    while True:
        g.settle()
        if (found := g.snapshot().sql(query).fetchall()) == expected or time.monotonic() > deadline:
            break
        time.sleep(0.3)
    assert found == expected


def review(customer, product, stars):
    return json.dumps({"type": "Review", "customer": customer, "product": product, "stars": stars})


def test_the_worker_listens_on_loopback_only(service):
    children = psutil.Process(service.process.pid).children(recursive=True)
    listening = {each.laddr for child in children for each in child.net_connections() if each.status == "LISTEN"}
    assert listening == {(HOST, service.ports["8083"])}


def test_a_file_becomes_commands_once(cli, g, tmp_path):
    file = tmp_path / "reviews.jsonl"
    values = {"graph": "shop", "file": file, "address": "inbox/reviews"}
    stars = "select source, target, (props->>'stars')::int, count from edges where label = 'reviewed_by' order by all"
    file.write_text(f"{review(101, 'kettle', 5)}\n{review(102, 'théière', 2)}\n")
    assert "Valid: shop-file." in cli("validate", FILE, **values).stderr
    assert "shop-file" not in cli("list").stdout

    assert [row["state"] for row in cli("apply", FILE, "--json", **values).rows] == ["RUNNING", "RUNNING"]
    first = [("product/kettle", "customer/101", 5, 1), ("product/théière", "customer/102", 2, 1)]
    becomes(g, stars, first)
    assert "Unchanged" in cli("apply", FILE, **values).stderr
    (row,) = (row for row in cli("list", "--json").rows if row["name"] == "shop-file")
    assert list(row.values()) == ["shop-file", "source", "FileStreamSourceConnector", "RUNNING", 1, 0]

    cli("delete", "shop-file")
    with file.open("a") as output:
        print(review(103, "toaster", 4), file=output)
    cli("apply", FILE, **values)
    becomes(g, stars, [*first, ("product/toaster", "customer/103", 4, 1)])

    cli("delete", "shop-file", "--forget")
    cli("apply", FILE, **values)
    becomes(g, "select lines from inbox", [(6,)])
    cli("delete", "shop-file")


def test_a_table_is_mirrored_as_commands(postgres, login, cli, g):
    customers = "select key, name, credit::decimal(12, 2) from customer where key::int < 10 order by key"
    referrals = "select source, target, count from edges where label = 'referred_by' order by all"
    postgres("insert into customers values (1, 'Acme', 1234567890.10, null), (2, 'Bäckerei', null, 1), (3, 'C', 0, 1)")
    cli("apply", COMMANDS, graph="shop", table="public.customers", kind="customer", message="CustomerRow", **login)
    becomes(g, customers, [("1", "Acme", Decimal("1234567890.10")), ("2", "Bäckerei", None), ("3", "C", 0)])
    becomes(g, referrals, [("customer/2", "customer/1", 1), ("customer/3", "customer/1", 1)])
    before = g.snapshot()

    postgres("""
        insert into customers values (4, 'D', -0.05, 2);
        select pg_logical_emit_message(true, 'audit', 'no row');
        update customers set credit = 7 where id = 2;
        update customers set referrer = 2, credit = null where id = 1;
        delete from customers where id = 3;
        update customers set id = 5 where id = 4;
    """)
    becomes(g, customers, [("1", "Acme", None), ("2", "Bäckerei", 7), ("5", "D", Decimal("-0.05"))])
    pairs = [("customer/1", "customer/2"), ("customer/2", "customer/1"), ("customer/5", "customer/2")]
    becomes(g, referrals, [(*pair, 1) for pair in pairs])
    assert before.state("customer/3").name == "C"
    assert [step.state is None for step in g.history("customer/3")] == [False, True]

    cli("delete", "shop-customer")
    postgres("delete from customers where id = 5")
    committed = datetime.now(UTC)
    cli("apply", COMMANDS, graph="shop", table="public.customers", kind="customer", message="CustomerRow", **login)
    becomes(g, referrals, [(*pair, 1) for pair in pairs[:2]])
    inserted, deleted = g.history("customer/5")
    assert inserted.time <= deleted.time <= committed
    assert not g.dead_letters()
    cli("delete", "shop-customer")


def test_a_table_is_mirrored_through_ingress(postgres, login, cli, g):
    purchases = """
        select key, state->>'total', state->>'placed', target, count
        from vertices left join edges on source = id where kind = 'purchase' order by key
    """
    noon = "2024-03-01T12:00:00+00:00"
    postgres(f"""
        insert into customers (id, name) values (11, 'E'), (12, 'F');
        insert into purchases values (1, 11, 19.99, '2024-03-01 13:00+01'), (2, 11, 5, '{noon}'), (3, 12, 1, '{noon}');
    """)
    cli("apply", INGRESS, prefix="erp", tables="public.purchases", **login)
    rows = [("1", "19.99", "customer/11"), ("2", "5.00", "customer/11"), ("3", "1.00", "customer/12")]
    becomes(g, purchases, [(key, total, noon, customer, 1) for key, total, customer in rows])

    postgres(f"""
        update purchases set total = 20.01 where id = 1;
        update purchases set customer = 12 where id = 2;
        delete from purchases where id = 3;
        insert into purchases values (4, 12, 0.30, '{noon}');
    """)
    rows = [("1", "20.01", "customer/11"), ("2", "5.00", "customer/12"), ("4", "0.30", "customer/12")]
    becomes(g, purchases, [(key, total, noon, customer, 1) for key, total, customer in rows])
    assert not g.dead_letters()
    cli("delete", "erp-postgres")


def test_a_failed_sink_tells_its_cause_and_then_writes_every_step(cli, g, tmp_path):
    g.send("inbox/sink", json.loads(review(104, "lamp", 3)))
    g.settle()
    absent, file = tmp_path / "absent" / "changes.jsonl", tmp_path / "later" / "changes.jsonl"
    assert str(absent) in cli("apply", SINK, graph="shop", file=absent, fails=True).error
    checked = cli("check", "--json", fails=True)
    assert "task 0 of 'shop-changes' has failed" in checked.error
    assert "NoSuchFileException" in checked.error
    assert "\tat " not in next(row["cause"] for row in checked.rows if row["state"] == "FAILED")

    assert "differs in file; pass --replace" in cli("apply", SINK, graph="shop", file=file, fails=True).error
    assert str(file) in cli("apply", SINK, "--replace", graph="shop", file=file, fails=True).error
    file.parent.mkdir()
    cli("restart", "shop-changes")
    cli("check", "shop-changes")

    steps = sorted(g.snapshot().sql("select vertex, version from events").fetchall())
    eventually(lambda: file.read_bytes().count(b"\n") >= len(steps), what="the sink's last line")
    changes = [json.loads(line) for line in file.read_bytes().splitlines()]
    assert sorted((change["vertex"], change["version"]) for change in changes) == steps
    assert [change["state"] for change in changes if change["vertex"] == "inbox/sink"] == [{"lines": 1}]
    cli("delete", "shop-changes")


def test_several_are_applied_at_once_or_not_at_all(cli, g, tmp_path):
    """Each new connector sets off a rebalance, during which Connect turns requests away."""
    values = {"graph": "shop", "file": tmp_path / "empty", "address": "inbox/none"}
    values["file"].touch()
    files = [tmp_path / f"{name}.json" for name in "abc"]
    for file in files:
        file.write_text(FILE.read_text().replace("{{graph}}-file", file.stem))
    (tmp_path / "bad.json").write_text(FILE.read_text().replace("HoistField", "Nothing"))
    assert "'shop-file' is not valid" in cli("apply", *files, tmp_path / "bad.json", fails=True, **values).error
    assert not {row["name"] for row in cli("list", "--json").rows} & set("abc")
    assert [row["state"] for row in cli("apply", *files, "--json", **values).rows] == ["RUNNING"] * 6
    cli("delete", "a", "b", "c")


def test_a_wrong_password_is_found_before_anything_is_created(login, cli):
    arguments = "apply", INGRESS, "--config", "database.password=not-the-password"
    refused = cli(*arguments, prefix="wrong", tables="public.purchases", fails=True, **login)
    assert "password authentication failed" in refused.error
    assert "warning: Connect shows database.password" in refused.stderr
    assert "not-the-password" not in "".join(refused)
    assert "wrong" not in cli("list").stdout


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("batch.size=many", "batch.size: Invalid value many"),
        ("batch.size=${env:CONNECT_SECRET_POSTGRES}", "batch.size: the value of the reference is refused"),
        ("batch.size=${env:PATH}", "Invalid value ${env:PATH}"),
        ("transforms.wrap.type=no.Such", "transforms.wrap.type"),
        ("connector.class=no.Such", "add its plugin to the worker"),
    ],
)
def test_bad_settings_are_named(cli, setting, complaint):
    error = cli("validate", FILE, "--config", setting, graph="shop", file="x", address="a/b", fails=True).error
    assert complaint in error
    assert len(error) < 1000


@pytest.mark.parametrize("command", ["check", "restart", "delete"])
def test_an_unknown_connector(cli, command):
    assert "no such?" in cli(command, "no such?", fails=True).error
    assert "cannot name a connector" in cli(command, "..", fails=True).error


def test_no_connect_there(silent_port):
    error = run(f"http://admin:{PASSWORD}@{HOST}:{silent_port}", "list", fails=True).error
    assert f"no Kafka Connect answers at http://{HOST}:{silent_port} " in error
    assert "must be like" in run(f"admin:{PASSWORD}@{HOST}:{silent_port}", "list", fails=True).error


def test_a_worker_that_cannot_start_says_why(service, kafka, silent_port, tmp_path):
    def start(url, port=None):
        port = port or free_ports(1)[0]
        return run("", "worker", "--url", url, "--port", port, "--log", tmp_path / "log", fails=True).error

    assert "needs Kafka" in start("shop.chronograph")
    assert "No Kafka answers" in start(f"kafka://{HOST}:{silent_port}")
    assert "Cannot listen" in start(kafka.url, service.ports["8083"])
