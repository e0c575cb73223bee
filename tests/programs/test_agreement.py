"""Generated classes give the same answers, and leave the same state, in plain Python and on the graph."""

import random

import pytest

import chronograph as cg
from tests.programs.generating import METHODS, Writer
from tests.programs.support import agree, define


def check(seeds, partitions):
    graph = cg.Graph("generated", partitions)
    sources = {seed: Writer(random.Random(seed)).program(f"P{seed}") for seed in seeds}
    classes = {seed: define(graph, source)[f"P{seed}"] for seed, source in sources.items()}
    with graph.connect(":memory:") as g:
        for seed, cls in classes.items():
            rng, plain = random.Random(seed), cls()
            try:
                for _ in range(8):
                    agree(g, plain, f"f{rng.randrange(METHODS)}", rng.randrange(9), b=rng.randrange(9))
                agree(g, plain, "dump")
            except (AssertionError, cg.StepFailed) as error:
                raise AssertionError(f"seed {seed}; its source is Writer(Random({seed})).program('P')") from error
        return g.snapshot().sql("select count(*) from events where sender is not null").fetchall()[0][0]


@pytest.mark.parametrize("partitions", [1, 5])
def test_generated_programs(partitions):
    hops = check(range(100 * partitions, 100 * partitions + 8), partitions)
    assert hops > 300
