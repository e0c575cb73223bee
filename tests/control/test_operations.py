"""Operations, built in and a user's own, on one graph for each log."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import chronograph as cg
from chronograph.model.limits import MIB
from chronograph.runtime import checkpoints
from tests.control.fleet import CELLS, CutScript, Find, Script, Tell, Total, entry_of, fleet, held_up_by_a_loop, home
from tests.support.foreign import produce
from tests.support.workers import Workers, eventually, settle_gives_up


@pytest.fixture(scope="module", params=["file", "kafka"])
def g(request, tmp_path_factory):
    folder, graph = tmp_path_factory.mktemp("control"), fleet(f"g{uuid.uuid4().hex[:10]}")
    url = request.getfixturevalue("kafka").url if request.param == "kafka" else str(folder / "test.chronograph")
    with Workers(folder) as workers, graph.connect(url, timeout=90) as g:
        if request.param == "kafka":
            workers.thread(graph, url)
        yield g


@pytest.fixture
def cell(name):
    return f"cell/{name}"


def test_a_blocking_operation_sees_one_cut(g):
    before = g.control(Total)
    for address in CELLS:
        g.send(address, {"coins": 10, "hops": 20})
    assert g.control(Total, reason="an audit") == before + 10 * len(CELLS)
    entry = entry_of(g, "Total")
    assert (entry.status, entry.reason, entry.result) == ("done", "an audit", before + 10 * len(CELLS))


def test_an_operation_follows_earlier_commands_and_may_send(g, name):
    g.put(f"{name}/a", {"n": 1})
    assert [state for state in g.control(Find(f"{name}/a")) if state] == [{"n": 1}]
    g.send("cell/told", {})
    g.control(Tell("cell", {"note": name}))
    g.settle()
    assert g.get("cell/told")["notes"] == [name]


def test_set_falls_between_two_commands(g, cell, name):
    for value in 1, {"a": [None]}, 3:
        g.set(name, value)
        g.send(cell, {"look": name})
    assert [value for _, value in g.get(cell)["saw"]] == [1, {"a": [None]}, 3]
    with pytest.raises(cg.StepFailed, match=r"no parameter 'unset'; set it with g\.set"):
        g.ask(cell, {"look": "unset"})
    g.settle(strict=False)


def test_switch_falls_between_two_commands(g, cell):
    for version in 2, 1:
        g.send(cell, {"look": "rate"})
        g.switch("cell", version)
    g.send(cell, {"look": "rate"})
    assert g.get(cell)["saw"] == [[1, 1], [2, 1], [1, 1]]


def test_checkpoint_returns_once_every_shard_has_one(g):
    before = checkpoints.latest(g.stored(), [0, 1])
    g.checkpoint()
    after = checkpoints.latest(g.stored(), [0, 1])
    assert all(after[shard] != before.get(shard) for shard in (0, 1))


def test_a_moved_vertex_keeps_its_state_order_and_ids(g, cell, name):
    g.send(cell, {"note": 0}, id="first")
    first = home(g, cell)
    g.send(cell, {"note": 1})
    g.move(cell, 1 - first)
    g.send(cell, {"note": 0}, id="first")
    g.send(cell, {"note": 2, "look": "rate"})
    g.set("rate", 2)
    g.set("rate", 1)
    assert home(g, cell) == 1 - first
    assert g.get(cell) == {"coins": 0, "notes": [0, 1, 2], "saw": [[1, 1]]}
    g.move(cell, first)
    assert (home(g, cell), g.ask(cell, {})) == (first, 1)
    assert [step.version for step in g.history(cell)] == [1, 2, 3, 4]


def test_a_paused_graph_keeps_commands_and_answers_questions(g, cell):
    g.send(cell, {"note": "before"})
    g.pause()
    try:
        g.send(cell, {"note": "during"})
        assert g.get(cell)["notes"] == ["before"]
        with cg.connect(g.name, g.url, timeout=90) as other:
            other.send(cell, {"note": "other"})
            assert other.get(cell)["notes"] == ["before"]
        assert eventually(lambda: all(shard.paused for shard in g.status(0)))
        assert sum(shard.lag for shard in g.status(0)) >= 2
        settle_gives_up(g, r"paused; g\.resume\(\)")
        assert home(g, cell) in (0, 1)
        g.pause()
    finally:
        g.resume()
    assert g.get(cell)["notes"] == ["before", "during", "other"]


def test_several_at_once(g, name):
    total = g.control(Total)
    for address in CELLS:
        g.send(address, {"hops": 30})
    operations = [kind(result=str(number)) for number in range(4) for kind in (Script, CutScript)] + [Total()] * 2
    with ThreadPoolExecutor(len(operations)) as pool:
        assert list(pool.map(g.control, operations)) == [*"00112233", total, total]


@pytest.mark.parametrize(
    ("fail", "words"), [(1, "on shard 1: ValueError: not on this shard"), ("complete", "in complete: KeyError")]
)
def test_a_blocking_operation_that_fails_changes_nothing(g, cell, fail, words):
    calls = [["set", "rate", 9], ["send", cell, {"note": "sent"}], ["pause"], ["switch", "cell", 2]]
    with pytest.raises(cg.OperationFailed, match=words) as caught:
        g.control(CutScript(calls, fail))
    assert "fleet.py" in str(caught.value)
    assert entry_of(g, "CutScript").status == "failed"
    g.send(cell, {"look": "rate"})
    g.settle()
    assert g.get(cell) == {"coins": 0, "saw": [[1, 1]]}


def test_an_endless_loop_times_a_blocking_operation_out(g, cell, name):
    g.send(f"spinner/{name}", {})
    try:
        assert "look for an endless loop" in held_up_by_a_loop(lambda timeout: g.switch("cell", 2, timeout))
        assert entry_of(g, "cg.Switch").status == "timed out"
        assert g.ask(cell, {}) == 1
    finally:
        g.set(name, "stop")
    g.settle()


def test_values_at_the_limit_get_through(g):
    """Each quote takes two bytes of JSON, and twice that in the records that carry it."""
    times = (MIB - 200) // 2
    assert g.control(CutScript(result='"', times=times)) == '"' * times
    assert g.control(Script(result='"' * times)) == '"' * times


def test_junk_in_the_control_topic_is_passed_over(g):
    for value in b"\xff", b'{"type": "ticket"}', b'{"type": "cancel", "number": 0}', None:
        produce(g, None, value, g.stored().topics.control)
    assert g.control(Script(result="still")) == "still"
    assert g.control_log()[-1].result == "still"
