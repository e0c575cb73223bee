"""Louvain: move vertices to the community that suits them best, make each community a vertex, and start again.

On the way back, each finer graph's vertices may move once more, which undoes merges that were made too early.

Vertices move in random groups rather than one at a time. Neighbours seldom share a group, so their moves seldom clash,
and a sweep that fails to raise the modularity is taken back.
"""

from contextlib import closing

import numpy as np

from chronograph.analytics.algorithms.components import least_joined, named
from chronograph.analytics.algorithms.inputs import Viewed, arrays_of, check_between, check_count
from chronograph.analytics.algorithms.sparse import Rows, Vector, both_ways, merge, run_starts
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar

_GROUPS = 64
_SWEEPS_MAX = 50
_GAIN_MIN = 1e-7


def louvain(x: Viewed, weight: str | None = None, *, resolution: float = 1.0, seed: int = 0) -> Values[str]:
    """Each vertex's community, named by its least address. Direction is ignored, and each community is connected.

    A greater `resolution` gives smaller communities. The same graph and `seed` give the same answer.
    """
    check_between("resolution", resolution, 0, 1e12)
    check_count("seed", seed)
    graph = arrays_of(x, weight)
    size, random = len(graph.ids), np.random.default_rng(seed)
    weights = np.ones(len(graph.source)) if graph.weight is None else graph.weight
    weights = weights / (weights.max(initial=0) or 1)
    rows = Rows.of(size, *both_ways(graph.source, graph.target), np.tile(weights, 2), np.add)
    finer: list[tuple[Rows, Vector]] = []
    with closing(Bar("Louvain", 2 * size)) as bar:
        while rows.weight.any():
            found = _Level(rows, resolution, np.arange(rows.size)).improve(random)
            kept, merged = np.unique(found, return_inverse=True)
            if len(kept) == rows.size:
                break
            finer.append((rows, merged))
            rows = Rows.of(len(kept), merged[rows.source], merged[rows.target], rows.weight, np.add)
            bar.show(size - rows.size)
        member = np.arange(rows.size)
        for rows, merged in reversed(finer):
            member = _Level(rows, resolution, member[merged]).improve(random)
            bar.show(size + rows.size)
    # A community falls apart if the vertex that joined it up moves on. Splitting it can only raise the modularity.
    inner = member[graph.source] == member[graph.target]
    return named(graph.ids, least_joined(size, graph.source[inner], graph.target[inner]), "community")


class _Level:
    """The communities of one graph, whose rows hold each edge both ways."""

    def __init__(self, rows: Rows, resolution: float, community: Vector) -> None:
        self._rows = rows
        self._strength = np.bincount(rows.source, rows.weight, rows.size)
        self._whole = self._strength.sum()
        self._penalty = resolution / self._whole
        self._community = community
        self._total = np.bincount(community, self._strength, rows.size)

    def improve(self, random: "np.random.Generator") -> Vector:
        """Offer each vertex a move, and again whenever a neighbour has moved."""
        rows, restless, modularity = self._rows, np.flatnonzero(self._strength), self._measure()
        for _ in range(_SWEEPS_MAX):
            before, reached = self._community.copy(), modularity
            for group in np.array_split(random.permutation(restless), min(_GROUPS, len(restless))):
                self._move(np.sort(group))
            modularity = self._measure()
            if modularity <= reached:
                return before
            restless = np.unique(rows.target[rows.leaving(np.flatnonzero(self._community != before))])
            if modularity - reached < _GAIN_MIN:
                break
        return self._community

    def _measure(self) -> float:
        inner = self._rows.weight[self._community[self._rows.source] == self._community[self._rows.target]].sum()
        return float((inner - self._penalty * np.square(self._total).sum()) / self._whole)

    def _move(self, group: Vector) -> None:
        rows, community, strength = self._rows, self._community, self._strength
        edges = rows.leaving(group)
        edges = edges[rows.source[edges] != rows.target[edges]]
        # Staying is a choice even for a vertex with no edge into its own community.
        vertex, choice, pull = merge(
            np.concatenate([group, rows.source[edges]]),
            community[np.concatenate([group, rows.target[edges]])],
            np.concatenate([np.zeros(len(group)), rows.weight[edges]]),
            np.add,
        )
        stays = choice == community[vertex]
        gain = pull - self._penalty * strength[vertex] * (self._total[choice] - stays * strength[vertex])
        starts = run_starts(vertex)
        best = np.flatnonzero(gain == np.repeat(np.maximum.reduceat(gain, starts), np.diff(starts, append=len(gain))))
        best = best[run_starts(vertex[best])]
        best = best[gain[best] > gain[stays] + 1e-12 * strength[group]]
        movers = vertex[best]
        np.subtract.at(self._total, community[movers], strength[movers])
        np.add.at(self._total, choice[best], strength[movers])
        community[movers] = choice[best]
