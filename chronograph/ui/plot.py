"""`snap.plot()`: a neighbourhood as plain SVG, which needs no script and so also shows in a saved notebook."""

import html
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from chronograph.history.database import literal
from chronograph.history.display import clipped, counted, listed, printable
from chronograph.history.scope import scope_of
from chronograph.model.addresses import as_text, check_address, key_of
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.fields import field_path
from chronograph.ui import fields, queries
from chronograph.ui.drawing import VERTICES_MAX, Drawing, Edge, Palette, Vertex, around, draw
from chronograph.ui.surroundings import Rank, Surroundings
from chronograph.wire.patches import pointer

if TYPE_CHECKING:
    from chronograph.client.view import View

_MARGIN = 70
_WIDTH_MIN, _WIDTH_SHOWN = 480, 860
_GREY = "#8a93a3"


class Plot:
    """A picture of part of a graph. A notebook shows it; `svg` is its text."""

    def __init__(self, drawing: Drawing, size: str | None) -> None:
        self.vertices = [vertex.id for vertex in drawing.vertices]
        self.edges = [(edge.source, edge.target) for edge in drawing.edges]
        self.svg = _svg(drawing, size)

    def __repr__(self) -> str:
        vertices = counted(len(self.vertices), "vertex", "vertices")
        return f"<Plot around {self.vertices[0]!r}: {vertices}, {counted(len(self.edges), 'edge')}>"

    def _repr_svg_(self) -> str:
        return self.svg


def plot(
    view: "View", addresses: str | Sequence[str] | None, hops: int, size: str | None, limit: int, rank: Rank
) -> Plot:
    for name, value in ("hops", hops), ("limit", limit):
        if not isinstance(value, int) or value < 1:
            raise InvalidValue(f"{name} must be a whole number from 1, not {value!r}")
    if rank not in get_args(Rank):
        raise InvalidValue(f"rank must be 'strongest' or 'newest', not {rank!r}")
    if scope_of(view).selection.by_time and size is not None:
        raise InvalidValue("a view by event time holds no states to size vertices by; plot its snapshot, or drop size=")
    roots, near = _roots(view, addresses), Surroundings(view)
    for _ in range(hops - 1):
        if roots == (roots := around(near, roots, limit, rank)[0]):
            break
    field = None if size is None else pointer(*field_path(size))
    drawing = draw(near, roots, size=field, limit=limit, rank=rank, palette=Palette(), before={})
    if all(vertex.value is None for vertex in drawing.vertices):
        names = listed([".".join(fields.to_path(field)) for field in drawing.fields]) or "none"
        raise InvalidValue(f"none of these vertices has a number for {size!r}; their numeric fields: {names}")
    return Plot(drawing, size)


def _roots(view: "View", addresses: str | Sequence[str] | None) -> list[str]:
    if addresses is None:
        if (best := queries.best_connected(view)) is None:
            raise NotFound("there is no vertex to plot here")
        return [best]
    several = isinstance(addresses, Sequence) and not isinstance(addresses, str)
    roots = list(dict.fromkeys(as_text(one, "the address") for one in (addresses if several else [addresses])))
    if not 0 < len(roots) <= VERTICES_MAX:
        raise InvalidValue(f"plot takes from 1 to {VERTICES_MAX} addresses, not {len(roots):,}")
    for root in roots:
        check_address(root)
    found = view.sql(f"select id from vertices where id in ({', '.join(map(literal, roots))})").fetchall()
    if missing := [root for root in roots if (root,) not in found]:
        raise NotFound(f"there is no vertex {listed(missing)} here; plot() with no address takes the best connected")
    return roots


def _text(text: str, limit: int = 200) -> str:
    """XML has no place for control characters, nor for the last two of the basic plane."""
    return html.escape(printable(clipped(text, limit))).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")


def _svg(drawing: Drawing, size: str | None) -> str:
    xs, ys = [vertex.x for vertex in drawing.vertices], [vertex.y for vertex in drawing.vertices]
    width, height = max(_WIDTH_MIN, max(xs) - min(xs) + 2 * _MARGIN), max(ys) - min(ys) + 2 * _MARGIN
    left, top, scale = (min(xs) + max(xs) - width) / 2, min(ys) - _MARGIN, min(1, _WIDTH_SHOWN / width)
    places = {vertex.id: vertex for vertex in drawing.vertices}
    font = min(18, 12 / scale)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" '
        f'width="{width * scale:.0f}" height="{height * scale:.0f}" font-family="system-ui, sans-serif" '
        f'font-size="{font:.1f}" fill="#3d4554" text-anchor="middle" role="img">',
        # A notebook shows it as an image, which cannot see the theme. So it brings its own ground.
        f'<rect x="{left:.0f}" y="{top:.0f}" width="100%" height="100%" rx="8" fill="#fbfcfd"/>',
        *(_edge(edge, places[edge.source], places[edge.target]) for edge in drawing.edges),
        *map(_vertex, drawing.vertices),
        *(_label(vertex, font) for vertex in drawing.vertices),
        f'<text x="{left + 16:.0f}" y="{top + 12 + font:.0f}" text-anchor="start">',
        *_legend(drawing, size),
        "</text></svg>",
    ]
    return "".join(parts)


def _edge(edge: Edge, source: Vertex, target: Vertex) -> str:
    """It bends a little, so that the edge back does not cover it."""
    start, end = complex(source.x, source.y), complex(target.x, target.y)
    if source is target:
        start, bend = start - source.radius, start - 3.2 * (source.radius + 5) * (0.7 + 0.7j)
    else:
        bend = (start + end) / 2 + (end - start) * 0.08j
    along = (end - bend) / (abs(end - bend) or 1)
    tip = end - along * (target.radius + 2)
    base = tip - along * 7
    curve, head = (
        [f"{point.real:.1f},{point.imag:.1f}" for point in points]
        for points in ((start, bend, base), (tip, base + along * 2.6j, base - along * 2.6j))
    )
    title = _text(f"{edge.source} → {edge.target}: {', '.join(filter(None, edge.labels)) or 'no label'}")
    return (
        f'<g opacity="{0.6 if source.root or target.root else 0.3}"><title>{title}</title>'
        f'<path d="M{curve[0]} Q{curve[1]} {curve[2]}" fill="none" stroke="{_GREY}" '
        f'stroke-width="{edge.width}"/>'
        f'<polygon points="{" ".join(head)}" fill="{_GREY}"/></g>'
    )


def _vertex(vertex: Vertex) -> str:
    fill, stroke = (vertex.colour, "#fbfcfd") if vertex.alive else ("#fbfcfd", vertex.colour)
    value = "" if vertex.value is None else f": {vertex.value:,.10g}"
    return (
        f'<circle cx="{vertex.x}" cy="{vertex.y}" r="{vertex.radius}" fill="{fill}" stroke="{stroke}" '
        f'stroke-width="1.5"><title>{_text(vertex.id)}{value}</title></circle>'
    )


def _label(vertex: Vertex, font: float) -> str:
    more = f' <tspan fill="{_GREY}">+{vertex.hidden:,}</tspan>' if vertex.hidden else ""
    return (
        f'<text x="{vertex.x}" y="{vertex.y + vertex.radius + font + 1:.1f}" stroke="#fbfcfd" stroke-width="3" '
        f'stroke-linejoin="round" paint-order="stroke">{_text(key_of(vertex.id), 14)}{more}</text>'
    )


def _legend(drawing: Drawing, size: str | None) -> Iterator[str]:
    for kind, colour in drawing.kinds[:9]:
        yield f'<tspan fill="{colour}">●</tspan> {_text(kind, 20)}\u2003'
    yield f'<tspan fill="{_GREY}">sized by {_text(str(size or "links"), 30)}</tspan>'
