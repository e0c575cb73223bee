"""Things done to the topics and the group behind a graph's back."""

import shutil

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions

import chronograph as cg
from chronograph.runtime import closer
from tests.support.bank import Deposit, balances, bank
from tests.support.workers import eventually


def deposit_everywhere(g):
    for number in range(10):
        g.send(f"account/{number}", Deposit(1))
    g.flush()


@pytest.mark.parametrize("offset", [None, 0, 1_000_000], ids=["expired", "rewound", "skipped ahead"])
def test_group_offsets_do_not_matter(kafka, admin, graph, g, workers, monkeypatch, offset):
    monkeypatch.setattr(closer, "MARKER_SECONDS", 3600)  # Else a marker that is late is written twice, and counts.
    runner = workers.thread(graph, kafka.url)
    deposit_everywhere(g)
    g.settle()
    runner.stop(30)
    deposit_everywhere(g)
    group = f"{graph.name}.workers"
    (committed,) = admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(group)], require_stable=True
    ).values()
    assert sum(partition.offset for partition in committed.result().topic_partitions) == 12  # For lag monitors.
    if offset is None:
        admin.delete_consumer_groups([group])[group].result()
    else:
        partitions = [TopicPartition(f"{graph.name}.commands", shard, offset) for shard in range(2)]
        admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, partitions)])[group].result()
    workers.thread(graph, kafka.url)
    g.settle()
    assert set(balances(g).values()) == {2}


def test_input_deleted_before_it_was_read_stops_the_worker(kafka, name, workers):
    with bank(name, 1).connect(kafka.url) as g:
        deposit_everywhere(g)
        g.stored().log.trim((f"{name}.commands", 0), 7)
        worker = workers.process("tests.support.bank", kafka.url, GRAPH_NAME=name)
        assert worker.wait(60) == 1
        assert f"offsets 0 to 6 of {name}.commands partition 0 were deleted before they were read" in worker.output
        assert sum(g.snapshot().steps) == 0


def test_added_partitions_stop_a_running_worker_and_refuse_a_new_one(kafka, admin, graph, g, workers):
    runner = workers.thread(graph, kafka.url)
    g.ask("account/a", Deposit(1))
    topic = f"{graph.name}.commands"
    admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    words = f"{topic} has 3 partitions, but the graph has 2"
    assert words in str(eventually(lambda: runner.failure))
    with pytest.raises(cg.UnsafeTopics, match=words):
        workers.thread(graph, kafka.url)
    with pytest.raises(cg.UnsafeTopics, match=words):
        g.settle(timeout=30)


def test_a_graph_deleted_and_created_again_starts_afresh(kafka, admin, graph, g, workers):
    old = workers.thread(graph, kafka.url)
    deposit_everywhere(g)
    g.settle()
    assert len(balances(g)) == 10
    stored = g.stored()
    for deleted in admin.delete_topics(list(stored.log.describe(stored.topics.all))).values():
        deleted.result()
    eventually(lambda: not stored.log.describe(stored.topics.all))
    with graph.connect(kafka.url) as new:
        new.send("account/new", Deposit(5))
        new.flush()
        assert isinstance(eventually(lambda: old.failure), cg.LogError)
        workers.thread(graph, kafka.url)
        new.settle()
        assert balances(new) == {"new": 5}
        with pytest.raises(cg.LogError, match="deleted and created again"):
            g.snapshot()


def test_an_embedded_graph_deleted_and_created_again_starts_afresh(tmp_path):
    for key in ("old", "new"):
        with bank().connect(tmp_path / "folder.chronograph") as g:
            g.ask(f"account/{key}", Deposit(1))
            assert balances(g) == {key: 1}
        (tmp_path / "folder.chronograph").unlink()


@pytest.mark.parametrize("harm", ["deleted", "cut short", "one byte flipped"])
def test_a_harmed_parquet_cache_is_rebuilt(url, name, workers, tmp_path, monkeypatch, harm):
    monkeypatch.setenv("CHRONOGRAPH_CACHE", str(tmp_path / "cache"))
    graph = bank(name, 2)
    workers.thread(graph, url)
    with graph.connect(url, run=False) as g:
        for number in range(20_000):
            g.send(f"account/{number % 100}", Deposit(number))
        g.settle()
        expected = balances(g)
    files = list((tmp_path / "cache").rglob("*.parquet"))
    assert files
    for file in files:
        data = bytearray(file.read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data if harm == "one byte flipped" else data[:100])
    if harm == "deleted":
        shutil.rmtree(tmp_path / "cache")
    with graph.connect(url, run=False) as g:
        assert balances(g) == expected
