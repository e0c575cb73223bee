"""Places the vertices of a small graph, so that distances on the page follow distances along edges.

It is stress majorization (Gansner, Koren and North, 2004), with points as complex numbers. The same input gives the
same picture, and vertices that were placed before move little.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Point = tuple[float, float]
_Points = NDArray[np.complex64]
_Reals = NDArray[np.float32]

_ROOM = 64.0
"""The least distance between two vertices, in pixels at full size."""
_WIDTH = 1.45
"""Screens and labels are wider than they are tall."""
_ANCHOR = 0.25
"""How hard a vertex holds on to its earlier place, against the pull of all the others together."""
_ROUNDS, _ROUNDS_AGAIN, _ROUNDS_APART = 120, 30, 20


def place(ids: Sequence[str], edges: Iterable[tuple[str, str]], before: Mapping[str, Point]) -> list[Point]:
    if before.keys() == set(ids):
        return [before[id] for id in ids]
    if len(ids) < 2:
        return [before.get(id, (0.0, 0.0)) for id in ids]
    hops = _hops(ids, edges)
    lengths = hops * np.float32(max(1.6 * _ROOM, 0.62 * _ROOM * len(ids) ** 0.5 / hops.mean()))
    weights = np.divide(1, hops**3, out=np.zeros_like(hops), where=hops > 0)
    weights /= weights.sum(axis=1, keepdims=True)
    known = np.array([id in before for id in ids])
    start = np.array([complex(x / _WIDTH, y) for x, y in (before.get(id, (0, 0)) for id in ids)], np.complex64)
    start[~known] = _beside(start, known, hops)[~known] + _scatter(ids)[~known]

    points, anchors, pushes = start, known * np.float32(_ANCHOR), weights * lengths
    for _ in range(_ROUNDS_AGAIN if 2 * known.sum() > len(ids) else _ROUNDS):
        pulled = (weights * points).sum(axis=1) + _pushed(points, pushes)
        points = (pulled + anchors * start) / (1 + anchors)
    if not known.any():
        points = _level(points)
    for _ in range(_ROUNDS_APART):
        points = points + _pushed(points, np.maximum(0, _ROOM - np.abs(points[:, None] - points)) * np.float32(0.4))
    return [(round(point.real * _WIDTH, 1), round(point.imag, 1)) for point in points.tolist()]


def _hops(ids: Sequence[str], edges: Iterable[tuple[str, str]]) -> _Reals:
    """The distance of each pair. Those with no path between them are one hop beyond the farthest."""
    index = {id: number for number, id in enumerate(ids)}
    reached = np.eye(len(ids), dtype=np.float32)
    adjacent, hops = reached.copy(), np.zeros_like(reached)
    for source, target in edges:
        adjacent[index[source], index[target]] = adjacent[index[target], index[source]] = 1
    while True:
        hops += 1 - reached
        reached, earlier = np.minimum(1, reached @ adjacent), reached
        if np.array_equal(reached, earlier):
            return hops


def _beside(points: _Points, known: NDArray[np.bool_], hops: _Reals) -> _Points:
    """For each vertex, the middle of the placed ones that are nearest along edges."""
    if not known.any():
        return points
    nearest = hops[:, known] == hops[:, known].min(axis=1, keepdims=True)
    middles: _Points = (nearest * points[known]).sum(axis=1) / nearest.sum(axis=1)
    return middles


def _scatter(ids: Sequence[str]) -> _Points:
    """An offset that depends on the address alone."""
    draws = np.array([divmod(zlib.crc32(id.encode()) * 2654435761 % 2**32, 2**16) for id in ids]) / 2**16
    offsets: _Points = (_ROOM * (0.5 + draws[:, 1]) * np.exp(2j * np.pi * draws[:, 0])).astype(np.complex64)
    return offsets


def _pushed(points: _Points, strengths: _Reals) -> _Points:
    """The sum, for each point, of a push of that strength straight away from each other point."""
    apart = points[:, None] - points
    pushes: _Points = (apart * (strengths / np.maximum(np.abs(apart), np.float32(1e-3)))).sum(axis=1)
    return pushes


def _level(points: _Points) -> _Points:
    """Centred, and turned so that the longest axis lies flat."""
    points = points - points.mean()
    turned: _Points = points * np.complex64(np.exp(-0.5j * np.angle((points * points).sum())))
    return turned
