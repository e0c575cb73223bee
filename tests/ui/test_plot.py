"""`snap.plot()`."""

from xml.etree import ElementTree

import pytest

import chronograph as cg
from tests.ui.town import HOSTILE, day


@pytest.fixture(scope="module")
def snap(town):
    with cg.connect("town", town.url) as g:
        yield g.snapshot()


def circles(plot):
    return {circle[0].text: circle.attrib for circle in ElementTree.fromstring(plot._repr_svg_()).findall("{*}circle")}


def test_hops_sizes_and_views(snap):
    assert snap.plot("account/carol").edges == [("account/bob", "account/carol")]
    assert snap.plot("account/carol", 2).vertices == ["account/carol", "account/bob", "account/alice"]
    radii = {
        title: float(circle["r"]) for title, circle in circles(snap.plot("account/carol", 9, size="balance")).items()
    }
    order = ["account/carol: 5", "account/dave: 20", "account/bob: 25", "account/alice: 50"]
    assert sorted(radii, key=radii.get) == order
    assert snap.as_of(day(10)).plot("account/alice").vertices == ["account/alice", "account/bob"]
    assert snap.subgraph(label="paid").plot(["hub/big", "city/oslo"]).edges == []


def test_by_default_it_shows_the_best_connected_and_counts_what_is_left_out(snap):
    plot = snap.plot()
    assert repr(plot) == "<Plot around 'hub/big': 41 vertices, 40 edges>"
    assert "+960" in plot.svg


def test_text_stays_text(snap):
    plot = snap.plot(HOSTILE)
    assert f"{HOSTILE}: 2" in circles(plot)
    tags = {element.tag.partition("}")[2] for element in ElementTree.fromstring(plot.svg).iter()}
    assert tags == {"svg", "rect", "g", "title", "path", "polygon", "circle", "text", "tspan"}
    with cg.connect("odd", ":memory:") as g:
        g.put("a/\0\x1b\uffff", {})
        g.settle()
        assert list(circles(g.snapshot().plot())) == ["a/\\u0000\\u001b\\uffff: 0"]


@pytest.mark.parametrize(
    ("plot", "words"),
    [
        (lambda snap: snap.plot("account/nobody"), "no vertex 'account/nobody'"),
        (lambda snap: snap.plot(7), "must be text"),
        (lambda snap: snap.plot("account/bob", 0), "hops must be"),
        (lambda snap: snap.plot("account/bob", rank="best"), "rank must be"),
        (lambda snap: snap.plot("account/bob", size="balanse"), "numeric fields: 'balance'"),
        (lambda snap: snap.as_of(day(10)).plot(size="balance"), "holds no states"),
        (lambda snap: snap.as_of(day(0)).plot(), "no vertex to plot"),
    ],
)
def test_mistakes_are_named(snap, plot, words):
    with pytest.raises(cg.ChronographError, match=words):
        plot(snap)
