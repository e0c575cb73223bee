from concurrent.futures import ThreadPoolExecutor

import pytest

import chronograph as cg
from chronograph.history import saved
from chronograph.log.stored import StoredGraph
from tests.history.world import Pay
from tests.support.bank import Deposit, Transfer, bank


def test_names_are_listed_deleted_and_raced_for(connect, name, url):
    g = connect(bank(name))
    assert g.snapshots() == []
    snapshots = []
    for _ in range(4):
        g.send("account/a", Transfer("account/b", 1))
        g.settle()
        snapshots.append(g.snapshot())
    snapshots[1].save("a")
    snapshots[0].save("z")
    assert g.snapshots() == [("z", snapshots[0].at, 2, False), ("a", snapshots[1].at, 4, False)]
    assert list(g.snapshots().df()["name"]) == ["z", "a"]

    with cg.connect(name, url) as other:
        held = other.snapshot("a")
        g.delete_snapshot("a")
        assert ("a" in other.snapshots(), "z" in other.snapshots()) == (False, True)
        assert held.state("account/b") == {"balance": 2}
        with pytest.raises(cg.NotFound, match="it has 'z'"):
            other.delete_snapshot("a")

        with ThreadPoolExecutor(4) as pool:
            attempts = [pool.submit(snapshot.save, "a") for snapshot in snapshots]
        (winner,) = (snapshot for snapshot, done in zip(snapshots, attempts, strict=True) if not done.exception())
        assert other.snapshot("a").steps == winner.steps

    g.send("account/b", Deposit(1))
    g.settle()
    assert g.snapshot().diff(snapshots[3]).vertices.changed["account/b"].after == {"balance": 5}
    assert [cause.vertex for cause in g.trace("account/b", 1).causes] == ["account/a"]


def test_the_saver_that_writes_second_loses_even_if_it_found_the_name_free(world, monkeypatch):
    first, second = world.run(("account/a", Pay(1))), world.run(("account/a", Pay(1)))
    put = world.graph.put

    def overtaken(key, value):
        saved.save(StoredGraph(world.log, "world"), "n", first.position)
        put(key, value)

    monkeypatch.setattr(world.graph, "put", overtaken)
    with pytest.raises(cg.InvalidValue, match="already names"):
        second.save("n")
    assert saved.find(StoredGraph(world.log, "world"), "n") == first.position


@pytest.mark.parametrize("bad", ["", 5, "\ud800"])
def test_a_bad_name_is_refused(awkward, bad):
    for call in awkward.snapshot().save, awkward.snapshot, awkward.delete_snapshot:
        with pytest.raises(cg.InvalidValue, match="name"):
            call(bad)
