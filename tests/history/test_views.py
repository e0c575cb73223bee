"""Views as a user meets them. `test_event_time` checks their answers at random."""

import gzip
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

import chronograph as cg
from chronograph.client.snapshot import Snapshot
from chronograph.model.times import parse_duration


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def pairs(view):
    return view.sql("select source[-1] || target[-1], count from edges order by all").fetchall()


@pytest.fixture(scope="module")
def snapshot():
    with cg.connect("views", ":memory:") as g:
        g.put("person/alone", {"age": 3})
        g.link("person/a", "person/b", "knows", {"w": 2.5}, day(9))
        g.link("person/a", "person/b", "knows", {"w": 1}, day(1))
        g.link("person/b", "person/c", "knows", {"w": 10**30}, day(2))
        g.link("person/c", "city/x", "<b>in</b>", {"w": "7", "a/b": 3}, day(3))
        g.unlink("person/a", "person/b", "knows", time=day(5))
        g.settle()
        yield g.snapshot()


def test_event_time_decides_and_not_arrival(snapshot):
    assert pairs(snapshot) == [("bc", 1), ("cx", 1)]
    assert pairs(snapshot.as_of("2023-12-31")) == []
    assert pairs(snapshot.as_of(day(1))) == [("ab", 1)]
    assert pairs(snapshot.as_of(day(5))) == [("bc", 1), ("cx", 1)]
    assert pairs(snapshot.as_of(datetime.max)) == [("ab", 1), ("bc", 1), ("cx", 1)]
    assert pairs(snapshot.window(day(1), day(3))) == [("ab", 1), ("bc", 1)]
    assert pairs(snapshot.window(None, None)) == [("ab", 2), ("bc", 1), ("cx", 1)]
    assert snapshot.as_of(day(5)).sql("select count(*) from edge_events where op = 'unlink'").fetchall() == [(1,)]


def test_rolling_windows_reach_the_last_link(snapshot):
    windows = snapshot.rolling("4d")
    assert [(one.start.day, one.end.day, one.count_edges()) for one in windows] == [(1, 5, 3), (5, 9, 0), (9, 13, 1)]
    assert repr(windows[1:]) == "<2 windows from 2024-01-05T00:00:00+00:00>"
    assert [one.start.day for one in snapshot.rolling(timedelta(days=4), 3 * 86400, "2024-01-02")] == [2, 5, 8]
    assert [(one.start.day, one.end.day) for one in snapshot.window(day(2), day(10)).rolling("5d")] == [(2, 7), (7, 10)]
    assert [one.start.day for one in snapshot.subgraph(label="<b>in</b>").rolling("1d")] == [3]
    assert snapshot.rolling("1us")[-1].count_edges() == 1
    assert snapshot.rolling("9000000d")[0].count_edges() == 3
    assert not snapshot.subgraph(kind="nobody").rolling("1d")


def test_an_empty_graph_has_empty_views(world):
    snapshot = Snapshot(world.archive.snapshot())
    for view in snapshot, snapshot.as_of(day(1)), snapshot.window(day(1), day(2)).subgraph("a", "b"):
        assert (view.count_vertices(), view.count_edges(), pairs(view), list(view.rolling(1))) == (0, 0, [], [])
        assert {len(column) for column in (*view._scope.arrays("w"), *view._scope.contacts())} == {0}


def test_views_have_a_snapshots_columns_and_say_what_they_lack(snapshot):
    people, early = snapshot.subgraph(kind="person"), snapshot.as_of(day(3))
    for name in "vertices", "edges", "edge_events":
        assert len({str(view.sql(f"from {name}").description) for view in (snapshot, people, early)}) == 1
    assert people.sql("select key from person where age = 3").fetchall() == [("alone",)]
    assert snapshot.subgraph(kind="city").sql("select count(*) from events").fetchall() == [(0,)]
    assert early.sql("select count(state), count(*) as events from vertices").fetchall() == [(0, 4)]
    for name in "person", "events", "in_flight":
        with pytest.raises(duckdb.CatalogException, match=r"no states or steps.*'edge_events'"):
            early.sql(f"from {name}")
    with pytest.raises(duckdb.CatalogException, match="This subgraph has only"):
        snapshot.subgraph(kind="city").sql("from person")


def test_a_weight_is_a_number_on_every_edge(snapshot):
    assert snapshot.as_of(day(9)).subgraph(label="knows")._scope.arrays("w").weight.tolist() == [2.5, 1e30]
    assert snapshot.subgraph(label="<b>in</b>")._scope.arrays("a/b").weight.tolist() == [3]
    with pytest.raises(cg.InvalidValue, match=r"from 'person/c' to 'city/x' labelled .* has \"7\" for 'w'"):
        snapshot._scope.arrays("w")
    with pytest.raises(cg.InvalidValue, match="from 'person/b' to 'person/c' labelled 'knows' has no property 'a/b'"):
        snapshot._scope.arrays("a/b")


def test_shared_arrays_cannot_be_written(snapshot):
    with pytest.raises(ValueError, match="read-only"):
        snapshot._scope.contacts().time[0] = 0


def test_a_view_shows_its_bounds_as_text(snapshot):
    view = snapshot.as_of(day(4)).subgraph(label="<b>in</b>")
    assert repr(view) == "<View of 'views': as of 2024-01-04T00:00:00+00:00, labels ['<b>in</b>']>"
    assert "&lt;b&gt;in" in view._repr_html_()
    assert "<b>in" not in view._repr_html_()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda view: view.as_of(1700000000), "epoch seconds"),
        (lambda view: view.as_of(None), "must be a datetime"),
        (lambda view: view.window(day(2), day(1)), "ends .* before it starts"),
        (lambda view: view.rolling(0), "at least a microsecond"),
        (lambda view: view.rolling("1d", "-1"), "at least a microsecond"),
        (lambda view: view.rolling("1 month"), "months and years vary"),
        (lambda view: view.rolling("1M"), "not a duration"),
        (lambda view: view.rolling("nan"), "a duration is a timedelta"),
        (lambda view: view.subgraph(kind="person/a"), "is no kind"),
        (lambda view: view.subgraph(label=5), "must be text"),
    ],
)
def test_bad_arguments_name_their_cause(snapshot, call, cause):
    with pytest.raises(cg.InvalidValue, match=cause):
        call(snapshot)


def test_durations():
    given = ["7d", "1h30m", " 2 weeks ", "0.5s", "250ms", "90", 1.5, timedelta(minutes=1)]
    assert [parse_duration(one) / 1e6 for one in given] == [604_800, 5400, 1_209_600, 0.5, 0.25, 90, 1.5, 60]


def test_windows_of_an_unsorted_public_data_set(data, tmp_path):
    with gzip.open(data / "snap-sx-mathoverflow" / "sx-mathoverflow.txt.gz", "rt") as file:
        rows = [line.split() for line in file][-15_000:]
    assert [row[2] for row in rows] != sorted(row[2] for row in rows)
    with cg.connect("overflow", ":memory:") as g:
        for source, target, time in rows:
            g.link(f"user/{source}", f"user/{target}", time=datetime.fromtimestamp(int(time), UTC))
        g.settle()
        windows = g.snapshot().rolling("30d")
        for window in windows:
            start, end = window.start.timestamp(), window.end.timestamp()
            assert window.count_edges() == len({(row[0], row[1]) for row in rows if start <= int(row[2]) < end})
        assert sum(len(window._scope.contacts().time) for window in windows) == len(rows)
