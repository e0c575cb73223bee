import csv
import json
import re
import sys
from datetime import UTC, datetime

import networkx as nx
import pyarrow.parquet as pq
import pytest

import chronograph as cg
from chronograph.history import export

from .conftest import AWKWARD

IDS = {f"k/{key}" for key in AWKWARD} | {"=cmd/never"}


def test_parquet_has_the_views_in_plain_types(awkward, tmp_path):
    snapshot, folder = awkward.snapshot(), tmp_path / "it's" / "new"
    snapshot.to_parquet(folder)
    for table in export.TABLES:
        file = pq.ParquetFile(folder / f"{table}.parquet")
        rows = [tuple(row.values()) for row in file.read().to_pylist()]
        assert len(rows) == 12 and set(rows) == set(snapshot.sql(f"from {table}").fetchall())
        assert set(map(str, file.schema_arrow.types)) <= {"string", "int64", "timestamp[us, tz=UTC]"}
    assert [path.name for path in folder.parent.iterdir()] == ["new"]
    assert folder.stat().st_mode == folder.parent.stat().st_mode


def test_csv_holds_no_formula_and_the_guard_can_be_undone(awkward, tmp_path):
    awkward.snapshot().to_csv(tmp_path)
    vertices, edges = (
        list(csv.DictReader((tmp_path / f"{table}.csv").open(newline="", encoding="utf-8"))) for table in export.TABLES
    )
    assert not [cell for row in vertices + edges for cell in row.values() if re.match(r"\s*[=+@-]", cell)]
    assert {row["id"].removeprefix("'") for row in vertices} == IDS
    assert {row["label"].removeprefix("'") for row in edges} == set(AWKWARD)


def test_networkx_reads_graphml_with_any_key(awkward, tmp_path):
    def plain(text):
        return re.sub(r"\\u([0-9a-f]{4})", lambda match: chr(int(match[1], 16)), text)

    snapshot = awkward.snapshot()
    snapshot.to_graphml(tmp_path / "g.graphml")
    read = nx.read_graphml(tmp_path / "g.graphml")
    assert sorted(map(plain, read)) == sorted(IDS)
    states = {plain(node): json.loads(state)["text"] for node, state in read.nodes(data="state") if state}
    assert states == {f"k/{key}": key for key in AWKWARD}
    assert {(plain(a), plain(b), plain(data["label"]), data["count"]) for a, b, data in read.edges(data=True)} == set(
        snapshot.sql("select source, target, label, count from edges").fetchall()
    )


def test_to_networkx(awkward):
    graph = awkward.snapshot().to_networkx()
    assert set(graph) == IDS
    node = graph.nodes["k/-2"]
    assert (node["text"], node["kind"], node["state"]["kind"]) == ("-2", "k", "mine")
    time = datetime(2020, 1, 8, tzinfo=UTC)
    assert graph.edges["k/-2", "k/=1+1", "-2"] == {"label": "-2", "props": {"w": 7}, "w": 7, "count": 1, "time": time}
    assert nx.shortest_path_length(graph, "k/-2", f"k/{AWKWARD[5]}", weight="w") == 13


def test_views_export_their_part_even_if_it_is_empty(awkward, tmp_path):
    snapshot = awkward.snapshot()
    for view, vertices, edges in (snapshot.window(None, "2020-01-03"), 3, 2), (snapshot.subgraph("none"), 0, 0):
        view.to_parquet(tmp_path, overwrite=True)
        view.to_graphml(tmp_path / "g.xml", overwrite=True)
        assert [len(pq.read_table(tmp_path / f"{table}.parquet")) for table in export.TABLES] == [vertices, edges]
        for graph in view.to_networkx(), nx.read_graphml(tmp_path / "g.xml"):
            assert (len(graph), graph.size()) == (vertices, edges)


def test_nothing_is_overwritten_unasked_or_left_half_done(awkward, tmp_path):
    snapshot, mine = awkward.snapshot(), tmp_path / "edges.csv"
    mine.write_text("mine")
    with pytest.raises(cg.InvalidValue, match="overwrite"):
        snapshot.to_csv(tmp_path)
    with pytest.raises(cg.InvalidValue, match="is a folder"):
        snapshot.to_graphml(tmp_path, overwrite=True)
    with pytest.raises(cg.ChronographError, match="cannot export"):
        snapshot.to_parquet(mine)

    def interrupted(query):
        if "edges" in query:
            raise KeyboardInterrupt
        return snapshot.sql(query)

    for folder in tmp_path, tmp_path / "new":
        with pytest.raises(KeyboardInterrupt):
            export.to_csv(interrupted, folder, overwrite=True)
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "mine")


def test_a_missing_extra_is_named(awkward, monkeypatch):
    snapshot = awkward.snapshot()
    for module, call in ("networkx", snapshot.to_networkx), ("pandas", snapshot.df), ("pandas", awkward.snapshots().df):
        with monkeypatch.context() as patch, pytest.raises(cg.ChronographError, match=rf"{module}.*\[notebooks\]"):
            patch.setitem(sys.modules, module, None)
            call()


def test_parquet_row_groups_are_bounded_by_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("chronograph.history.export._BATCH_ROWS", 2)
    monkeypatch.setattr("chronograph.history.export._GROUP_BYTES", 5000)
    with cg.connect("wide", ":memory:") as g:
        for number in range(12):
            g.put(f"doc/{number}", {"text": "x" * 1000})
        g.settle()
        g.snapshot().to_parquet(tmp_path)
    facts = pq.read_metadata(tmp_path / "vertices.parquet")
    assert [facts.row_group(group).num_rows for group in range(facts.num_row_groups)] == [4, 4, 4]
