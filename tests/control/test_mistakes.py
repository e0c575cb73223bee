"""Each mistake gets an error that names it and the way out, and leaves the graph running."""

import pytest

import chronograph as cg
from chronograph.model.control import BATCH_SECONDS
from chronograph.model.limits import MIB
from tests.control.fleet import CutScript, Script, fleet, held_up_by_a_loop


class Unregistered(cg.Operation):
    pass


class Greedy(cg.Operation):
    wanted: int | str
    blocking = True

    def partitions_needed(self):
        return self.wanted


class Stuck(cg.Operation):
    def at_shard(self, shard):
        while shard.index:
            pass


class Homesick(cg.Operation):
    """Moves many vertices to where they are anyway."""

    blocking = True

    def at_shard(self, shard):
        for address in filter(shard.owns, (f"cell/{number:08000}" for number in range(600))):
            shard.move(address, shard.index)


@pytest.fixture(scope="module")
def g():
    graph = fleet()
    graph.operation(Greedy)
    graph.operation(Homesick)
    with graph.connect(":memory:", timeout=90) as g:
        yield g


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda g: g.control("pause"), cg.InvalidValue, r"takes a cg\.Operation, not str"),
        (lambda g: g.control(dict), cg.InvalidValue, r"takes a cg\.Operation, not dict"),
        (lambda g: g.control(Greedy), cg.InvalidValue, r"Greedy.*'wanted'"),
        (lambda g: g.control(Unregistered), cg.NotFound, r"put @graph\.operation above it"),
        (lambda g: g.control(Script(times="x")), cg.InvalidValue, "Expected `int`"),
        (lambda g: g.control(Script(result="x" * MIB)), cg.InvalidValue, "over the limit"),
        (lambda g: g.control(Script, reason=5), cg.InvalidValue, "the reason"),
        (lambda g: g.control(Greedy("many")), cg.InvalidValue, "whole number from 0 to 512"),
        (lambda g: g.control(Greedy(513)), cg.InvalidValue, "whole number from 0 to 512"),
        (lambda g: g.control(Homesick), cg.OperationFailed, "over their limit"),
        (lambda g: g.control(Script(result="nan")), cg.OperationFailed, "the result has nan"),
        (lambda g: g.control(Script(result="x", times=MIB)), cg.OperationFailed, "the result is .* over the limit"),
        (lambda g: g.control(Script([["pause"]])), cg.OperationFailed, "blocking = True"),
        (lambda g: g.control(Script([["send", "nowhere", 1]])), cg.OperationFailed, "nowhere"),
        (lambda g: g.control(Script([["state", "nowhere"]])), cg.OperationFailed, "nowhere"),
        (lambda g: g.control(CutScript([["move", "cell/a", True]])), cg.OperationFailed, "no shard True"),
        (lambda g: g.control(CutScript([["switch", "cell", True]])), cg.OperationFailed, "no version True"),
        (lambda g: g.control(CutScript([["switch", "cell", 2.0]])), cg.OperationFailed, r"no version 2\.0"),
        (lambda g: g.set("rate", object()), cg.InvalidValue, "JSON cannot store"),
        (lambda g: g.set(5, 1), cg.InvalidValue, "str"),
        (lambda g: g.set(BATCH_SECONDS, "fast"), cg.OperationFailed, "must be a number from"),
        (lambda g: g.set("large", '"' * (MIB // 3)), cg.OperationFailed, "keep large values in a vertex"),
        (lambda g: g.switch("cell", 3), cg.OperationFailed, r"no version 3 of 'cell'; deploy code with"),
        (lambda g: g.switch("sell", 1), cg.OperationFailed, r"no version 1 of 'sell'"),
        (lambda g: g.move("cell/a", 2), cg.OperationFailed, "no shard 2; the graph has 0 to 1"),
        (lambda g: g.move("cell", 0), cg.InvalidValue, "cell"),
        (lambda g: g.rescale(1), cg.OperationFailed, "has 2 partitions, and .* cannot"),
        (lambda g: g.rescale(0), cg.InvalidValue, "from 1 to 512"),
        (lambda g: g.rescale(2.5), cg.InvalidValue, "from 1 to 512"),
    ],
)
def test_a_bad_call(g, mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(g)
    assert g.ask("cell/a", {"look": "rate"}) == 1
    assert g.get("cell/a")["saw"][-1] == [1, 1]
    assert len(g.status(0)) == 2


def test_an_operation_that_never_returns_is_interrupted():
    graph = fleet(step_timeout=0.3)
    graph.operation(Stuck)
    with graph.connect(":memory:", timeout=90) as g:
        with pytest.raises(cg.OperationFailed, match=r"on shard 1: .*step_timeout"):
            g.control(Stuck)
        assert g.control(Script(result="on")) == "on"


def test_a_rescale_that_timed_out_can_be_run_again():
    with fleet().connect(":memory:", timeout=90) as g:
        g.send("spinner/a", {})
        assert "added partitions stay" in held_up_by_a_loop(lambda timeout: g.rescale(3, timeout))
        g.set("a", "stop")
        g.rescale(3)
        assert len(g.status(0)) == 3


def test_a_worker_that_lacks_the_operation(tmp_path):
    url, newer = tmp_path / "fleet.chronograph", fleet()
    newer.operation(Unregistered)
    with (
        fleet().connect(url),
        newer.connect(url, run=False) as g,
        pytest.raises(cg.OperationFailed, match="this worker's code has no operation 'Unregistered'; register it"),
    ):
        g.control(Unregistered)


def test_an_operation_that_nobody_took_up_is_called_off(tmp_path):
    url = tmp_path / "fleet.chronograph"
    fleet().connect(url).close()
    with cg.connect("fleet", url) as g, pytest.raises(cg.NeedsCode, match=r"no worker runs.* called off"):
        g.pause()
    with fleet().connect(url) as g:
        g.control(Script)
        assert [entry.status for entry in g.control_log()] == ["timed out", "done"]
        assert g.ask("cell/a", {}) == 1


def test_bad_definitions():
    graph = fleet()

    class Lazy(cg.Operation):
        async def at_shard(self, shard):
            pass

    class Typed(cg.State):
        n: int = 0

    class Unreadable(cg.Operation):
        either: list[int] | set[int]

    def typed(v: cg.Vertex[Typed], msg):
        pass

    for mistake, words in [
        (lambda: graph.operation(print), r"subclass of cg\.Operation"),
        (lambda: graph.operation(Lazy), "plain function"),
        (lambda: graph.operation(Unreadable), "cannot be read from JSON"),
        (lambda: graph.operation(type("Total", (cg.Operation,), {})), "another operation named 'Total'"),
        (lambda: graph.behavior(typed, version=0), "whole number from 1"),
        (lambda: graph.behavior(typed, kind="cell", version=3), "one type of state"),
        (lambda: graph.behavior(lambda v, msg: None, kind="cell", version=2), "has a version 2 already"),
    ]:
        with pytest.raises(cg.DefinitionError, match=words):
            mistake()
