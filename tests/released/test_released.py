"""What a release stored opens whole: the same answers about the past, and the same outcome of running on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from chronograph.log.reading import read
from chronograph.log.stored import StoredGraph
from chronograph.log.urls import open_log
from chronograph.wire.avro import FORMAT
from chronograph.wire.topics import TopicSpec

from .depot import ORDERS
from .sample import GRAPHS, released_answers, unpack, visit

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob(f"*/{GRAPHS}"))
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CHRONOGRAPH_CACHE", str(tmp_path / "cache"))


def assert_as_released(sample, url, names=None):
    released = released_answers(sample)
    answers = visit(url, names or list(released))
    for name in names or released:
        for part in "past", "future":
            for question, answer in released[name][part].items():
                assert answers[name][part][question] == answer, f"{name}, {part}: {question}"


def copy_topics(path, url, name):
    """Each record keeps its offset."""
    with closing(open_log(path, name)) as source, closing(open_log(url, name)) as target:
        graph = StoredGraph(source, name)
        specs = [*graph.topics.specs(graph.partitions, change_feed=True), TopicSpec(ORDERS, "", 1, {}, False, {})]
        target.create(specs)
        bounds = source.bounds((spec.name, index) for spec in specs for index in range(spec.partitions))
        of_record = {spec.name for spec in specs if spec.record}
        for place, (start, _) in bounds.items():
            for _ in range(start):
                target.append(*place, b"", b"")
        for record in read(source, bounds):
            stamp = record.timestamp()[1] if record.topic() in of_record else 0  # Else the broker would expire it.
            target.append(record.topic(), record.partition(), record.value(), record.key(), record.headers(), stamp)
        target.flush()
        for place, (start, _) in bounds.items():
            if start:
                target.trim(place, start)


def test_there_is_a_sample_of_every_format(tmp_path):
    def format_of(sample):
        with closing(open_log(unpack(sample, tmp_path), "depot")) as log:
            return StoredGraph(log, "depot").entries()["identity"]["format"]

    assert set(map(format_of, SAMPLES)) == set(range(1, FORMAT + 1))


@each_sample
def test_a_sample_has_work_left_over_that_running_on_finishes(sample):
    for name in "depot", "depot-pruned", "depot-branch":
        answers = released_answers(sample)[name]
        past, future = answers["past"], answers["future"]
        before = dict(zip((row[0] for row in past["vertices"]), past["states"], strict=True))
        after = {address: row[-1] for address, row in future["vertices"].items()}
        assert past["in_flight"] and after["puppet/goal"]["arrived"] == 1
        assert before["courier/a"]["pending"] and after["puppet/caller"]["late"] == 1
        assert after["puppet/caller"]["notified"] == before["puppet/caller"]["notified"] + 1
        assert "morning" not in future["early"] and after["puppet/alarm"]["morning"] == 1
        assert (future["repeat"], future["loaded again"], future["warnings"]) == (800, 0, [])


@each_sample
def test_a_released_file_opens_whole(sample, tmp_path):
    assert_as_released(sample, unpack(sample, tmp_path))


@each_sample
def test_a_released_file_opens_whole_without_its_checkpoints(sample, tmp_path):
    path = unpack(sample, tmp_path)
    with closing(sqlite3.connect(path)) as file, file:
        places = "select id from partitions where topic like '%.checkpoints'"
        assert file.execute(f"delete from batches where place in ({places})").rowcount
        file.execute(f"delete from partitions where id in ({places})")
    assert_as_released(sample, path, ["depot"])


def test_the_first_releases_topics_open_whole_on_kafka(kafka, tmp_path):
    copy_topics(unpack(SAMPLES[0], tmp_path), kafka.url, "depot-pruned")
    assert_as_released(SAMPLES[0], kafka.url, ["depot-pruned"])
