"""Topics are made safe, and unsafe ones are refused."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

import chronograph as cg
from chronograph.log.kafka import asking
from chronograph.log.kafka.admin import Admin
from chronograph.log.safety import require_safe
from chronograph.wire.records import Outgoing
from tests.support.bank import Deposit, bank
from tests.support.workers import eventually


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka.servers})


def alter(admin, topic, setting, value):
    entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()
    eventually(lambda: admin.describe_configs([resource])[resource].result()[setting].value == value)


def test_history_is_kept_for_ever(kafka, name):
    with bank(name).connect(kafka.url) as g:
        topics = g.stored().log.describe(f"{name}.{role}" for role in ("commands", "messages", "events", "meta"))
    assert len(topics) == 4
    for info in topics.values():
        assert (info.config["retention.ms"], info.config["retention.bytes"]) == ("-1", "-1")
        assert info.config["cleanup.policy"] == "delete"


@pytest.mark.parametrize(
    ("role", "setting", "value"),
    [
        ("events", "retention.ms", "604800000"),
        ("commands", "retention.bytes", "1000000"),
        ("events", "cleanup.policy", "compact"),
        ("messages", "unclean.leader.election.enable", "true"),
        ("events", "max.message.bytes", "1048588"),
    ],
)
def test_an_unsafe_setting_is_named(kafka, admin, name, role, setting, value):
    with bank(name, 1).connect(kafka.url) as g:
        alter(admin, f"{name}.{role}", setting, value)
        with pytest.raises(cg.UnsafeTopics, match=f"{name}.{role} has {setting}={value}; set {setting}="):
            require_safe(g.stored())


def test_a_worker_refuses_a_topic_that_a_producer_made_with_defaults(kafka, admin, name, workers):
    admin.create_topics([NewTopic(f"{name}.commands", 1, 1)])[f"{name}.commands"].result()
    worker = workers.process("tests.support.bank", kafka.url, GRAPH_NAME=name)
    assert worker.wait(60) == 1
    assert f"{name}.commands has retention.ms=604800000; set retention.ms=-1" in worker.output
    assert "Traceback" not in worker.output


def test_a_lost_topic_of_record_is_not_made_again_but_checkpoints_are(kafka, admin, name, workers):
    graph = bank(name, 1)
    with graph.connect(kafka.url) as g:

        def delete(topic):
            admin.delete_topics([topic])[topic].result()
            eventually(lambda: not g.stored().log.describe([topic]))

        delete(f"{name}.checkpoints")
        runner = workers.thread(graph, kafka.url)
        assert g.ask("account/a", Deposit(1)) == 1
        runner.stop(30)
        delete(f"{name}.events")
        delete(f"{name}.plans")
        with pytest.raises(cg.UnsafeTopics, match=f"{name}.events is missing"):
            workers.thread(graph, kafka.url)
        assert not g.stored().log.describe([f"{name}.events", f"{name}.plans"])


def test_a_topic_deleted_just_before_its_settings_are_read_is_missing(kafka, admin, name, monkeypatch):
    with bank(name, 1).connect(kafka.url) as g:
        log, topics, read_settings = g.stored().log, g.stored().topics, Admin._configs
        doomed = [topics.plans, topics.attempts]

        def delete_and_read_settings(self, kind, names, *arguments):
            for topic in set(doomed) & set(names):
                doomed.remove(topic)
                admin.delete_topics([topic])[topic].result()
                eventually(lambda topic=topic: topic not in log.topic_names())
            return read_settings(self, kind, names, *arguments)

        monkeypatch.setattr(Admin, "_configs", delete_and_read_settings)
        monkeypatch.setattr(asking, "_SETTLING_SECONDS", 0.2)
        assert list(log.describe([topics.plans, topics.events])) == [topics.events]
        assert "there is no such topic" in log.refusal(topics.attempts, 1, keyed=True)
        assert not doomed


def test_a_flush_ends_though_another_thread_keeps_sending(kafka, name):
    with cg.Graph(name, partitions=1).connect(kafka.url) as g, ThreadPoolExecutor(1) as pool:
        sent, enough = [], threading.Event()

        def send():
            while not enough.is_set():
                sent.append(g.put("a/1", {}))

        sending = pool.submit(send)
        try:
            before = eventually(lambda: len(sent))
            g.flush()
            assert g.status()[0].lag >= before
        finally:
            enough.set()
        sending.result()


def test_posted_records_are_not_kept_and_their_failures_reach_nobody(kafka, admin, name):
    admin.create_topics([NewTopic(small := f"{name}-small", 1, config={"max.message.bytes": "1000"})])[small].result()
    with bank(name).connect(kafka.url) as g:
        log = g.stored().log
        log.post([Outgoing(small, 0, random.randbytes(10_000)), Outgoing(g.stored().topics.replies, 0, b"{}")])
        eventually(lambda: log.post([]) or len(log._producer) == 0)
        g.send("account/a", Deposit(1))
        g.flush()
        assert log.bounds([(small, 0)])[small, 0].end == 0
