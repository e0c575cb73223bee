"""`g.load` and `chronograph load`, from a file to the graph."""

import json
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from typer.testing import CliRunner

import chronograph as cg
from chronograph.cli import app
from chronograph.gateway.files import spool

MAIL = "from,to,sent\nana,bo,2024-01-16 08:00\nana,bo,2024-01-01 09:00\nbo,cy,2024-01-08 00:00\n"
LATER = "cy,ana,2024-01-23 12:00\n"


@pytest.fixture
def mail(tmp_path):
    (tmp_path / "mail.csv").write_text(MAIL)
    return tmp_path / "mail.csv"


def one(snapshot, query):
    (row,) = snapshot.sql(query).fetchall()
    return row


def test_the_same_rows_load_once(url, name, mail):
    with cg.connect(name, url) as g:
        assert g.load(mail, "from", "to", "sent").loaded == 3
    with cg.connect(name, url) as g:
        mail.write_text(MAIL.replace(",", ";"))
        repeat = g.load(mail, 1, 2, 3)
        assert (repeat.rows, repeat.loaded) == (3, 0)
        assert g.load(mail, 1, 2, 3, again=True).loaded == 3
        assert g.load(mail, 1, 2, 3, source_kind="person", target_kind="inbox", label="wrote").loaded == 3
        assert g.snapshot().sql("select source, target, label, count from edges order by all").fetchall() == [
            ("node/ana", "node/bo", "", 4),
            ("node/bo", "node/cy", "", 2),
            ("person/ana", "inbox/bo", "wrote", 2),
            ("person/bo", "inbox/cy", "wrote", 1),
        ]


def test_a_file_that_has_grown_loads_its_new_rows(url, name, mail):
    with cg.connect(name, url) as g:
        for text, loaded in (MAIL, 3), (MAIL + LATER, 1), (MAIL + 3 * LATER, 2), (MAIL + LATER, 0):
            mail.write_text(text)
            assert g.load(mail, 1, 2, 3).loaded == loaded
        assert one(g.snapshot(), "select count(*) from edge_events") == (6,)
        mail.write_text(MAIL + 4 * LATER)
        assert g.load(mail, 1, 2, 3, again=True).loaded == 7


def test_without_times_the_same_first_rows_may_be_new():
    with cg.connect("g", ":memory:") as g:
        tables = [pa.table({"a": ["x"] * rows, "b": ["y"] * rows}) for rows in (1, 2, 3)]
        g.load(tables[0], "a", "b")
        with pytest.raises(cg.InvalidValue, match=r"up to number 1 equal .* --grown .* --again"):
            g.load(tables[1], "a", "b")
        assert g.load(tables[1], "a", "b", grown=True).loaded == 1
        assert g.load(tables[2], "a", "b", again=True).loaded == 3
        assert one(g.snapshot(), "select count from edges") == (5,)


def test_a_file_that_grew_after_its_load_was_interrupted(mail, monkeypatch):
    def interrupt(self, name):
        raise KeyboardInterrupt

    with cg.connect("g", ":memory:") as g:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(type(g), "_settle_slice", interrupt)
            g.load(mail, 1, 2, 3, snapshot_every="7d")
        mail.write_text(MAIL + LATER)
        result = g.load(mail, 1, 2, 3, snapshot_every="7d")
        assert (result.loaded, result.snapshots) == (4, [saved.name for saved in g.snapshots()])
        assert [one(g.snapshot(each), "select count(*) from events")[0] for each in result.snapshots] == [1, 2, 3, 4]


@pytest.mark.parametrize("new", ["01067", "A7"])
def test_a_new_row_that_turns_a_column_into_text_loads_no_old_one_again(tmp_path, monkeypatch, new):
    path, old = tmp_path / "moves.csv", "from,to,sent,zip\nana,bo,2024-01-01,10115\n"
    with cg.connect("g", ":memory:") as g:
        path.write_text(old)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(type(g), "_settle_slice", lambda *_: 1 / 0)
            g.load(path, 1, 2, 3)
        path.write_text(f"{old}bo,cy,2024-01-02,{new}\n")
        with pytest.raises(cg.InvalidValue, match="interrupted, and the rest change a column's type"):
            g.load(path, 1, 2, 3)
        for text, loaded in (old, 1), (path.read_text(), 1), (path.read_text(), 0):
            path.write_text(text)
            assert g.load(path, 1, 2, 3).loaded == loaded
        assert g.snapshot().sql("select count, props from edges order by source").fetchall() == [
            (1, '{"zip":10115}'),
            (1, f'{{"zip":"{new}"}}'),
        ]
        path.write_text(path.read_text().replace("10115", "10117") + f"cy,ana,2024-01-03,{new}\n")
        assert g.load(path, 1, 2, 3).loaded == 3


def test_a_late_row_of_a_grown_file_makes_no_snapshot_of_a_time_that_the_graph_is_past(mail):
    with cg.connect("g", ":memory:") as g:
        g.load(mail, 1, 2, 3, snapshot_every="7d")
        mail.write_text(MAIL + "cy,bo,2023-12-30 00:00\n" + LATER)
        names = g.load(mail, 1, 2, 3, snapshot_every="7d").snapshots
        counts = {name: one(g.snapshot(name), "select count(*) from events")[0] for name in names}
    assert counts == {"2024-01-20": 4, "2024-01-27": 5}


def test_a_name_that_is_taken_stops_a_load_before_it_finishes_an_earlier_one(mail):
    with cg.connect("g", ":memory:") as g:
        g.load(mail, 1, 2, 3, snapshot_every="7d")
        mail.write_text(MAIL + "cy,bo,2024-01-17 00:00\n")
        with g.branch("early", "2024-01-08") as branch:
            with pytest.raises(cg.InvalidValue, match=r"'2024-01-22' already.*Nothing was loaded"):
                branch.load(mail, 1, 2, 3, snapshot_every="7d")
            branch.settle()
            assert (branch.snapshot().count_edges(), list(branch.snapshots())) == (1, [])


class Invoice(cg.State):
    amount: Decimal = Decimal(0)
    sent: datetime | None = None
    due: date | None = None


NOON, DUE = datetime(2024, 7, 15, 12), date(2024, 8, 1)
UTC_NOON = NOON.replace(tzinfo=UTC)


def invoices():
    graph = cg.Graph("g", 1)

    @graph.behavior
    def invoice(v: cg.Vertex[Invoice], msg): ...

    return graph.connect(":memory:")


def test_typed_input_keeps_its_nulls_and_every_digit(tmp_path):
    amount, path = Decimal("12345678901234567.10"), tmp_path / "invoices.jsonl"
    path.write_text(f'{{"id": 1, "sent": "2024-07-15T12:00:00"}}\n{{"id": 1, "sent": null, "amount": {amount}}}\n')
    with invoices() as g:
        g.load(path, key="id", kind="invoice")
        g.load(pa.table({"id": [2, 3], "amount": [amount, Decimal("0.10")]}), key="id", kind="invoice")
        assert g.get([f"invoice/{key}" for key in (1, 2, 3)]) == [*[Invoice(amount)] * 2, Invoice(Decimal("0.1"))]


@pytest.mark.parametrize(
    ("row", "options", "sent"),
    [
        ("1234.50;2024-07-15T12:00:00;2024-08-01", {}, NOON),
        ("1.234,50;15.07.2024 12:00;1 Aug 2024", {}, NOON),
        ("1,234.50;07/15/24 12:00 PM;2024-08-01 00:00", {"time": "sent"}, NOON),
        ("1 234,50;2024-07-15 14:00:00;2024-08-01", {"timezone": "Europe/Oslo"}, UTC_NOON),
        ("1234,50;1721044800;01.08.2024", {"time_format": "dmy"}, "cannot read the time '1721044800'"),
        ("1234,50;1721044800;2024-08-01", {"time": "sent"}, UTC_NOON),
        ("1234,50;2024-07-15T14:00:00;01.08.2024", {"timezone": "Europe/Oslo", "time_format": "%d.%m.%Y"}, UTC_NOON),
        ("1234,50;45488.5;45505", {"time_format": "excel"}, NOON),
        ("1234,50;45488.5;45505", {"time_format": "excel", "timezone": "Africa/Accra"}, UTC_NOON),
        ("123450E-2;;2024-08-01", {}, None),
        ("1234,50;NA;01.08.2024", {"time_format": "dmy"}, None),
        ("1234,50;;01.08.2024", {}, "day or the month first"),
        ("1234,50;;2024-08-01 09:00", {}, "does not fit Invoice"),
        ("1,234;;", {}, "decimal comma or a thousands separator"),
    ],
)
def test_typed_decimals_and_times_are_read_as_people_write_them(tmp_path, row, options, sent):
    path = tmp_path / "invoices.csv"
    path.write_text(f"id;amount;sent;due\n1;{row}\n")
    outcome = pytest.raises(cg.InvalidValue, match=f"line 2: .*{sent}") if isinstance(sent, str) else nullcontext()
    with invoices() as g, outcome:
        g.load(path, key="id", kind="invoice", **options)
        assert repr(g.get("invoice/1")) == repr(Invoice(Decimal("1234.50"), sent, DUE))


def test_a_bad_row_writes_nothing(mail, tmp_path):
    mail.write_text(MAIL + "cy,ana,soon\n")
    with cg.connect("mail", tmp_path / "g") as g, pytest.raises(cg.InvalidValue, match=r"mail\.csv, line 5"):
        g.load(mail, 1, 2, 3)
    assert not (tmp_path / "g").exists()


class Account(cg.State):
    balance: int = 0
    branch: str = ""


class Deposit(cg.Message):
    amount: int
    note: str = ""


def bank(name):
    graph = cg.Graph(name, partitions=2)

    @graph.behavior
    def account(v: cg.Vertex[Account], msg: Deposit):
        assert msg.amount >= 0
        v.state.balance += msg.amount

    return graph


def test_fields_and_messages(connect, name, tmp_path):
    g, path = connect(bank(name)), tmp_path / "rows.csv"
    path.write_text("id,Branch,balance\n007,12,5.0\nbo,13,\n")
    g.load(path, key="id", kind="account")
    assert g.get(["account/007", "account/bo"]) == [Account(5, "12"), Account(0, "13")]
    path.write_text("id,amount,note\n" + "007,2,1\n" * 3000)
    assert g.load(path, key="id", kind="account", message=Deposit).loaded == 3000
    assert g.load(path, key="id", kind="account", message="Deposit").loaded == 0
    path.write_text("id,amount\n007,1\nbo,1.5\n")
    with pytest.raises(cg.InvalidValue, match="line 3: the row does not fit Deposit"):
        g.load(path, key="id", kind="account", message=Deposit)
    path.write_text("id,amount\nbo,-1\nbo,1\n")
    with pytest.raises(cg.StepsFailed, match="1 step failed"):
        g.load(path, key="id", kind="account", message=Deposit)
    assert g.get(["account/007", "account/bo"]) == [Account(6005, "12"), Account(1, "13")]


def test_messages_wait_for_the_code(tmp_path):
    rows, url = pa.table({"id": ["a", "a"], "amount": [2, 3]}), tmp_path / "g"
    with cg.connect("bank", url) as g, pytest.raises(cg.NeedsCode):
        g.load(rows, key="id", kind="account", message="Deposit")
    with bank("bank").connect(url) as g:
        g.load(rows, key="id", kind="account", message=Deposit)
        assert g.get("account/a") == Account(5)


def test_snapshots_by_event_time(url, name, mail):
    with cg.connect(name, url) as g:
        names = g.load(mail, 1, 2, 3, snapshot_every="7d").snapshots
        assert names == ["2024-01-08", "2024-01-15", "2024-01-22"]
        assert [one(g.snapshot(each), "select count(*) from events") for each in names] == [(1,), (2,), (3,)]
        assert g.load(mail, 1, 2, 3, snapshot_every="7d").snapshots == names
        with pytest.raises(cg.InvalidValue, match="snapshot named '2024-01-08' already"):
            g.load(mail, 2, 1, 3, snapshot_every="7d")
        assert g.load(mail, 2, 1, 3, snapshot_every="30d", snapshot_prefix="back ").snapshots == ["back 2024-01-31"]


def test_large_rows_and_a_spool_on_disk(monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 0)
    table = pa.table({"a": ["x"] * 9, "b": range(9), "at": range(9), "text": [str(n) * 600_000 for n in range(9)]})
    with cg.connect("g", ":memory:") as g:
        g.load(table, "a", "b", "at", snapshot_every=6)
        assert one(g.snapshot(), "select count(*), sum(length(props->>'text')) from edges") == (9, 5_400_000)


DIES = """
import os, signal, sys
import chronograph as cg
from chronograph.gateway.files import records
from chronograph.log.embedded.database import Database

records.ROWS_MAX = 40
append, left = Database.append, [int(sys.argv[3])]

def dying(self, entries):
    if any(topic.endswith((".commands", ".events")) for topic, _ in entries):
        if not left[0]:
            append(self, dict(list(entries.items())[:3]) if all(".commands" in t for t, _ in entries) else entries)
            os.kill(os.getpid(), signal.SIGKILL)
        left[0] -= 1
    return append(self, entries)

Database.append = dying
cg.Graph("g").connect(sys.argv[1]).load(sys.argv[2], 1, 2, 3, snapshot_every=500, again=True)
"""


def test_a_killed_load_repeats_nothing_days_later(tmp_path, monkeypatch):
    path, url = tmp_path / "edges.txt", tmp_path / "g"
    path.write_text("".join(f"{number % 53} {number % 7} {number}\n" for number in range(2000)))
    for writes in (0, 5, 6):
        assert subprocess.run([sys.executable, "-c", DIES, url, path, str(writes)]).returncode == -signal.SIGKILL
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 9 * 86400 * 10**9)
    with cg.connect("g", url) as g:
        assert 0 < one(g.snapshot(), "select count(*) from events")[0] < 2000
        names = g.load(path, 1, 2, 3, snapshot_every=500).snapshots
        counts = [one(g.snapshot(each), "select count(*), count(distinct time) from edge_events") for each in names]
        assert counts == [(rows, rows) for rows in (500, 1000, 1500, 2000)]
        assert one(g.snapshot(), "select sum(count) from edges") == (2000,)
        assert not g.dead_letters()


def test_the_command(mail, tmp_path):
    url = str(tmp_path / "g")
    command = ["load", "mail", str(mail), "--source", "from", "--target", "2", "--time", "sent", "--kind", "person"]
    command += ["--timezone", "Asia/Tokyo", "--snapshot-every", "7d", "--url", url, "--json"]
    first, second = (CliRunner().invoke(app, command, catch_exceptions=False) for _ in range(2))
    assert json.loads(first.stdout) == {"rows": 3, "loaded": 3, "snapshots": 3}
    assert json.loads(second.stdout)["loaded"] == 0
    assert "--again" in second.stderr
    with cg.connect("mail", url) as g:
        assert g.history("person/ana")[0].time == datetime(2024, 1, 1, tzinfo=UTC)


def test_a_graph_without_bulk_commands_needs_no_arrays():
    script = (
        "import sys, chronograph as cg\n"
        "with cg.Graph('g').connect(':memory:') as g: g.link('n/a', 'n/b')\n"
        "assert not {'numpy', 'pyarrow'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("file", "columns", "rows", "vertices", "pairs", "earliest"),
    [
        ("debs2016/friendships.dat.gz", (2, 3, 1), 63409, 4139, 63409, 1265214950.015),
        ("edges-asoiaf/asoiaf-all-edges.csv", ("Source", "Target"), 2823, 796, 2823, None),
        ("edges-konect-ucsocial/out.opsahl-ucsocial.gz", (1, 2, 4), 59835, 1899, 20296, 1082008561),
        ("edges-manufacturing-emails/communication.csv.gz", (1, 2, 3), 82927, 167, 5784, 1262454010),
        ("movielens-small/ratings.csv.gz", ("userId", "movieId", "timestamp"), 100836, 610 + 9724, 100836, None),
        ("raphtory-lotr/lotr.csv", (1, 2, 3), 2649, 139, 701, 33),
        ("snap-bitcoin-otc/soc-sign-bitcoinotc.csv.gz", (1, 2, 4), 35592, 5881, 35592, 1289241911.72836),
        ("snap-collegemsg/CollegeMsg.txt.gz", (1, 2, 3), 59835, 1899, 20296, 1082040961),
        ("snap-p2p-gnutella31/p2p-Gnutella31.txt.gz", ("FromNodeId", "ToNodeId"), 147892, 62586, 147892, None),
        ("snap-sx-mathoverflow/sx-mathoverflow.txt.gz", (1, 2, 3), 506550, 24818, 239978, 1254192988),
        ("snap-wikispeedia/links.tsv.gz", (1, 2), 119879, 4589, 119879, None),
        ("ldbc-graphalytics/example/example-directed.e", (1, 2), 17, 10, 17, None),
    ],
    ids=lambda value: value.partition("/")[0] if isinstance(value, str) else "",
)
def test_public_edge_lists(data, file, columns, rows, vertices, pairs, earliest):
    with cg.connect("public", ":memory:") as g:
        assert g.load(data / file, *columns, target_kind="film" if "movielens" in file else None).rows == rows
        snapshot = g.snapshot()
        assert one(snapshot, "select count(*), sum(count) from edges") == (pairs, rows)
        assert one(snapshot, "select count(*) from vertices") == (vertices,)
        if earliest is not None:
            assert one(snapshot, "select epoch_us(min(time)) from edge_events") == (round(earliest * 10**6),)
