import threading
import time
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial
from itertools import count

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions

import chronograph as cg
from chronograph.log.embedded.log import EmbeddedLog
from chronograph.log.kafka import reader
from chronograph.log.kafka.log import KafkaLog
from chronograph.model.errors import Denied
from chronograph.runtime import inputs
from tests.ingress.tally import tally
from tests.support.foreign import create_topic, produce
from tests.support.workers import eventually, settle_gives_up


def test_settle_covers_a_topic_that_appears_later_with_more_partitions_than_shards(connect, name):
    g, topic = connect(tally(name)), f"{name}-in"
    g.settle()
    create_topic(g, topic, 7)
    for round in range(1, 4):
        for number in range(2100):
            produce(g, b"%d" % (number % 7), b"1", topic, number % 7, time=86_400_000)
        g.settle()
        assert g.get([f"total/{key}" for key in range(7)]) == [{"count": 300 * round, "sum": 300 * round}] * 7
    history = g.history("total/5")
    assert [step.origin for step in history] == [(topic, 5, offset) for offset in range(900)]
    assert (history[0].sender, history[0].time) == (None, datetime(1970, 1, 2, tzinfo=UTC))
    assert g.trace("total/5", 2).step.origin == (topic, 5, 1)
    assert g.snapshot().sql("select count(sender) from events").fetchall() == [(0,)]


def test_a_record_that_fails_sends_nothing_and_can_be_sent_again(connect, name):
    graph, topic, broken = cg.Graph(name, 2, step_timeout=0.2), f"{name}-in", [True]

    @graph.ingress(topic)
    def rows(record):
        yield f"row/{record.key}", cg.Put({"time": record.time.isoformat(), "from": list(record.headers)}), "2020-01-01"
        if broken and record.value == "raise":
            raise KeyError("no such column")
        while broken and record.value == "loop":
            pass
        if broken and record.value in ("address", "shape"):
            yield ("nowhere", 1) if record.value == "address" else "row/x"

    g, keys = connect(graph), ["raise", "loop", "fine", "address", "shape"]
    create_topic(g, topic)
    for key in keys:
        g.stored().log.append(topic, 0, b'"%b"' % key.encode(), key.encode(), [("db", b"shop")], 1000)
    with pytest.raises(cg.StepsFailed, match=r"(?s)4 steps failed.*no such column.*raise KeyError"):
        g.settle()
    assert [state is not None for state in g.get([f"row/{key}" for key in keys])] == [False, False, True, False, False]
    letters = g.dead_letters()
    assert [(letter.cause, letter.offset) for letter in letters] == [("ingress", offset) for offset in (0, 1, 3, 4)]
    assert "ran for over" in letters[1].error
    broken.clear()
    g.resend(letters)
    g._session.letters.resend(letters, None, None)  # As after a crash before they were marked.
    g.settle()
    for offset, key in enumerate(keys):
        (step,) = g.history(f"row/{key}")
        assert (step.origin, step.time.year) == ((topic, 0, offset), 2020)
        assert step.state == {"time": "1970-01-01T00:00:01+00:00", "from": ["db"]}


def test_a_function_of_the_wrong_shape_and_a_second_one_are_refused():
    def rows(kind, record): ...

    register = cg.Graph("g").ingress("in")
    with pytest.raises(cg.DefinitionError, match="one argument"):
        register(rows)
    register(partial(rows, "a"))
    with pytest.raises(cg.DefinitionError, match="has an ingress already"):
        register(partial(rows, "b"))


def test_an_endless_generator_and_a_record_too_large_to_keep(monkeypatch):
    monkeypatch.setattr("chronograph.engine.vertex.STEP_BYTES_MAX", 2**20)
    graph = cg.Graph("endless", 1)
    graph.ingress("in")(lambda record: ((f"row/{n}", "x" * 100_000) for n in count()))
    with graph.connect(":memory:") as g:
        produce(g, b"k" * 2**20, b"1", "in")
        g.settle(strict=False)
        (letter,) = g.dead_letters()
        assert "the limit for one step" in letter.error
        assert sum(g.snapshot().steps) == 0
        with pytest.raises(cg.InvalidValue, match="has no value"):
            g.resend([letter])


def test_a_backlog_waits_in_its_topic_and_commands_pass_it():
    graph, read, done, ahead = cg.Graph("backlog", 2), [0], [0], []

    @graph.ingress("in")
    def rows(record):
        read[0] += 1
        yield f"slow/{read[0] % 10}", 1

    @graph.behavior
    def slow(v, msg):
        done[0] += 1
        ahead.append(read[0] - done[0])
        time.sleep(0.0002)

    @graph.behavior
    def relay(v, msg):
        v.send("slow/asked", 1)
        v.reply(read[0])

    with graph.connect(":memory:") as g:
        create_topic(g, "in")
        for _ in range(20_000):
            produce(g, None, b"1", "in")
        settle_gives_up(g, "ingress has not reached the end")
        eventually(lambda: done[0] > 2000)
        assert g.ask("relay/a", 1) < 15_000
        eventually(lambda: g.get("slow/asked") is not None)
        assert max(ahead) < 2048
        graph.behaviors["slow"].function = lambda v, msg: None


@pytest.mark.parametrize("skip", [False, True])
def test_records_deleted_before_they_were_read(url, name, workers, skip):
    graph, topic = tally(name, skip_deleted=skip), f"{name}-in"
    with graph.connect(url, run=False) as g:
        g.stored(create=True)
        create_topic(g, topic)
        produce(g, b"a", b"1", topic)
        runner = workers.thread(graph, url)
        g.settle()
        runner.stop(30)
        for value in (b"10", b"100", b"1000"):
            g.stored().log.append(topic, 0, value, b"a")
            g.flush()
        g.stored().log.trim((topic, 0), 3)
        runner = workers.thread(graph, url)
        if skip:
            g.settle()
            assert g.get("total/a") == {"count": 2, "sum": 1001}
        else:
            assert "offsets 1 to 2" in str(eventually(lambda: runner.failure))
            assert "skip_deleted=True" in str(runner.failure)


@pytest.mark.parametrize("skip", [False, True])
def test_a_kafka_topic_that_was_created_again_and_has_grown_past_the_position(kafka, name, workers, skip):
    graph, topic = tally(name, skip_deleted=skip), f"{name}-in"
    admin = AdminClient({"bootstrap.servers": kafka.servers})
    with graph.connect(kafka.url) as g:
        create_topic(g, topic)
        produce(g, b"a", b"1", topic)
        runner = workers.thread(graph, kafka.url)
        g.settle()
        runner.stop(30)
    admin.delete_topics([topic])[topic].result()
    with graph.connect(kafka.url) as g:
        eventually(lambda: topic not in g.stored().log.topic_names())
        create_topic(g, topic)
        produce(g, b"a", b"10", topic)
        produce(g, b"a", b"100", topic)
        g.flush()
        runner = workers.thread(graph, kafka.url)
        if skip:
            g.settle()
            assert g.get("total/a") == {"count": 3, "sum": 111}
        else:
            assert "deleted and created again" in str(eventually(lambda: runner.failure))


def test_a_kafka_topic_that_is_deleted_during_a_survey_stops_nothing(kafka, name, workers, monkeypatch, caplog):
    monkeypatch.setattr(inputs, "_LOOK_SECONDS", 0.5)
    monkeypatch.setattr(inputs, "_SURVEY_SECONDS", 0.2)
    topic, admin = f"{name}-in", AdminClient({"bootstrap.servers": kafka.servers})
    with tally(name).connect(kafka.url) as g:
        create_topic(g, topic)
        produce(g, b"a", b"1", topic)
        runner = workers.thread(tally(name), kafka.url)
        g.settle()
        with monkeypatch.context() as patch:
            patch.setattr(KafkaLog, "partition_counts", lambda *_: {topic: 1})  # As just before it was deleted.
            admin.delete_topics([topic])[topic].result()
            eventually(lambda: f"Ingress from {topic} waits" in caplog.text)
            g.ask("total/a", 10)
        g.settle()
        assert g.get("total/a") == {"count": 2, "sum": 11}
        assert runner.failure is None and "Joining again" not in caplog.text


@pytest.mark.parametrize("error", [cg.LogError, cg.Timeout, Denied])
@pytest.mark.parametrize("call", ["partition_counts", "bounds", "reader"])
def test_only_a_missing_right_ends_a_worker_that_looks_at_a_topic(call, error, monkeypatch):
    monkeypatch.setattr(inputs, "_SURVEY_SECONDS", 0.05)
    real, hiccups = getattr(EmbeddedLog, call), [error("not now")] * 2

    def unsettled(log, asked, **options):
        if hiccups and threading.current_thread().name == "chronograph-runner" and "shy-in" in str(asked):
            raise hiccups.pop()
        return real(log, asked, **options)

    monkeypatch.setattr(EmbeddedLog, call, unsettled)
    outcome = pytest.raises(Denied, match="right to read shy-in") if error is Denied else nullcontext()
    with outcome, tally("shy").connect(":memory:") as g:
        create_topic(g, "shy-in")
        produce(g, b"a", b"1", "shy-in")
        g.settle()
        assert (g.get("total/a"), hiccups) == ({"count": 1, "sum": 1}, [])


def test_transactions_tombstones_and_added_partitions_on_kafka(kafka, name, workers, patient):
    graph, topic, servers = tally(name), f"{name}-in", {"bootstrap.servers": kafka.url.removeprefix("kafka://")}
    producer = Producer(servers | {"transactional.id": name})
    producer.init_transactions()

    def write(value, end, partition=0):
        producer.begin_transaction()
        producer.produce(topic, value, b"a", partition)
        producer.flush()
        end()

    with graph.connect(kafka.url) as g:
        create_topic(g, topic)
        write(b"1", producer.commit_transaction)
        write(b"10", producer.abort_transaction)
        runner = workers.thread(graph, kafka.url)
        g.settle()
        runner.stop(30)
        write(b"10", producer.abort_transaction)  # All that the next reader finds is to be passed over.
        workers.thread(graph, kafka.url)
        g.settle()
        assert g.get("total/a") == {"count": 1, "sum": 1}

        write(b"100", lambda: None)
        settle_gives_up(g, "open transaction")
        producer.commit_transaction()
        g.settle()
        assert g.get("total/a") == {"count": 2, "sum": 101}

        admin = AdminClient(servers)
        admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        eventually(lambda: len(producer.list_topics(topic).topics[topic].partitions) == 2)
        write(None, producer.commit_transaction, partition=1)
        g.settle()
        assert g.get("total/a") is None


def test_a_record_that_a_kafka_reader_still_holds_is_not_passed_over(kafka, name, workers, monkeypatch, patient):
    collect, holding, held = reader._Watcher.collect, threading.Event(), threading.Event()

    def slowly(watcher, timeout):
        topics = {partition.topic for partition in watcher._consumer.assignment()}
        return held.set() if holding.is_set() and f"{name}-in" in topics else collect(watcher, timeout)

    monkeypatch.setattr(reader._Watcher, "collect", slowly)
    with tally(name).connect(kafka.url) as g:
        create_topic(g, f"{name}-in")
        workers.thread(tally(name), kafka.url)
        g.settle()
        holding.set()
        assert held.wait(60)
        produce(g, b"a", b"1", f"{name}-in")
        with pytest.raises(cg.Timeout):
            g.settle(timeout=0.7)
        holding.clear()
        g.settle()
        assert g.get("total/a") == {"count": 1, "sum": 1}
