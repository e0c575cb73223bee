"""An operation finishes once, though its caller and its workers die."""

from chronograph.wire.records import partition_of
from tests.control.fleet import CELLS, Release, Total, entry_of, fleet, home
from tests.support.workers import eventually, owners

CALLER = """
import os, signal, sys
import chronograph as cg
from chronograph.client import controlling

controlling.write_markers = lambda *arguments, **options: os.kill(os.getpid(), signal.SIGKILL)
cg.connect(sys.argv[1], sys.argv[2], timeout=600).rescale(3)
"""

FATAL = """
import os, sys
import chronograph as cg

graph = cg.Graph("fatal", 2)

@graph.operation
class Fatal(cg.Operation):
    blocking = True

    def at_shard(self, shard):
        os._exit(3)

def start():
    with graph.connect("fatal.chronograph", timeout=600) as g:
        if not g.control_log():
            g.control(Fatal)
        g.checkpoint()
        g.pause()
        print(g.control_log()[0].error)

for _ in range(8):
    if not os.fork():
        sys.exit(start())
    if not os.wait()[1]:
        break
"""


def test_an_operation_that_kills_its_worker_fails_in_the_end(workers):
    starts = workers.run("-c", FATAL)
    starts.wait(200)
    assert "the worker died each time it ran Fatal" in starts.output


def test_a_rescale_outlives_its_caller_and_its_coordinator(kafka, workers, name):
    with fleet(name).connect(kafka.url, timeout=90) as g:
        started = [workers.process("tests.control.fleet", kafka.url, GRAPH_NAME=name) for _ in range(2)]
        eventually(lambda: len(owners(g)) == 2)
        for address in CELLS:
            g.send(address, {"coins": 1, "hops": 5, "note": 0})
        g.send("spinner/held", {})  # The drain cannot end, so the kill falls inside the operation.
        g.flush()
        assert workers.run("-c", CALLER, name, kafka.url).wait(90) < 0
        eventually(lambda: len(g.status(0)) == 3 and len(owners(g)) == 2)
        owner = eventually(lambda: g.status(0)[0].owner)
        next(worker for worker in started if f":{worker.pid}:" in owner).end()
        for address in CELLS:
            g.send(address, {"coins": 1, "hops": 5, "note": 1})
        assert entry_of(g, "cg.Rescale").status == "open"
        g.control(Release("held"))
        assert g.control(Total) == 2 * len(CELLS)
        assert [entry.status for entry in g.control_log()] == ["done"] * 3
        assert [state["notes"] for state in g.get(CELLS)] == [[0, 1]] * len(CELLS)
        moved = next(address for address in CELLS if partition_of(address.encode(), 3) == 2)
        assert (home(g, moved), g.ask(moved, {})) == (2, 1)
