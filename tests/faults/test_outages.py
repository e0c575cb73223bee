"""Brokers that do not answer, processes that die, and disks that fill."""

import random
import resource
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import chronograph as cg
from chronograph.broker import LocalKafka
from chronograph.log.patience import within
from tests.support.bank import Deposit, balances, bank
from tests.support.workers import ROOT, eventually


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_connecting_to_nothing_names_the_address(listening):
    with socket.socket() as placeholder:
        placeholder.bind(("127.0.0.1", 0))
        if listening:
            placeholder.listen()
        url = f"kafka://127.0.0.1:{placeholder.getsockname()[1]}"
        with pytest.raises(cg.Unreachable, match=url):
            bank().connect(url, timeout=0.5)


CALLS = {
    "flush": lambda g: [g.send("account/a", Deposit(1)), g.flush()],
    "close": lambda g: [g.send("account/a", Deposit(1)), g.close()],
    "ask": lambda g: g.ask("account/a", Deposit(1)),
    "get": lambda g: g.get("account/a"),
    "settle": lambda g: g.settle(),
    "snapshot": lambda g: g.snapshot(),
    "history": lambda g: g.history("account/a"),
    "dead_letters": lambda g: g.dead_letters(),
    "status": lambda g: g.status(),
}
CALLS_WITH_OWN_TIMEOUT = {
    "ask": lambda g: g.ask("account/a", Deposit(1), timeout=1),
    "get": lambda g: g.get("account/a", timeout=1),
    "settle": lambda g: g.settle(timeout=1),
}


def deposit_patiently(g, id):
    """On a busy machine, a connection's short time-out may pass though the broker is up."""

    def attempt():
        with suppress(cg.Unreachable):
            return g.ask("account/b", Deposit(1), timeout=120, id=id)

    return eventually(attempt)


def test_every_call_fails_while_the_broker_is_down_and_works_again_after(tmp_path, workers):
    graph = bank(partitions=1)
    with LocalKafka(tmp_path / "kafka", frugal=True) as kafka, ThreadPoolExecutor(16) as pool:
        graph.connect(kafka.url).close()  # A broker that has just started may take over 3 s to create topics.
        runner = workers.thread(graph, kafka.url, timeout=3)
        with within(120):  # The short time-out is for the outage, not for connecting to a slow broker.
            calls = [(graph.connect(kafka.url, timeout=3), call) for call in CALLS.values()]
        # A call that fell back on its connection's time-out of a quarter of an hour would hang the test.
        calls += [(graph.connect(kafka.url, timeout=900), call) for call in CALLS_WITH_OWN_TIMEOUT.values()]
        for number, (g, _) in enumerate(calls):
            assert deposit_patiently(g, str(number)) == number + 1
        shared = calls[0][0]
        kafka.kill()
        shared.send("account/a", Deposit(1))  # Another thread's flush will be the first to learn of its loss.
        for failure in [pool.submit(call, g) for g, call in calls]:
            assert isinstance(failure.exception(60), cg.Unreachable)
            assert kafka.url in str(failure.exception())
        with pytest.raises(cg.Unreachable):
            shared.flush()
        kafka.restart()
        kafka.wait_ready()
        assert deposit_patiently(shared, "after") == len(calls) + 1
        runner.stop(30)
        for g, _ in calls:
            g.close()


WRITER = """
import sys
import chronograph as cg
from chronograph.runtime import checkpoints
from tests.support.bank import Transfer, bank

checkpoints.LOGGED_MIN = 20_000
try:
    with bank().connect(sys.argv[1]) as g:
        for batch in range(int(sys.argv[2]), 10**9):
            for number in range(50):
                g.send(f"account/{batch}", Transfer(f"account/sink {number % 7}", 1))
            g.flush()
            print(batch, flush=True)
except cg.LogError as error:
    sys.exit(str(error))
"""


def assert_nothing_lost(path, acknowledged):
    with bank().connect(path) as g:
        g.settle()
        found = balances(g)
        assert [found.get(str(batch)) for batch in acknowledged] == [-50] * len(acknowledged)
        assert sum(found.values()) == 0
        assert sum(g.snapshot().steps) == 2 * sum(balance for balance in found.values() if balance > 0)


def test_kill_at_any_moment_loses_nothing_that_an_embedded_graph_acknowledged(tmp_path):
    rng, acknowledged, path = random.Random(1), [], tmp_path / "bank"
    for life in range(15):
        command = [sys.executable, "-c", WRITER, path, str(life * 10**6)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as writer:
            # The early lives end while the file is being made or restored, the later ones among the writes.
            eventually(path.exists) if life < 3 else acknowledged.append(writer.stdout.readline().strip())
            time.sleep(rng.random() * (0.02 if life < 3 else 0.3))
            writer.kill()
            acknowledged += writer.stdout.read().split("\n")[:-1]
    assert len(acknowledged) > 12
    assert_nothing_lost(path, acknowledged)


@pytest.mark.parametrize("kibibytes", [400, 1500])
def test_a_full_disk_loses_nothing_that_was_acknowledged(tmp_path, kibibytes):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (kibibytes * 1024, resource.RLIM_INFINITY))

    command = [sys.executable, "-c", WRITER, tmp_path / "bank", "0"]
    writer = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, preexec_fn=limit_files)
    assert "free some space" in writer.stderr
    assert "Traceback" not in writer.stderr
    assert_nothing_lost(tmp_path / "bank", writer.stdout.split())
