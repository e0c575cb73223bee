"""The figures that are known of public graphs."""

from collections import Counter
from statistics import fmean

import pytest

import chronograph as cg

# Vertices; edges; weak components and the largest; strong components and the largest; triangles.
FIGURES = {
    "edges-konect-ucsocial/out.opsahl-ucsocial.gz": (1899, 20296, 4, 1893, 601, 1294, 14319),
    "edges-manufacturing-emails/communication.csv.gz": (167, 5784, 1, 167, 42, 126, 37209),
    "raphtory-lotr/lotr.csv": (139, 701, 3, 134, 72, 66, 1619),
    "snap-bitcoin-otc/soc-sign-bitcoinotc.csv.gz": (5881, 35592, 4, 5875, 1144, 4709, 33493),
    "snap-collegemsg/CollegeMsg.txt.gz": (1899, 20296, 4, 1893, 601, 1294, 14319),
    "snap-p2p-gnutella31/p2p-Gnutella31.txt.gz": (62586, 147892, 12, 62561, 48438, 14149, 2024),
    "snap-sx-mathoverflow/sx-mathoverflow.txt.gz": (24818, 239978, 104, 24668, 11626, 13095, 1403919),
    "snap-wikispeedia/links.tsv.gz": (4589, 119879, 1, 4589, 516, 4051, 550544),
}


def load(g, path, source=1, target=2):
    g.load(path, source=source, target=target)
    return g.snapshot()


def count_and_largest(components):
    sizes = Counter(components.values())
    return len(sizes), max(sizes.values())


@pytest.mark.parametrize("path", FIGURES)
def test_figures(data, path):
    with cg.connect("figures", ":memory:") as g:
        x = load(g, data / path)
        degrees = cg.algorithms.degrees(x, "out")
        assert FIGURES[path] == (
            len(degrees),
            sum(degrees.values()),
            *count_and_largest(cg.algorithms.weak_components(x)),
            *count_and_largest(cg.algorithms.strong_components(x)),
            sum(cg.algorithms.triangles(x).values()) / 3,
        )
        if "gnutella" in path:
            assert round(fmean(cg.algorithms.clustering(x, directed=False).values()), 4) == 0.0055


def test_friendships(data):
    with cg.connect("figures", ":memory:") as g:
        x = load(g, data / "debs2016/friendships.dat.gz", 2, 3)
        assert count_and_largest(cg.algorithms.weak_components(x)) == (1, 4139)
        assert sum(cg.algorithms.triangles(x).values()) == 3 * 123231
