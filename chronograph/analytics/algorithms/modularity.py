"""Louvain: move vertices to the community that suits them best, make each community a vertex, and start again.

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
    member = np.arange(size)
    with closing(Bar("Louvain", size)) as bar:
        while rows.weight.any():
            level = _Level(rows, resolution)
            for _ in range(_SWEEPS_MAX):
                if not level.sweep(random):
                    break
                bar.show(size - np.count_nonzero(level.total))
            kept, community = np.unique(level.community, return_inverse=True)
            if len(kept) == rows.size:
                break
            member = community[member]
            rows = Rows.of(len(kept), community[rows.source], community[rows.target], rows.weight, np.add)
    # A community falls apart if the vertex that joined it up moves on. Splitting it can only raise the modularity.
    inner = member[graph.source] == member[graph.target]
    return named(graph.ids, least_joined(size, graph.source[inner], graph.target[inner]), "community")


class _Level:
    """The communities of one graph, whose rows hold each edge both ways."""

    def __init__(self, rows: Rows, resolution: float) -> None:
        self._rows = rows
        self._strength = np.bincount(rows.source, rows.weight, rows.size)
        self._whole = self._strength.sum()
        self._penalty = resolution / self._whole
        self._restless = np.flatnonzero(self._strength)
        self.community = np.arange(rows.size)
        self.total = self._strength.copy()
        self._modularity = self._measure()

    def sweep(self, random: "np.random.Generator") -> bool:
        """Offer a move to each vertex whose surroundings changed. Says whether another sweep is worth making."""
        rows, before, reached = self._rows, self.community.copy(), self._modularity
        for group in np.array_split(random.permutation(self._restless), min(_GROUPS, len(self._restless))):
            self._move(np.sort(group))
        self._modularity = self._measure()
        if self._modularity <= reached:
            self.community = before
            return False
        self._restless = np.unique(rows.target[rows.leaving(np.flatnonzero(self.community != before))])
        return self._modularity - reached > _GAIN_MIN and len(self._restless) > 0

    def _measure(self) -> float:
        inner = self._rows.weight[self.community[self._rows.source] == self.community[self._rows.target]].sum()
        return float((inner - self._penalty * np.square(self.total).sum()) / self._whole)

    def _move(self, group: Vector) -> None:
        rows, community, strength = self._rows, self.community, self._strength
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
        gain = pull - self._penalty * strength[vertex] * (self.total[choice] - stays * strength[vertex])
        starts = run_starts(vertex)
        best = np.flatnonzero(gain == np.repeat(np.maximum.reduceat(gain, starts), np.diff(starts, append=len(gain))))
        best = best[run_starts(vertex[best])]
        best = best[gain[best] > gain[stays] + 1e-12 * strength[group]]
        movers = vertex[best]
        np.subtract.at(self.total, community[movers], strength[movers])
        np.add.at(self.total, choice[best], strength[movers])
        community[movers] = choice[best]
