import random
from datetime import UTC, datetime, timedelta

import pytest

import chronograph as cg
from chronograph.algorithms import temporal_reach
from chronograph.analytics.algorithms import temporal


def day(number):
    return datetime(1969, 12, 25, tzinfo=UTC) + timedelta(number)


@pytest.fixture(scope="module", params=range(3))
def linked(request):
    """Links in no order of time, with many ties."""
    rng = random.Random(request.param)
    links = [(f"n/{rng.randrange(40)}", f"n/{rng.randrange(40)}", day(rng.randrange(10))) for _ in range(200)]
    with cg.connect("contacts", ":memory:") as g:
        g.put("n/alone", {})
        for source, target, time in links:
            g.link(source, target, time=time)
        g.settle()
        yield g.snapshot(), links


def earliest(links, origin, strict):
    arrival = {origin: day(-1)}
    for _ in range(40):
        for source, target, time in links:
            if source in arrival and (arrival[source] < time if strict else arrival[source] <= time):
                arrival[target] = min(arrival.get(target, time), time)
    return arrival


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("start", [None, day(3)])
def test_it_finds_the_earliest_arrivals_and_a_way_to_each(linked, start, strict, monkeypatch):
    snapshot, links = linked
    links = [link for link in links if start is None or link[2] >= start]
    origin = min(links, key=lambda link: link[2])[0]
    reach = temporal_reach(snapshot, origin, start=start, strict=strict)
    assert len(reach) > 1
    assert {v: time for v, (time, _) in reach.items()} == earliest(links, origin, strict) | {origin: start}
    assert reach[origin] == (start, None)
    for vertex in reach:
        way = []
        while vertex != origin:
            assert vertex not in way
            assert (reach[vertex].via, vertex, reach[vertex].time) in links
            way.append(vertex)
            vertex = reach[vertex].via
    monkeypatch.setattr(temporal, "_CONTACTS_AT_ONCE", 3)
    assert temporal_reach(snapshot, origin, start=start, strict=strict) == reach


def test_a_window_bounds_it(linked):
    snapshot, links = linked
    links = [link for link in links if day(2) <= link[2] < day(6)]
    reach = temporal_reach(snapshot.window(day(2), day(6)), links[0][0])
    assert reach.keys() == earliest(links, links[0][0], strict=False).keys()


def test_a_source_that_reaches_nothing(linked):
    snapshot, links = linked
    assert temporal_reach(snapshot, "n/alone") == {"n/alone": (None, None)}
    assert temporal_reach(snapshot, links[0][0], "2000-01-01") == {
        links[0][0]: (datetime(2000, 1, 1, tzinfo=UTC), None)
    }


def test_times_stay_in_utc_in_a_data_frame(linked):
    snapshot, links = linked
    reach = temporal_reach(snapshot, links[0][0], day(0))
    frame = reach.df()
    assert list(frame.columns) == ["id", "time", "via"]
    assert list(frame.time) == [time for time, _ in reach.values()]
    assert reach.top(1)[0][1].time == frame.time.max()
