"""When a trigger runs, what it is told, and what becomes of its writes."""

import functools

import pytest

import chronograph as cg
from chronograph.engine import linking
from chronograph.triggers import echoes
from chronograph.triggers.reactions import HUB_EDGES
from chronograph.wire import stamps
from tests.triggers.shop import Person, Place, Shop


def test_a_trigger_sees_a_whole_step_and_writes_in_it(shop, g, at):
    def reprice(v):
        v.state["price"] = 1
        v.state["price"] = 10
        v.state["tax"] = 2

    def waver(v):
        v.state["price"] = 99
        v.state["price"] = 10

    shop.send(at("item"), reprice)
    shop.send(at("item"), waver)
    assert shop.seen(at("item")) == [["price", None, 10, 2]]
    assert [step.state["gross"] for step in g.history(at("item"))] == [12, 12]
    (message,) = g.history(at("node"))
    assert (message.sender, message.sender_version, message.command) == (at("item"), 1, 10)


def test_a_trigger_that_raises_fails_its_whole_step_which_can_be_sent_again(shop, g, at):
    shop.refused.add(5)
    g.put(at("item"), {"price": 5, "tax": 1})
    (letter,) = shop.failures()
    assert "in price" in letter.traceback
    assert g.get([at("item"), at("node")]) == [None, None]
    shop.refused.clear()
    g.resend([letter])
    assert shop.state(at("item"))["gross"] == 6
    assert shop.got(at("node")) == [[at("item"), 5]]


def test_nested_fields_conditions_and_unset_fields(shop, g, at):
    for box in ({"size": 1}, {"size": 1, "color": "red"}, {"size": 2}, "flat", None, {"size": 0}):
        g.put(at("item"), {"box": box})
    for stock in (5, 2, 2, 4, 0):
        g.put(at("item"), {"stock": stock})
    g.put(at("item"), {"a.b": False})
    sizes = [["size", None, 1], ["size", 1, 2], ["size", None, 0]]
    assert shop.seen(at("item")) == [*sizes, ["low", 5, 2], ["low", 4, 0], ["dotted", None, False]]


def test_a_typed_state_gives_typed_values(shop, g, at):
    shop.send(at("person"), lambda v: setattr(v.state, "home", Place("Oslo")))
    shop.send(at("person"), lambda v: setattr(v.state.home, "street", "Storgata"))
    g.put(at("person"), {"age": 30})
    first = [["age", None, 0], ["home", "Place"], ["city", None, "Oslo"]]
    assert shop.seen(at("person")) == [*first, ["home", "Place"], ["age", 0, 30]]


def test_without_a_field_it_gets_whole_states_and_needs_no_behaviour(shop, g, at):
    shop.send(at("node"), lambda v: v.spawn(at("whole"), {"a": 1}))
    g.settle()
    g.put(at("whole"), {"b": 2})
    assert shop.seen(at("whole")) == [[None, {"a": 1}], [{"a": 1}, {"a": 1, "b": 2}]]
    g.remove(at("whole"))
    g.put(at("whole"), {"b": 2})
    assert shop.seen(at("whole")) == [[None, {"b": 2}]]


def test_a_change_of_edges_bypasses_when_but_needs_the_field(shop, g, at):
    hub = at("hub")
    g.link(hub, at("each", 1))
    g.put(hub, {"value": -1})
    g.link(hub, at("each", 2))
    g.unlink(hub, at("each", 3))
    g.link(hub, at("each", 2), props={"weight": 2})
    g.unlink(hub, at("each", 1))
    shop.send(hub, lambda v: [v.link(at("each", 4)), v.link(at("each", 5)), v.state.update(value=7)])
    assert shop.seen(hub) == [[-1, -1, 2], [-1, -1, 2], [-1, -1, 1], [-1, 7, 3]]


def test_a_trigger_may_fire_itself_up_to_a_limit(shop, g, at):
    g.put(at("chain"), {"n": 100})
    assert shop.state(at("chain")) == {"n": 0}
    g.put(at("chain"), {"n": 101})
    (letter,) = shop.failures()
    assert "the trigger down kept firing" in letter.error
    assert g.get(at("chain")) == {"n": 0}


def test_one_that_fires_itself_through_messages_is_stopped_too(shop, g, at, monkeypatch):
    monkeypatch.setattr(echoes, "ECHOES_MAX", 20)
    for _ in range(3):
        g.put(at("chain"), {"echo": 15})
        assert shop.state(at("chain")) == {"echo": 0}
    g.put(at("chain"), {"echo": -1})
    (letter,) = shop.failures()
    assert "the trigger echo kept firing, and reached the limit of 20 steps in a row" in letter.error


@pytest.mark.parametrize(("sync", "words"), [(False, "20 steps in a row"), (True, "limit of 30 rounds")])
def test_and_one_that_does_so_through_an_accumulator(monkeypatch, sync, words):
    monkeypatch.setattr(echoes, "ECHOES_MAX", 20)
    monkeypatch.setattr(stamps, "LOOP_ROUNDS_MAX", 30)
    graph = cg.Graph("runaway")
    graph.trigger("cell", "n")(lambda v, old, new: v.contribute(v.id, "runaway", new + 1))
    graph.accumulator("cell", "runaway", sync=sync)(lambda v, parts: v.state.update(n=sum(parts.values())))
    with graph.test() as g:
        g.put("cell/a", {})
        with pytest.raises(cg.StepsFailed, match=words):
            g.settle()


def test_a_trigger_is_told_of_both_types_around_become():
    graph, told = cg.Graph("becoming"), []

    @graph.behavior
    def place(v: cg.Vertex[Place], msg): ...

    @graph.behavior
    def person(v: cg.Vertex[Person], msg):
        v.state = Place(msg)
        v.become(place)

    graph.trigger("person")(lambda v, old, new: told.append((old, new)))
    with graph.test() as g:
        g.put("person/a", {"age": 3})
        g.send("person/a", "Oslo")
        g.settle()
    assert told == [(None, Person(3)), (Person(3), Place("Oslo"))]


def test_a_behaviours_own_loops_are_not_taken_for_that(monkeypatch):
    monkeypatch.setattr(echoes, "ECHOES_MAX", 5)
    graph = cg.Graph("loops")

    @graph.behavior
    def clock(v, msg):
        v.state["n"] = v.state.get("n", 0) + 1
        if v.state["n"] < 20:
            v.send(v.id, msg) if msg == "send" else v.timer("tick", msg, after=1)

    graph.trigger("clock", "n")(lambda v, old, new: v.send(v.id, cg.Put({"copy": new})))
    with graph.test() as g:
        g.send("clock/send", "send")
        g.send("clock/timer", "timer")
        g.elapse(30)
        assert g.get(["clock/send", "clock/timer"]) == [{"n": 20, "copy": 20}] * 2


def test_a_trigger_on_a_table_is_refused(shop, at):
    with pytest.raises(cg.ChronographError, match="'stock', which is a table"):
        shop(at("item"), lambda v: v.table("stock").update(a=1))
    shop.g.settle(strict=False)


def test_loads_run_triggers_and_a_hub_costs_its_degree(shop, g, at, tmp_path):
    keys = {"small": 3, "large": 600}
    (values := tmp_path / "values.csv").write_text("key,value\n" + "".join(f"{shop.test}-{key},2\n" for key in keys))
    rows = [f"{shop.test}-{key},{shop.test}-{n}\n" for n in range(600) for key, degree in keys.items() if n < degree]
    (edges := tmp_path / "edges.csv").write_text("from,to\n" + "".join(rows))
    g.load(values, key="key", kind="hub")
    g.load(edges, "from", "to", source_kind="hub", target_kind="round")
    assert [degree for _, _, degree in shop.seen(at("hub", "small"))] == [0, 1, 2, 3]
    assert [degree for _, _, degree in shop.seen(at("hub", "large"))] == [*range(HUB_EDGES + 1), 600]
    assert [state["sum"] for state in g.get([at("round", n) for n in range(600)])] == [4] * 3 + [2] * 597
    for n in (600, 601):  # A single link has its triggers in its own step, on a hub too.
        g.link(at("hub", "large"), at("round", n))
    assert [degree for _, _, degree in shop.seen(at("hub", "large"))[-2:]] == [601, 602]


def test_kinds_that_nothing_watches_load_as_columns(tmp_path, monkeypatch):
    taken, run = [], linking.run
    monkeypatch.setattr(linking, "run", lambda *arguments: taken.append(run(*arguments)) or taken[-1])
    (path := tmp_path / "edges.csv").write_text("from,to\na,b\n")
    with Shop().graph.connect(":memory:") as g:
        g.load(path, "from", "to", source_kind="node", target_kind="round")
        g.load(path, "from", "to", kind="round")
        assert [links is not None for links in taken] == [True, False]
        assert g.get("round/a")["sum"] == 0


def test_a_connection_without_the_code_does_not_skip_triggers(tmp_path):
    graph, url = cg.Graph("bare"), str(tmp_path / "bare")
    graph.trigger("item", "n")(lambda v, old, new: v.state.update(double=2 * new))
    with graph.connect(url) as g:
        g.put("item/a", {"n": 1})
        g.settle()
    with cg.connect("bare", url) as g:
        g.put("item/a", {"n": 2})
        with pytest.raises(cg.ChronographError, match="code"):
            g.settle()
    with graph.connect(url) as g:
        g.settle()
        assert g.get("item/a") == {"n": 2, "double": 4}


def test_registering_again_replaces_and_keeps_the_order():
    graph = cg.Graph("again")
    for edition in (1, 2):

        @graph.trigger("item", "n")
        def first(v, old, new, edition=edition):
            v.state["ran"] = [*v.state.get("ran", []), edition]

        if edition == 1:
            graph.trigger("item", "n")(functools.partial(first, edition="second"))
    with graph.test() as g:
        g.put("item/a", {"n": 1})
        g.settle()
        assert g.get("item/a")["ran"] == [2, "second"]


@pytest.mark.parametrize(
    ("define", "words"),
    [
        (lambda graph: graph.trigger("person", "aeg")(lambda v, old, new: 0), "watches 'aeg'"),
        (lambda graph: graph.trigger("person", "home.town")(lambda v, old, new: 0), "watches 'home.town'"),
        (lambda graph: graph.trigger("person", "a..b"), "names no field"),
        (lambda graph: graph.trigger("person", "age")(lambda v: 0), "three arguments"),
        (lambda graph: graph.trigger("person", "age", when=lambda new: 0), "two arguments"),
        (lambda graph: graph.trigger("person", "age", when=True), "two arguments"),
        (lambda graph: graph.trigger(lambda v, old, new: 0), "name the kind first"),
        (lambda graph: graph.trigger("edges")(lambda v, old, new: 0), "collides"),
        (lambda graph: [graph.accumulator("a", "x")(lambda v, parts: 0) for _ in range(2)], "already"),
    ],
)
def test_mistakes_are_refused_before_any_step(define, words):
    graph = cg.Graph("wrong")

    @graph.behavior
    def person(v: cg.Vertex[Person], msg): ...

    with pytest.raises(cg.DefinitionError, match=words):
        [define(graph), graph.schemas()]
