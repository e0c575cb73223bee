import pytest

import chronograph as cg
from tests.history.conftest import eager, make_world, world  # noqa: F401
from tests.history.world import puppet

AWKWARD = ["nul\x00", "nul\\u0000", "nul\\\x00", "<&\"'>", "line\r\n\t", "\ufffe😀", "=1+1", "-2", " @x", "'q", ""]


@pytest.fixture(scope="package")
def awkward():
    """A ring of vertices whose keys, labels and states are all awkward text."""
    graph = cg.Graph("awkward", 2)
    graph.behavior(puppet)
    with graph.connect(":memory:") as g:
        for number, key in enumerate(AWKWARD):
            g.put(f"k/{key}", {"text": key, "kind": "mine"})
            g.link(f"k/{key}", f"k/{AWKWARD[number - 1]}", key, {"w": number}, time=f"2020-01-{number + 1:02}")
        g.link("k/-2", "=cmd/never", time="2021-01-01")
        g.settle()
        yield g
