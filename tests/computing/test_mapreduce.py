import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime
from multiprocessing import get_context

import pytest

import chronograph as cg
from chronograph.analytics import mapreduce
from tests.computing import shop
from tests.computing.shop import Buy, Customer, listed

ODD = 'item/"it\'s"\n\\ é😀'
OLD = datetime(1, 2, 3, 4, 5, 6, 7, UTC)


@pytest.fixture(scope="module")
def snapshots():
    with shop.graph.connect(":memory:") as g:
        for n in range(30):
            g.send(f"customer/{n}", Buy(str(n % 4), n))
        g.put("item/0", {"colour": "red"})
        g.link("item/0", ODD, '"like"', {"deep": [{"a": None}]}, OLD)
        g.settle()
        before = g.snapshot()
        g.send("customer/1", Buy("0", 100))
        g.send("customer/new", Buy("1", 5))
        g.remove("customer/9")
        g.put("item/1", {"colour": "blue"})
        g.settle()
        after = g.snapshot()
        g.send("customer/late", Buy("9", 1))
        g.settle()
        yield before, after


@pytest.fixture(autouse=True)
def _several_chunks(monkeypatch):
    monkeypatch.setattr(mapreduce, "CHUNK_BYTES", 4000)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    from distributed import Client, LocalCluster

    folder = str(tmp_path_factory.mktemp("dask"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, local_directory=folder, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.fixture(params=["pool", "dask"])
def executor(request):
    return request.getfixturevalue(request.param)


def test_vertices_are_those_of_the_snapshot_in_order(snapshots):
    for snap in snapshots:
        seen = snap.map_vertices(lambda v: [(None, (v.id, v.kind, v.key, v.state))], listed)[None]
        rows = snap.sql("select id, kind, key from vertices order by id").fetchall()
        states = snap.states([row[0] for row in rows])
        assert seen == [(*row, state) for row, state in zip(rows, states, strict=True)]
        assert ("customer/2", "customer", "2", Customer(2)) in seen


def test_edges_and_tables(snapshots):
    found = snapshots[1].map_vertices(lambda v: [(v.id, v)], lambda key, values: values[0])
    assert found["item/0"].edges == [cg.Edge(ODD, '"like"', {"deep": [{"a": None}]}, 1, OLD)]
    one = found["customer/1"]
    assert (len(one.edges), "item/0" in one.edges, "item/2" in one.edges) == (2, True, False)
    assert (one.table("paid"), one.table("other")) == ({"1": 1, "0": 100}, {})


def test_map_edges_agrees_with_sql(snapshots):
    def facts(source, target, edge):
        yield None, (source.id, target.id, edge.label, edge.count, len(target.edges), target.state is None)

    query = """
        select source, target, label, count, (select count(*) from edges next where next.source = id), state is null
        from edges join vertices on target = id order by all
    """
    assert snapshots[1].map_edges(facts, listed)[None] == snapshots[1].sql(query).fetchall()


def test_map_temporal(snapshots):
    before, after = snapshots
    pairs = after.map_temporal(before, shop.changes, lambda key, values: values[0])
    assert {address: pair for address, pair in pairs.items() if pair[0] != pair[1]} == {
        "customer/1": (Customer(1), Customer(101)),
        "customer/9": (Customer(9), None),
        "customer/new": (None, Customer(5)),
        "item/1": (None, {"colour": "blue"}),
    }
    assert len(pairs) == 33
    assert before.map_temporal(after, shop.changes, lambda key, values: values[0][::-1]) == pairs


def test_views(snapshots):
    after = snapshots[1]
    early = after.as_of("1000-01-01")
    assert early.map_edges(shop.two_hops, listed) == {ODD: [("item/0", None, '"like"', None, [])]}
    assert list(early.map_temporal(after.as_of("0001-01-01"), shop.changes, listed)) == [ODD, "item/0"]
    assert after.subgraph(kind="customer").map_vertices(shop.states, listed)["customer"][0] == ("0", Customer(0), [])
    assert after.as_of("0001-01-01").map_edges(shop.two_hops, listed) == {}


def test_without_the_code_states_are_dicts(url, connect):
    g = connect(shop.graph)
    g.send("customer/a", Buy("tea", 3))
    g.settle()
    with cg.connect("market", url) as plain:
        states = plain.snapshot().map_vertices(lambda v: [(v.id, v.state)], listed)
    assert states == {"customer/a": [{"spent": 3, "paid": {"tea": 3}}], "item/tea": [None]}


def test_a_state_that_does_not_fit_is_named(tmp_path):
    with cg.connect("market", str(tmp_path / "g")) as g:
        g.put("customer/a", {"stray": 1})
    with shop.graph.connect(str(tmp_path / "g")) as g, pytest.raises(cg.InvalidValue, match=r"customer/a .*stray"):
        g.snapshot().map_vertices(shop.states, listed)


def test_an_executor_gives_the_same_in_the_same_order(snapshots, executor):
    before, after = snapshots
    jobs = [
        (after.map_vertices, shop.states),
        (after.map_edges, shop.two_hops),
        (after.map_temporal, before, shop.changes),
    ]
    for job, *arguments in jobs:
        assert list(job(*arguments, listed, executor=executor).items()) == list(job(*arguments, listed).items())
    assert os.getpid() not in after.map_vertices(shop.process, listed, executor=executor)


def test_an_error_on_an_executor_names_the_vertex(snapshots, executor):
    with pytest.raises(ZeroDivisionError, match="the vertex customer/7"):
        snapshots[1].map_vertices(shop.fails, listed, executor=executor)


def test_a_function_that_cannot_be_sent(snapshots, executor):
    lock = threading.Lock()
    with pytest.raises(cg.InvalidValue, match=r"(?s)<lambda> cannot be sent.*top level of a module"):
        snapshots[1].map_vertices(lambda v: [(1, lock.locked())], listed, executor=executor)
    assert snapshots[1].map_vertices(shop.process, listed, executor=executor)


def test_threads_take_any_function(snapshots):
    lock = threading.Lock()
    with ThreadPoolExecutor(2) as threads:
        assert snapshots[1].map_vertices(lambda v: [(lock, 1)], lambda k, ones: sum(ones), executor=threads) == {
            lock: 35
        }


def test_errors_name_their_place(snapshots):
    before, after = snapshots
    with pytest.raises(KeyError, match="the edge from item/0 to"):
        after.map_edges(lambda source, target, edge: [(1, edge.props["price"])], listed)
    with pytest.raises(AttributeError, match="the vertex customer/9"):
        after.map_temporal(before, lambda old, new: [(1, new.id)], listed)
    with pytest.raises(ValueError, match=r"customer/0 to \(key, value\) pairs"):
        after.map_vertices(lambda v: (v.kind, 1), listed)
    with pytest.raises(TypeError, match=r"reduce\(key, values\), for the key 'customer'"):
        after.map_vertices(shop.states, sum)
    with pytest.raises(cg.InvalidValue, match="takes a snapshot or a view"):
        after.map_temporal("yesterday", shop.changes, listed)
    with pytest.raises(TypeError, match="must be a concurrent"):
        after.map_vertices(shop.states, listed, executor=ThreadPoolExecutor)


def test_edges_with_large_properties_keep_their_places():
    links = [
        (f"n/{source}", f"n/{target}", label, {"text": f"{source}{target}{label}" * (1 + 200 * (target % 2))})
        for source in range(3)
        for target in range(4)
        for label in ("", '"')
    ]
    with cg.connect("wide", ":memory:") as g:
        for link in reversed(links):
            g.link(*link)
        g.settle()
        found = g.snapshot().map_edges(
            lambda a, b, edge: [(0, (a.id, b.id, edge.label, edge.props))], lambda _, all: all
        )
    assert found == {0: links}
