"""Any producer can drive a graph."""

import json
import subprocess
from datetime import UTC, datetime

import pytest
from confluent_kafka import Producer

from chronograph.broker.java import java_command, kafka_artifact
from chronograph.wire.records import partition_of
from tests.support.bank import balances, bank


@pytest.fixture
def g(kafka, name, workers):
    graph = bank(name, 4)
    with graph.connect(kafka.url) as g:
        workers.thread(graph, kafka.url)
        workers.thread(graph, kafka.url)
        yield g


def deposit(amount):
    return json.dumps({"type": "Deposit", "amount": amount}, indent=1)


def test_a_plain_producer_on_its_default_partitioner(kafka, name, g):
    producer = Producer({"bootstrap.servers": kafka.servers})
    for amount in range(1, 101):
        for key in range(50):
            producer.produce(f"{name}.commands", deposit(amount), f"account/{key}")
    assert producer.flush(30) == 0
    g.settle()
    assert balances(g) == dict.fromkeys(map(str, range(50)), 5050)
    misplaced = 0
    for key in range(10):
        steps = g.history(f"account/{key}")
        assert [step.command["amount"] for step in steps] == list(range(1, 101))
        assert {step.sender for step in steps} == {None}
        misplaced += steps[0].origin[1] != partition_of(b"account/%d" % key, 4)
    assert misplaced > 3


def test_headers_give_the_kind_the_time_and_an_id(kafka, name, g):
    producer, topic = Producer({"bootstrap.servers": kafka.servers}), f"{name}.commands"
    kind = {"chronograph-kind": "account", "unrelated": b"\xff"}
    producer.produce(topic, deposit(1), "a/b", timestamp=1_000, headers=kind)
    producer.produce(topic, deposit(1), "a/b", headers=kind | {"chronograph-time": "2020-01-01T01:00:00+01:00"})
    for _ in range(2):
        producer.produce(topic, deposit(1), "a/b", headers=kind | {"chronograph-time": "-1000", "chronograph-id": "x"})
    producer.produce(topic, deposit(1), "a/b", timestamp=4_102_444_800_000, headers=kind)
    producer.produce(topic, None, "account/tombstone")
    assert producer.flush(30) == 0
    g.settle(strict=False)
    moments = [(1970, 1, 1, 0, 0, 1), (2020, 1, 1), (1969, 12, 31, 23, 59, 59), (2100, 1, 1)]
    assert [step.time for step in g.history("account/a/b")] == [datetime(*moment, tzinfo=UTC) for moment in moments]
    assert [letter.vertex for letter in g.dead_letters()] == ["account/tombstone"]


def test_aborted_commands_never_run(kafka, name, g):
    producer = Producer({"bootstrap.servers": kafka.servers, "transactional.id": name})
    producer.init_transactions(30)
    for amount, end in ((1, producer.abort_transaction), (10, producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(f"{name}.commands", deposit(amount), "account/a")
        producer.flush(30)
        end(30)
    g.settle()
    assert balances(g) == {"a": 10}


def test_the_java_console_producer(kafka, name, g):
    keys = ["alice", "bob", "zoë", "日本"]
    command = java_command(
        kafka_artifact("kafka-tools"),
        "org.apache.kafka.tools.ConsoleProducer",
        *("--bootstrap-server", kafka.servers, "--topic", f"{name}.commands"),
        *("--reader-property", "parse.key=true"),
        options=["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"],
    )
    lines = "".join(f'account/{key}\t{{"type": "Deposit", "amount": 5}}\n' for key in keys)
    subprocess.run(command, input=lines.encode(), check=True, timeout=120)
    g.settle()
    assert balances(g) == dict.fromkeys(keys, 5)
    for key in keys:  # Java's partitioner and ours agree, so nothing was forwarded.
        assert g.history(f"account/{key}")[0].origin[1] == partition_of(f"account/{key}".encode(), 4)
