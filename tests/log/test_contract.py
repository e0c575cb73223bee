"""What every log must do. The simulator's log passes it too."""

import random
import threading
import time
from contextlib import closing

import pytest

import chronograph as cg
from chronograph.log.reading import last, read
from chronograph.log.stored import StoredGraph
from chronograph.log.urls import open_log
from chronograph.wire.records import Outgoing
from tests.simulation.cluster import Cluster
from tests.simulation.log import SimulatedLog
from tests.support.workers import eventually


@pytest.fixture(params=["memory", "file", "kafka", "simulated"])
def log(request, name, tmp_path):
    if request.param == "simulated":
        yield SimulatedLog(Cluster(random.Random(0)), name)
        return
    urls = {"memory": ":memory:", "file": str(tmp_path / "log")}
    with closing(open_log(urls.get(request.param) or request.getfixturevalue("kafka").url, name)) as log:
        yield log


@pytest.fixture
def graph(log, name):
    return StoredGraph(log, name, 2)


@pytest.fixture
def member(graph):
    with closing(graph.log.join(graph.uuid, lambda: None)) as member:
        assert eventually(member.poll) == {0, 1}
        eventually(member.fence)
        yield member


def values(log, place):
    return [record.value() for record in read(log, {place: log.bounds([place])[place]})]


def test_topics_are_created_once_and_described(log, graph, name):
    log.create(graph.topics.specs(5))
    found = log.describe([graph.topics.events, graph.topics.meta, "no-such-topic"])
    assert {topic: info.partitions for topic, info in found.items()} == {graph.topics.events: 2, graph.topics.meta: 1}
    assert graph.topics.all - {graph.topics.changes} <= set(log.topic_names())
    assert StoredGraph(log, name, 7).uuid == graph.uuid


def test_a_record_comes_back_as_it_was_written(log, graph):
    place = graph.topics.commands, 1
    log.append(*place, b"\x00value", b"key", [("a", b"1"), ("b", None)], 1234)
    log.append(*place, b"plain")
    log.flush()
    first, second = read(log, {place: (0, 2)})
    assert (first.topic(), first.partition(), first.offset()) == (*place, 0)
    assert (first.key(), first.value(), first.timestamp()[1]) == (b"key", b"\x00value", 1234)
    assert list(first.headers()) == [("a", b"1"), ("b", None)]
    assert (second.key(), second.headers()) == (None, None)
    assert second.timestamp()[1] > 10**12


def test_a_posted_record_arrives_without_a_flush(log, graph):
    log.post([Outgoing(graph.topics.replies, 0, b"answer", b"token")])
    assert eventually(lambda: values(log, (graph.topics.replies, 0))) == [b"answer"]


def test_each_partition_keeps_its_order(log, graph):
    for number in range(20_000):
        log.append(graph.topics.commands, number % 2, b"%d" % number)
    log.flush()
    assert values(log, (graph.topics.commands, 1)) == [b"%d" % number for number in range(1, 20_000, 2)]


def test_write_returns_offsets_and_a_range_is_read_exactly(log, graph):
    place = graph.topics.epochs, 0
    assert log.write([Outgoing(*place, b"%d" % number) for number in range(5)]) == [0, 1, 2, 3, 4]
    assert [record.value() for record in read(log, {place: (1, 3)})] == [b"1", b"2"]
    assert last(log, [place], lambda record: record.value() == b"0")[place].offset() == 0
    assert last(log, [place], lambda record: False) == {}


def test_a_transaction_reaches_all_its_partitions(log, graph, member):
    events, messages = graph.topics.events, graph.topics.messages
    for batch in (b"a", b"b"):
        records = [Outgoing(events, 0, batch), Outgoing(events, 1, batch), Outgoing(messages, 1, batch)]
        ends = member.commit(records, {0: 0, 1: 0})
    for place in ((events, 0), (events, 1), (messages, 1)):
        assert values(log, place) == [b"a", b"b"]
    assert ends[events, 0] == list(read(log, {(events, 0): (0, ends[events, 0])}))[-1].offset() + 1


def test_the_largest_record_fits(log, graph, member):
    value = random.Random(0).randbytes(3 * 1024 * 1024 + 100_000)
    member.commit([Outgoing(graph.topics.dead_letters, 0, value)], {0: 0})
    assert values(log, (graph.topics.dead_letters, 0)) == [value]


def test_wait_ends_when_either_reader_has_a_record(log, graph):
    places = graph.places(graph.topics.commands)
    with closing(log.reader({places[0]: 0})) as quiet, closing(log.reader({places[1]: 0})) as busy:
        writer = threading.Timer(0.2, log.write, [[Outgoing(*places[1], b"x"), Outgoing(*places[1], b"y")]])
        writer.start()
        taken = []
        while len(taken) < 2:
            log.wait([quiet, busy], 3600)
            taken += busy.take(10)
        writer.join()
        assert [record.value() for record in taken] == [b"x", b"y"]
        assert not quiet.take(10)


@pytest.mark.parametrize("taken_before", [0, 3])
def test_a_held_partition_waits_and_then_goes_on_where_it_was(log, graph, taken_before):
    held, free = graph.places(graph.topics.commands)
    written = [b"%d" % number for number in range(10)]

    def take(count):
        taken = []
        eventually(lambda: taken.extend(reader.take(count - len(taken), 0.05)) or len(taken) == count)
        return [record.value() for record in taken]

    for value in written[:6]:
        log.write([Outgoing(*held, value)])
    with closing(log.reader({held: 0, free: 0})) as reader:
        first = take(taken_before) if taken_before else []
        reader.hold([held])
        log.write([*(Outgoing(*held, value) for value in written[6:]), Outgoing(*free, b"free")])
        assert take(1) == [b"free"]
        reader.hold([held])
        log.wait([reader], 0.05)
        assert not reader.take(10, 0.05)
        assert reader.position(held) == taken_before
        reader.hold([])
        assert first + take(10 - taken_before) == written
        assert not reader.take(10, 0.05)


def test_reading_what_was_trimmed_names_the_range(log, graph):
    place = graph.topics.commands, 0
    for number in range(5):
        log.write([Outgoing(*place, b"%d" % number)])
    log.trim(place, 3)
    assert log.bounds([place])[place] == (3, 5)
    assert values(log, place) == [b"3", b"4"]
    with pytest.raises(cg.LogDamaged, match=r"offsets 1 to 2 of .*commands partition 0 were deleted"):
        list(read(log, {place: (1, 5)}))


def test_owners_follow_the_members(log, graph):
    assert log.owners() is None
    with closing(log.join(graph.uuid, lambda: None)) as member:
        eventually(member.poll)
        assert set(eventually(log.owners)) == {0, 1}
        time.sleep(0.05)
        assert member.poll() is None
    eventually(lambda: log.owners() is None)


def test_meta_keeps_the_last_write_of_each_entry(log, graph, name):
    graph.put("a", 1)
    graph.put("b", {"x": 2})
    graph.put("a", None)
    entries = StoredGraph(log, name).entries()
    assert "a" not in entries
    assert entries["b"] == {"x": 2}


def test_a_missing_graph_names_the_others(log, graph, name):
    with pytest.raises(cg.NotFound, match=f"no graph named 'misspelt'.*{name}"):
        StoredGraph(log, "misspelt")
