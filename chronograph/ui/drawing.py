"""The graph around some vertices, ready to be drawn: placed, coloured by kind and sized by a field."""

import math
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Final

import msgspec

from chronograph.model.addresses import kind_of
from chronograph.model.fields import pick
from chronograph.ui import fields, layout
from chronograph.ui.surroundings import Rank, Surroundings
from chronograph.wire.patches import pointer

VERTICES_MAX: Final = 300
EDGES_MAX: Final = 1200
"""More than this cannot be read, and so is not worth the wait."""

_COLOURS = ("#4f7fe8", "#e8913a", "#2fa98c", "#d95c8a", "#9370db", "#a8a232", "#3aaed0", "#b5714f", "#7d8ba1")
"""They stand out against a light page and against a dark one."""
_RADIUS_MIN, _RADIUS_MAX = 5.0, 21.0


class Vertex(msgspec.Struct):
    id: str
    x: float
    y: float
    radius: float
    colour: str
    alive: bool
    value: float | None
    """What it is sized by."""
    root: bool
    hidden: int
    """Of a root's neighbours, how many are not drawn."""


class Edge(msgspec.Struct):
    """All the edges from one vertex to another."""

    source: str
    target: str
    links: int
    labels: list[str]
    width: float


class Drawing(msgspec.Struct):
    vertices: list[Vertex]
    edges: list[Edge]
    hidden_edges: int
    """Those between the drawn vertices that are left out."""
    kinds: list[tuple[str, str]]
    """Each with its colour."""
    fields: list[str]
    """The numeric fields that vertices could be sized by."""


class Palette:
    """A kind keeps the colour that it was first given."""

    def __init__(self) -> None:
        self._colours: dict[str, str] = {}
        self._lock = threading.Lock()

    def colour(self, address: str) -> str:
        with self._lock:
            return self._colours.setdefault(kind_of(address), _COLOURS[len(self._colours) % len(_COLOURS)])


def around(near: Surroundings, roots: Sequence[str], limit: int, rank: Rank) -> tuple[list[str], dict[str, int]]:
    """The roots with up to `limit` neighbours each, and how many neighbours each root has in all."""
    found = near.neighbours(roots, max(1, min(limit, VERTICES_MAX // len(roots) - 1)), rank)
    ids = dict.fromkeys([*roots, *(other for root in roots if root in found for other in found[root][1])])
    return list(ids)[:VERTICES_MAX], {root: count for root, (count, _) in found.items()}


def draw(
    near: Surroundings,
    roots: Sequence[str],
    *,
    size: str | None,
    limit: int,
    rank: Rank,
    palette: Palette,
    before: Mapping[str, layout.Point],
) -> Drawing:
    """`size` is a field's pointer. Without one, a vertex is sized by the links that are drawn at it."""
    ids, degrees = around(near, roots, limit, rank)
    rows = near.edges_among(ids, roots, EDGES_MAX)
    edges = [Edge(source, target, links, labels, _width(links)) for source, target, links, labels, _ in rows]
    pairs = {pair for edge in edges for pair in ((edge.source, edge.target), (edge.target, edge.source))}
    drawn = Counter(one for one, other in pairs if one != other)
    alive = near.states(ids)
    values = _links(ids, edges) if size is None else _numbers(ids, alive, size)
    hidden = Counter(degrees) - drawn
    vertices = [
        Vertex(id, x, y, radius, palette.colour(id), id in alive, value, id in roots, hidden[id])
        for id, (x, y), radius, value in zip(ids, layout.place(ids, pairs, before), _radii(values), values, strict=True)
    ]
    kinds = list({kind_of(vertex.id): vertex.colour for vertex in vertices}.items())
    return Drawing(vertices, edges, rows[0][4] - len(rows) if rows else 0, kinds, _numeric_fields(alive))


def _width(links: int) -> float:
    return round(min(2.2, 0.9 + 0.13 * math.log2(links)), 2)


def _links(ids: Sequence[str], edges: Sequence[Edge]) -> list[float | None]:
    links: Counter[str] = Counter()
    for edge in edges:
        links.update(dict.fromkeys((edge.source, edge.target), edge.links))
    return [links[id] for id in ids]


def _numbers(ids: Sequence[str], states: Mapping[str, Any], field: str) -> list[float | None]:
    return [fields.number(pick(states.get(id), fields.to_path(field))) for id in ids]


def _radii(values: Sequence[float | None]) -> list[float]:
    """The area grows with the value, from the least to the greatest. Halving keeps their difference finite."""
    halves = [value / 2 for value in values if value is not None]
    low, spread = min(halves, default=0), max(halves, default=0) - min(halves, default=0)
    shares = (0 if value is None else (value / 2 - low) / spread if spread else 0.12 for value in values)
    return [round((_RADIUS_MIN**2 + share * (_RADIUS_MAX**2 - _RADIUS_MIN**2)) ** 0.5, 1) for share in shares]


def _numeric_fields(states: Mapping[str, Any]) -> list[str]:
    found = Counter(
        path for state in states.values() for path, value in fields.flatten(state) if fields.number(value) is not None
    )
    return sorted(pointer(*path) for path, _ in found.most_common(40))
