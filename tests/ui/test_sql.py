"""The SQL box reads the snapshot and nothing else, within bounds, and stops when it is told to."""

import json
from contextlib import closing
from http.client import HTTPConnection

import duckdb
import psutil
import pytest

import chronograph as cg
from chronograph.ui import confined
from tests.support.workers import eventually
from tests.ui.browsing import served
from tests.ui.town import Api


def query_processes():
    def confines(process):
        try:
            return confined.__name__ in process.cmdline()
        except psutil.NoSuchProcess:
            return False

    return set(filter(confines, psutil.Process().children()))


def test_it_answers_at_the_moment_shown(town):
    query = "select key, balance, null as balance from account order by key limit 2 -- and no more"
    answer = town.api.ask("sql", query=query)
    assert answer["rows"] == [["alice", "50", None], ["bob", "25", None]]
    assert [column["numeric"] for column in answer["columns"]][:2] == [False, True]
    assert town.api.ask("sql", query=query, at=town.early)["rows"][0][1] == "70"
    when = {"clock": "event", "at": "2024-01-20"}
    assert town.api.ask("sql", query="select count(*) from edges;", **when)["rows"] == [["2"]]
    assert "By event time there are 'vertices'" in town.api.refusal("sql", query=query, **when)
    assert "syntax error" in town.api.refusal("sql", query="selec 1")
    assert town.api.ask("sql", query="describe in_flight")["rows"][0][0] == "sender"


@pytest.mark.parametrize(
    "query",
    [
        "from '{folder}/own.csv'",
        "select (from system.main.READ_TEXT('{folder}/own.csv') select content)",
        "from glob('{folder}/*')",
        "from query('from read_csv(''{folder}/own.csv'')')",
        "copy (select 1) to '{folder}/new.csv'",
        "select 1; copy (select 1) to '{folder}/own.csv'",
        "attach '{folder}/new.db'",
        "from enable_logging(storage = 'file', storage_path = '{folder}/new.csv')",
        "set enable_external_access = true",
    ],
)
def test_it_cannot_reach_files(town, tmp_path, query):
    (tmp_path / "own.csv").write_text("word\nprivate\n")
    refusal = town.api.refusal("sql", query=query.format(folder=tmp_path))
    assert "this box" in refusal or "file system operations are disabled" in refusal
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"own.csv": "word\nprivate\n"}


def test_duckdb_itself_is_locked_to_the_snapshots_files(town, tmp_path):
    (tmp_path / "own.csv").write_text("private")

    def use(cursor):
        confined._lock(cursor, 100)
        for query in f"from read_text('{tmp_path}/own.csv')", f"copy (select 1) to '{tmp_path}/new.csv'":
            with pytest.raises(duckdb.PermissionException):
                cursor.execute(query)
        assert cursor.sql("select len(current_setting('allowed_paths'))").fetchall() > [(0,)]
        return cursor.sql("select count(*) from events").fetchall()

    with cg.connect("town", town.url) as g:
        assert g.snapshot().catalog.run("from events", use) == [(town.steps,)]


def test_results_are_bounded(town):
    many = town.api.ask("sql", query="from range(1_000_000_000_000)")
    assert (len(many["rows"]), many["more"]) == (1000, True)
    wide = town.api.ask("sql", query="select repeat('x', 5000) a, a b, a c, a d from range(900)")
    assert len(wide["rows"][0][0]) == 1000 and len(wide["rows"]) < 900 and wide["more"]


def test_hanging_up_ends_a_query_and_so_does_too_much_memory(town):
    others = query_processes()
    with served("town", town.url, sql_megabytes=50) as address, Api(address) as api:
        assert api.ask("sql", query="select 1")["rows"] == [["1"]]
        (process,) = query_processes() - others
        rested = process.cpu_times().user
        with closing(HTTPConnection(api.base_url.host, api.base_url.port)) as asking:
            endless = json.dumps({"query": "select max(hash(range)) from range(1_000_000_000_000_000)"})
            asking.request("POST", "/api/sql", endless, {"Content-Type": "application/json"})
            eventually(lambda: process.cpu_times().user > rested + 0.2, what="the start of the query")
        eventually(lambda: not process.is_running(), what="the end of the query")
        # DuckDB's own limit does not count a value like this.
        assert "more than 50 MB" in api.refusal("sql", query="select len(string_split(repeat('a,', 60_000_000), ','))")
        assert api.ask("sql", query="select 2")["rows"] == [["2"]]
    assert query_processes() <= others
