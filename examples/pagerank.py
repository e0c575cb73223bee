"""Incremental PageRank: a change of edges recomputes only the ranks that it moves.

    python examples/pagerank.py p2p-Gnutella31.txt.gz

loads a list of edges, such as SNAP's Gnutella network (Ripeanu, Foster and Iamnitchi), removes some of them, and
compares the ranks with a batch computation each time. It runs in memory. For Kafka, start any number of
`chronograph worker examples/pagerank.py --url URL`, and add that --url.
"""

import argparse
import os

import chronograph as cg

DAMPING = 0.85
TOLERANCE = 1e-8
"""A rank that moves by less is not passed on."""

# Only `settle` closes an epoch here. So the rounds start once, when all the edges of a load are in.
graph = cg.Graph("pagerank", epoch_every=None)


@graph.trigger("page", field="rank", edges=True, when=lambda old, new: abs(new - (old or 0)) > TOLERANCE)
def spread(v, old: float | None, new: float) -> None:
    if edges := v.edges:
        share = new / len(edges)
        for edge in edges:
            v.contribute(edge.target, "rank", share)


@graph.accumulator("page", "rank", sync=True)
def rank(v, parts) -> None:
    v.state["rank"] = 1 - DAMPING + DAMPING * sum(parts.values())


def ranks(snap) -> dict[str, float]:
    return dict(snap.sql("select id, (state->>'rank')::double from vertices where kind = 'page'").fetchall())


def error(snap) -> float:
    """The greatest difference from the batch answer, on the scale of these ranks, which start at 0.15.

    The batch ranks sum to 1, and share out what pages without edges hold. That multiplies them all by one factor.
    """
    live, batch = ranks(snap), cg.algorithms.pagerank(snap, DAMPING, iterations=200)
    factor = (1 - DAMPING) / (1 - DAMPING + DAMPING * _held_by_dead_ends(snap, batch)) * len(batch)
    return max(abs(live[page] - factor * share) for page, share in batch.items())


def _held_by_dead_ends(snap, batch) -> float:
    return 1 - sum(batch[page] for (page,) in snap.sql("select distinct source from edges").fetchall())


def steps(g) -> int:
    return sum(shard.steps for shard in g.status())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", help="a file with a source and a target on each line")
    parser.add_argument("--remove", type=int, default=100, help="how many edges to remove (default: 100)")
    parser.add_argument("--url", default=os.environ.get("CHRONOGRAPH_URL", ":memory:"))
    arguments = parser.parse_args()
    with graph.connect(arguments.url) as g:
        g.load(arguments.path, source=1, target=2, kind="page")
        snap, loaded = g.snapshot(), steps(g)
        print(f"Loaded in {loaded:,} steps, within {error(snap):.0e} of the batch answer")
        chosen = snap.sql("select source, target from edges order by md5(source || target) limit ?", [arguments.remove])
        for source, target in (removed := chosen.fetchall()):
            g.unlink(source, target)
        g.settle()
        snap = g.snapshot()
        print(f"Removed {len(removed):,} edges in {steps(g) - loaded:,} steps, within {error(snap):.0e}")
        print(snap.sql("select key, (state->>'rank')::double as rank from vertices order by rank desc limit 5"))


if __name__ == "__main__":
    try:
        main()
    except cg.ChronographError as failure:
        raise SystemExit(f"error: {failure}") from None
