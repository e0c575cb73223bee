"""Restarts on awkward logs, on a real broker."""

import time

import pytest
from confluent_kafka import Producer

from chronograph.engine.store import Store
from chronograph.log.reading import read
from chronograph.model.errors import Timeout
from chronograph.runtime import checkpoints
from chronograph.runtime.guard import Guard
from chronograph.wire.records import Outgoing
from tests.support.bank import Deposit, Later, Transfer, balances, bank
from tests.support.workers import eventually


def fill(g, batches):
    for _ in range(batches):
        for number in range(20):
            g.send(f"account/{number}", Transfer("account/sink", 1))
        g.settle()
    return {"sink": 20 * batches} | {str(number): -batches for number in range(20)}


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_a_restart_on_a_log_of_few_records(url, name, workers, steps):
    """On Kafka each such log ends in a commit marker."""
    graph = bank(name, 1)
    for asks in (steps, 1):
        runner = workers.thread(graph, url)
        with graph.connect(url, run=False) as g:
            answers = [g.ask("account/a", Deposit(1)) for _ in range(asks)]
            eventually(lambda runner=runner: runner._runner.running)
        runner.stop(30)
    assert answers == [steps + 1]


def test_a_read_that_stands_still_is_no_reason_to_stop(monkeypatch):
    stalls, notes = [Timeout("it stood still")], Guard._read

    def stall_once(guard):
        if stalls:
            raise stalls.pop()
        return notes(guard)

    monkeypatch.setattr(Guard, "_read", stall_once)
    with bank().connect(":memory:") as g:
        assert g.ask("account/a", Deposit(1)) == 1 and not stalls


@pytest.mark.parametrize("ending", ["aborted", "open"])
@pytest.mark.parametrize("committed_before", [0, 1])
def test_a_restart_when_the_tail_is_an_unfinished_transaction(kafka, graph, g, workers, ending, committed_before):
    if committed_before:
        runner = workers.thread(graph, kafka.url)
        g.ask("account/a", Deposit(1))
        runner.stop(30)
    stored = g.stored()
    dead = Producer({"bootstrap.servers": kafka.servers, "transactional.id": f"{graph.name}.{stored.uuid}-0"})
    dead.init_transactions(30)
    dead.begin_transaction()
    for topic in (stored.topics.events, stored.topics.messages):
        for shard in range(2):
            dead.produce(topic, b"half a batch", partition=shard)
    dead.flush(30)
    if ending == "aborted":
        dead.abort_transaction(30)
    assert sum(g.snapshot().steps) <= committed_before
    workers.thread(graph, kafka.url)
    assert g.ask("account/a", Deposit(1), timeout=45) == committed_before + 1  # Before its time-out of a minute.
    assert balances(g) == {"a": committed_before + 1}


@pytest.fixture
def slow_folds(monkeypatch):
    """Makes each block take a while to restore, and lists those that were."""
    folded, fold = [], Store.fold
    monkeypatch.setattr(
        Store, "fold", lambda store, block: [time.sleep(0.15), folded.append(block), fold(store, block)]
    )
    return folded


def test_a_stop_half_way_through_a_restore(kafka, graph, g, workers, slow_folds, monkeypatch):
    runner = workers.thread(graph, kafka.url)
    expected = fill(g, 20)
    runner.stop(30)
    runner = workers.thread(graph, kafka.url)
    eventually(lambda: len(slow_folds) > 3)
    runner.stop(30)
    assert len(slow_folds) < 20
    assert runner.failure is None
    monkeypatch.undo()
    workers.thread(graph, kafka.url)
    assert g.ask("account/sink", Deposit(0)) == expected["sink"]
    assert balances(g) == expected


def test_a_restore_longer_than_the_poll_limit(kafka, graph, g, workers, slow_folds, caplog):
    runner = workers.thread(graph, kafka.url)
    expected = fill(g, 28)
    runner.stop(30)
    workers.thread(graph, kafka.url, kafka={"max.poll.interval.ms": 6000})
    assert g.ask("account/sink", Deposit(0), timeout=120) == expected["sink"]
    assert len(slow_folds) * 0.15 > 7
    assert "Joining again" not in caplog.text


@pytest.mark.parametrize("harm", ["a missing page", "a damaged page", "a damaged manifest"])
def test_a_harmed_checkpoint_falls_back_to_the_log(url, name, workers, monkeypatch, caplog, harm):
    graph = bank(name, 1)
    monkeypatch.setattr(checkpoints, "LOGGED_MIN", 1000)
    monkeypatch.setattr("chronograph.engine.image._PAGE_BYTES", 300)
    runner = workers.thread(graph, url)
    with graph.connect(url, run=False) as g:
        expected = fill(g, 3)
        stored = g.stored()
        eventually(lambda: checkpoints.latest(stored, [0]))
        runner.stop(30)
        # A log's records cannot be changed in place. So write the checkpoint again, harmed.
        place, manifest = (stored.topics.checkpoints, 0), checkpoints.latest(stored, [0])[0]
        pages = [
            Outgoing(*place, page.value(), page.key())
            for page in read(stored.log, {place: (manifest.start, manifest.end)})
        ]
        if harm == "a missing page":
            del pages[2]
        elif harm == "a damaged page":
            pages[2].value = pages[2].value.replace(b'"balance":-', b'"balance":9')
        offsets = stored.log.write(pages)
        manifest.start, manifest.end = offsets[0], offsets[-1] + 1
        sealed = checkpoints.seal(manifest)
        stored.log.write(
            [Outgoing(*place, sealed[:-9] if harm == "a damaged manifest" else sealed, checkpoints.MANIFEST)]
        )
        workers.thread(graph, url)
        assert {
            key: state.balance for key, state in zip(expected, g.get(f"account/{key}" for key in expected), strict=True)
        } == expected
        assert g.ask("account/sink", Deposit(0)) == expected["sink"]
    assert "Ignoring the checkpoint" in caplog.text


def test_a_timer_fires_once_though_its_worker_was_killed_and_nothing_more_is_sent(url, name, workers):
    graph = bank(name)
    victim = workers.process("tests.support.bank", url, GRAPH_NAME=name)
    eventually(lambda: "Running" in victim.output)
    with graph.connect(url, run=False) as g:
        g.ask("account/a", Later(5, 1.5))
        victim.end()
        heir = workers.thread(graph, url)
        eventually(lambda: g.snapshot().state("account/a").balance)
        heir.stop(30)
        workers.thread(graph, url)
        g.settle()
        assert [step.op for step in g.history("account/a")] == [None, "timer"]
        assert balances(g) == {"a": 5}
