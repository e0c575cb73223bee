"""Versions of a behaviour, with restarts and with the rest of the programming model."""

import pytest

import chronograph as cg
from tests.control.fleet import fleet


def test_the_version_and_the_parameters_outlast_a_restart(tmp_path):
    url = tmp_path / "fleet.chronograph"
    with fleet().connect(url) as g:
        g.send("cell/old", {})
        g.switch("cell", 2)
        g.set("rate", 5)
    for versions in (1, 2), (2,):
        with fleet(versions=versions).connect(url) as g:
            assert [g.ask(address, {"look": "rate"}) for address in ("cell/old", f"cell/{versions}")] == [2, 2]
            assert g.get("cell/old")["saw"][-1] == [2, 5]
            g.checkpoint()


def test_code_that_lacks_the_active_version_runs_nothing(tmp_path):
    url = tmp_path / "fleet.chronograph"
    with fleet().connect(url) as g:
        g.switch("cell", 2)
    with (
        pytest.raises(cg.DefinitionError, match="no version 2 of 'cell'; deploy code with"),
        fleet(versions=[1]).connect(url) as g,
    ):
        g.ask("cell/a", {"note": "kept"})
    with fleet().connect(url) as g:
        assert g.ask("cell/a", {}) == 2


def doors():
    graph = cg.Graph("doors", 2)

    @graph.behavior
    def door(v, msg):
        v.state["by"] = "door"
        v.become(locked)

    @graph.behavior
    def locked(v, msg):
        v.state["by"] = "locked 1"

    @graph.behavior(kind="locked", version=2)
    def locked_2(v, msg):
        v.state["by"] = "locked 2"
        if msg == "open":
            v.become("door")

    @graph.trigger("door", "by")
    def remember(v, old, new):
        v.state["all"] = [*v.state.get("all", []), new]

    return graph


def test_become_and_triggers_follow_a_switch():
    with doors().test() as g:
        for _ in range(2):
            g.send("door/a", None)
        g.switch("locked", 2)
        for address, msg in [("door/a", "open"), ("door/a", None), ("door/a", None)] + [("door/b", None)] * 2:
            g.send(address, msg)
        assert g.get("door/a")["all"] == ["door", "locked 1", "locked 2", "door", "locked 2"]
        assert g.get("door/b")["all"] == ["door", "locked 2"]


def test_a_switch_does_not_let_an_unmigrated_state_run(tmp_path):
    url, newer = tmp_path / "fleet.chronograph", fleet()
    with fleet().connect(url) as g:
        g.send("cell/a", {})
    newer.migration("cell", 1)(lambda state: state["missing"])
    with newer.connect(url) as g:
        g.switch("cell", 2)
        with pytest.raises(cg.StepFailed, match="the migration of cell/a failed"):
            g.ask("cell/a", {})
        assert g.ask("cell/b", {}) == 2


CELL = """
class Count(cg.State):
    n: int = 0

@graph.behavior
def counter(v: cg.Vertex[Count], msg):
    v.state.n += 1

@graph.behavior(kind="counter", version=2)
def faster(v: cg.Vertex[Count], msg):
    v.state.n += {step}

@graph.operation
class Step(cg.Operation):
    def complete(self, results):
        return {step}
"""


def test_a_notebook_cell_may_run_again():
    notebook = {"cg": cg, "graph": (graph := cg.Graph("notebook", 2)), "__name__": "__main__"}
    exec(CELL.format(step=10), notebook)
    with graph.connect(":memory:") as g:
        assert g.control(notebook["Step"]) == 10
        exec(CELL.format(step=100), notebook)
        assert g.control(notebook["Step"]) == 100
        g.switch("counter", 2)
        g.send("counter/a", None)
        assert g.get("counter/a").n == 100
