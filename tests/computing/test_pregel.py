import operator

import pytest

import chronograph as cg
from tests.computing import shop

A, B, C, D = (f"n/{key}" for key in "abcd")
EDGES = [(A, B, "x"), (A, C, "y"), (B, C, "x"), (C, D, "x")]


@pytest.fixture(scope="module")
def g():
    with cg.connect("small", ":memory:") as g:
        for edge in EDGES:
            g.link(*edge)
        g.settle()
        yield g


@pytest.fixture(scope="module")
def snap(g):
    return g.snapshot()


def hops(v, messages):
    if v.value is None and (messages or v.id == A):
        v.value = v.superstep
        v.broadcast(None)
    v.vote_to_halt()


def test_halted_vertices_wake_only_for_messages(snap):
    run = snap.pregel(hops)
    assert run.values == {A: 0, B: 1, C: 1, D: 2}
    assert (run.supersteps, run.calls, run.messages, run.halted) == (3, 4 + 2 + 2, 4, True)
    assert run.resume().supersteps == 3
    assert repr(run) == "<Pregel run on 4 vertices, halted after 3 supersteps>"
    assert D in run._repr_html_()
    assert snap.subgraph(label="x").pregel(hops).values == {A: 0, B: 1, C: 2, D: 3}


def test_pause_and_resume(snap):
    run = snap.pregel(hops, max_supersteps=0)
    assert set(run.values.values()) == {None}
    paused = run.resume(2).values
    assert (run.halted, run.supersteps) == (False, 2)
    assert run.resume().values == {A: 0, B: 1, C: 1, D: 2}
    assert paused[D] is None
    assert snap.pregel(lambda v, messages: None, max_supersteps=5).calls == 20


@pytest.mark.parametrize(
    ("combine", "label", "heard"), [(None, None, ["a", "b"]), (operator.add, None, ["ab"]), (None, "x", ["b"])]
)
def test_messages_arrive_in_order_or_combined(snap, combine, label, heard):
    def compute(v, messages):
        v.value = messages
        v.broadcast(v.key, label)

    assert snap.pregel(compute, combine, 2).values[C] == heard


def test_aggregators_show_the_previous_superstep(snap):
    def compute(v, messages):
        v.value = [*(v.value or []), v.aggregated("edges", "none")]
        if v.superstep == 0:
            v.aggregate("edges", len(v.edges))
        v.aggregate("last", v.key)

    run = snap.pregel(compute, max_supersteps=3, aggregators={"edges": operator.add, "last": max})
    assert run.values[A] == ["none", 4, "none"]
    assert run.aggregated == {"edges": None, "last": "d"}


def test_changes_of_topology_stay_in_the_run(g, snap):
    def compute(v, messages):
        if v.superstep == 0:
            v.broadcast("hello")
            if v.id == A:
                v.link(B, "x", {"again": True})
                v.link("n/linked")
                v.unlink(C, "y")
                v.spawn("n/spawned", "seed")
                v.spawn(D, "too late")
                v.send("n/sent", "hello")
                assert len(v.edges) == 2
            if v.id == C:
                v.remove()
        else:
            v.send(C, "lost")
            v.value = v.value, messages, [(edge.target, edge.count, edge.props) for edge in v.edges]
            v.vote_to_halt()

    assert snap.pregel(compute).values == {
        A: (None, [], [(B, 2, {"again": True}), ("n/linked", 1, {})]),
        B: (None, ["hello"], []),
        D: (None, ["hello"], []),
        "n/linked": (None, [], []),
        "n/spawned": ("seed", [], []),
        "n/sent": (None, ["hello"], []),
    }
    g.settle()
    assert g.snapshot().steps == snap.steps
    assert snap.pregel(hops).values == {A: 0, B: 1, C: 1, D: 2}


def test_states_are_typed_copies():
    def compute(v, messages):
        if v.state:
            v.state.spent += 1
        v.value = v.state

    with shop.graph.connect(":memory:") as g:
        g.send("customer/a", shop.Buy("tea", 3))
        g.settle()
        snap = g.snapshot()
        assert snap.pregel(compute, max_supersteps=2).values == {"customer/a": shop.Customer(5), "item/tea": None}
        assert snap.state("customer/a") == shop.Customer(3)


def test_an_error_names_the_vertex_and_ends_the_run(snap):
    run = snap.pregel(lambda v, messages: 1 // (v.id != C or v.superstep != 1), max_supersteps=1)
    with pytest.raises(ZeroDivisionError, match="vertex n/c in superstep 1"):
        run.resume()
    with pytest.raises(cg.ChronographError, match="cut short"):
        run.resume()


def test_bad_input(snap):
    with pytest.raises(TypeError, match=r"combine\(a, b\), for the vertex n/c"):
        snap.pregel(lambda v, messages: v.broadcast(1), sum)
    with pytest.raises(cg.InvalidValue, match="has no kind"):
        snap.pregel(lambda v, messages: v.send("b", 1))
    with pytest.raises(cg.InvalidValue, match="no aggregator is named 'total'"):
        snap.pregel(lambda v, messages: v.aggregate("total", 1))
    with pytest.raises(cg.InvalidValue, match="max_supersteps"):
        snap.pregel(hops, max_supersteps=-1)
    with pytest.raises(TypeError, match="combine must be"):
        snap.pregel(hops, 30)
    with pytest.raises(cg.InvalidValue, match="shift takes a snapshot"):
        snap.pregel(hops).shift("now")
