"""Control through each sort of connection, and across restarts."""

import asyncio

import pytest

import chronograph as cg
from tests.control.fleet import CELLS, Total, fleet, home


def test_a_pause_outlasts_a_restart_and_close_does_not_wait(tmp_path):
    url = tmp_path / "fleet.chronograph"
    with fleet().connect(url, timeout=600) as g:
        g.send("cell/a", {"note": 1})
        g.pause()
        g.send("cell/a", {"note": 2})
    with fleet().connect(url, timeout=600) as g:
        assert g.get("cell/a")["notes"] == [1]
        with pytest.raises(cg.Timeout, match=r"paused; g\.resume\(\)"):
            g.ask("cell/a", {"note": 3}, timeout=0.3)
        g.rescale(3)
        g.checkpoint()
        assert [shard.paused for shard in g.status(0)] == [True] * 3
    with fleet().connect(url) as g:
        assert g.get("cell/a")["notes"] == [1]
        g.resume()
        g.settle()
        assert g.get("cell/a")["notes"] == [1, 2, 3]


def test_a_test_connection_keeps_its_clock():
    with fleet().test(start="2001-01-01") as g:
        for address in CELLS:
            g.send(address, {"later": {"coins": 1}, "after": 60})
        g.rescale(3)
        g.elapse(59)
        assert g.control(Total) == 0
        g.elapse(1)
        assert g.control(Total) == len(CELLS)


def test_time_passes_in_a_paused_test_and_its_timers_wait():
    with fleet().test() as g:
        g.send("cell/a", {"later": {"coins": 1}, "after": 60})
        g.pause()
        g.elapse(120)
        assert g.control(Total) == 0
        g.resume()
        g.settle()
        assert g.control(Total) == 1


def test_an_async_connection():
    async def main():
        async with fleet().connect_async(":memory:") as g:
            await asyncio.gather(*(g.send(address, {"coins": 1, "hops": 5}) for address in CELLS))
            totals = await asyncio.gather(g.control(Total), g.rescale(3), g.set("rate", 2), g.checkpoint())
            await g.pause()
            asking = asyncio.create_task(g.ask("cell/0", {"look": "rate"}))
            await g.switch("cell", 2)
            await g.move("cell/0", 2)
            await g.resume()
            assert (totals[0], await asking) == (len(CELLS), 2)
            assert (await g.get("cell/0"))["saw"] == [[2, 2]]
            assert {entry.status for entry in await g.control_log()} == {"done"}

    asyncio.run(main())


def test_a_graph_without_code(tmp_path):
    with cg.connect("plain", tmp_path / "plain.chronograph") as g:
        for number, address in enumerate(CELLS):
            g.put(address, {"n": number})
        g.rescale(9)
        g.move("cell/0", 8)
        g.pause()
        g.put("cell/0", {"n": -1})
        assert g.get("cell/0") == {"n": 0}
        g.resume()
        g.settle()
        assert [state["n"] for state in g.get(CELLS)] == [-1, *range(1, len(CELLS))]
        assert len(g.status(0)) == 9


def test_an_ordered_graph_is_read_as_of_an_epoch_after_it_grew():
    with fleet(ordered=True, epoch_every=None).connect(":memory:") as g:
        for epoch in range(3):
            for address in CELLS:
                g.send(address, {"coins": 1})
            if epoch == 1:
                g.rescale(4)
                g.move("cell/0", (home(g, "cell/0") + 1) % 4)
                assert g.get(CELLS, consistency="epoch") == [{"coins": 1}] * len(CELLS)
            assert g.get(CELLS, consistency="fresh") == [{"coins": epoch + 1}] * len(CELLS)
