"""A graph grows, on either log, while clients that do not know it go on."""

import json
import uuid
from types import SimpleNamespace

import pyarrow as pa
import pytest

import chronograph as cg
from chronograph.client.loader import LoadProgress
from chronograph.log.reading import read
from chronograph.wire.records import partition_of
from tests.control.fleet import CELLS, Find, fleet
from tests.support.foreign import produce
from tests.support.workers import Workers

EDGES = pa.table({"source": range(40), "target": range(1, 41)})


def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.fixture(scope="module", params=["file", "kafka"])
def grown(request, tmp_path_factory):
    """`old` has sent notes before and during the growth, and knows nothing of it. A load of its was cut short."""
    folder, graph = tmp_path_factory.mktemp("grown"), fleet(f"g{uuid.uuid4().hex[:10]}", change_feed=True)
    url = request.getfixturevalue("kafka").url if request.param == "kafka" else str(folder / "test.chronograph")
    with (
        Workers(folder) as workers,
        graph.connect(url, timeout=90) as g,
        graph.connect(url, run=False, timeout=90) as old,
    ):
        if request.param == "kafka":
            workers.thread(graph, url)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(LoadProgress, "sent", interrupt)
            old.load(EDGES, "source", "target")
        for note in 0, 1:
            for address in CELLS:
                old.send(address, {"note": note})
            old.flush()
            if not note:
                g.pause()
        g.rescale(5)
        g.resume()
        yield SimpleNamespace(g=g, old=old)


def test_an_older_connection_keeps_its_order(grown):
    old = grown.old
    for note in range(2, 5):
        for address in CELLS:
            old.send(address, {"note": note})
        assert [state["notes"] for state in old.get(CELLS)] == [list(range(note + 1))] * len(CELLS)
        if note == 3:
            old.settle()
    stored = old.stored()
    keys = {record.key() for record in read(stored.log, stored.log.bounds([(stored.topics.commands, 4)]))}
    assert keys & {address.encode() for address in CELLS}, "it never came to use the new partitions"


def test_each_vertex_is_where_its_hash_says(grown):
    for address in CELLS[:3]:
        found = [state is not None for state in grown.g.control(Find(address))]
        assert found == [shard == partition_of(address.encode(), 5) for shard in range(5)]


def test_a_load_goes_on_and_repeats_no_row(grown):
    with cg.connect(grown.g.name, grown.g.url, timeout=90) as g:
        g.load(EDGES, "source", "target")
        counted = "select count(*), count(distinct source) from edge_events"
        assert g.snapshot().sql(counted).fetchall() == [(len(EDGES), len(EDGES))]


def test_a_plain_producer_may_use_any_partition(grown):
    g = grown.g
    for partition in range(5):
        produce(g, b"cell/plain", b'{"coins": 1}', partition=partition)
    g.settle()
    assert g.get("cell/plain") == {"coins": 5}


def test_the_change_feed_has_each_step_once(grown):
    grown.g.send(CELLS[0], {})
    grown.g.settle()
    stored = grown.g.stored()
    records = read(stored.log, stored.log.bounds(stored.places(stored.topics.changes)))
    changes = [json.loads(record.value()) for record in records]
    for address in CELLS:
        versions = sorted(change["version"] for change in changes if change["vertex"] == address)
        assert versions == [step.version for step in grown.g.history(address)] == list(range(1, len(versions) + 1))
        assert len(versions) >= 2
