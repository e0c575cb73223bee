"""The examples on real input, and PageRank on several workers with a kill."""

import gzip
import random
import subprocess
import sys

import networkx as nx
import pytest

from examples import pagerank, word_count
from tests.support.workers import ROOT, eventually, owners


@pytest.fixture
def gnutella(data, tmp_path):
    """The first edges of the network, and a file of them."""
    with gzip.open(data / "snap-p2p-gnutella31" / "p2p-Gnutella31.txt.gz", "rt") as file:
        lines = [line for line in file if not line.startswith("#")][:4000]
    (path := tmp_path / "edges.txt").write_text("".join(lines))
    return [tuple(f"page/{key}" for key in line.split()) for line in lines], path


def check_ranks(g, pages, edges):
    """Against networkx, whose ranks sum to 1. Pages without edges only scale them."""
    network = nx.DiGraph(edges)
    network.add_nodes_from(pages)
    batch, live = nx.pagerank(network, tol=1e-15, max_iter=1000), pagerank.ranks(g.snapshot())
    total = sum(live.values())
    assert live == pytest.approx({page: share * total for page, share in batch.items()}, abs=1e-6)
    assert pagerank.error(g.snapshot()) < 1e-6


def test_pagerank_follows_removals_and_additions_in_a_fraction_of_the_steps(gnutella):
    edges, path = gnutella
    pages = {page for edge in edges for page in edge}
    with pagerank.graph.connect(":memory:") as g:
        g.load(path, 1, 2, kind="page")
        check_ranks(g, pages, edges)
        loaded = pagerank.steps(g)
        random.Random(0).shuffle(edges)
        g.unlink(*edges[0])
        g.settle()
        assert 0 < pagerank.steps(g) - loaded < loaded / 5
        for source, target in edges[1:40]:
            g.unlink(source, target)
            g.link(target, source)
        g.settle()
        check_ranks(g, pages, edges[40:] + [edge[::-1] for edge in edges[1:40]])


def test_pagerank_on_kafka_with_a_kill(kafka, workers, gnutella):
    edges = gnutella[0][:1500]
    victim, _ = (workers.process(ROOT / "examples" / "pagerank.py", kafka.url) for _ in range(2))
    with pagerank.graph.connect(kafka.url) as g:
        eventually(lambda: len(owners(g)) == 2 and g.get([f"page/{n}" for n in range(100)]))
        for edge in edges:
            g.link(*edge)
        g.close_epoch()
        eventually(lambda: any(state and state["rank"] > 0.15 for state in g.get([edge[1] for edge in edges[:50]])))
        victim.kill()
        for edge in edges[::10]:
            g.unlink(*edge)
        g.settle(timeout=240)  # Rounds among the same vertices do not count as progress.
        check_ranks(g, {page for edge in edges for page in edge}, set(edges) - set(edges[::10]))


def test_word_counts_follow_edits(data):
    lines = (data / "alice" / "11-0.txt").read_text("utf-8-sig").splitlines()

    def counts():
        query = "select key, (state->>'count')::int as n from vertices where kind = 'word' and n > 0"
        return dict(g.snapshot().sql(query).fetchall())

    with word_count.graph.connect(":memory:") as g:
        word_count.put_lines(g, lines)
        found = counts()
        assert (sum(found.values()), len(found), found["the"], found["alice"]) == (30_423, 3009, 1818, 403)
        for number in range(101, 201):
            g.remove(f"line/{number}")
        word_count.put_lines(g, lines[500:600])
        assert counts() == word_count.words_of("\n".join(lines[500:600] + lines[200:]))


@pytest.mark.parametrize(
    ("script", "text", "words"),
    [
        ("word_count.py", "to be\nor not to be\n", "│ be      │     2 │"),
        ("pagerank.py", "1 2\n2 3\n3 1\n", "Removed 3 edges"),
    ],
)
def test_the_scripts_run(tmp_path, script, text, words):
    (path := tmp_path / "input.txt").write_text(text)
    command = [sys.executable, ROOT / "examples" / script, path]
    assert words in subprocess.run(command, capture_output=True, text=True, check=True).stdout
