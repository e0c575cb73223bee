"""Real worker processes."""

import json
import random
import signal
from collections import Counter

import psutil
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.bank import Deposit, Transfer, balances, bank
from tests.support.workers import eventually, owners


def test_workers_join_leave_and_die_without_loss_or_repeat(kafka, name, workers):
    rng, expected = random.Random(1), Counter()

    def start():
        return workers.process("tests.support.bank", kafka.url, GRAPH_NAME=name)

    def traffic_until(condition):
        def burst():
            for _ in range(100):
                source, target, amount = rng.randrange(200), rng.randrange(200), rng.randint(1, 9)
                g.send(f"account/{source}", Transfer(f"account/{target}", amount))
                expected[str(source)] -= amount
                expected[str(target)] += amount
            return condition()

        eventually(burst)

    with bank(name, 4).connect(kafka.url) as g:
        first = start()
        traffic_until(lambda: len(owners(g)) == 1)
        second, third = start(), start()
        traffic_until(lambda: len(owners(g)) == 3)
        first.send_signal(signal.SIGTERM)
        traffic_until(lambda: len(owners(g)) == 2 and all("Running" in w.output for w in (second, third)))
        assert first.wait(30) == 0
        second.kill()
        traffic_until(lambda: len(owners(g)) == 1)
        g.settle()
        assert balances(g) == expected
        gaps = "select vertex from events group by vertex having count(*) != max(version)"
        assert g.snapshot().sql(gaps).fetchall() == []
    assert "Traceback" not in first.output + third.output


def test_faust_worker_serves_on_loopback_only_and_leaves_no_files(kafka, name, workers, tmp_path):
    (tmp_path / "service.py").write_text("from tests.support.bank import graph\napp = graph.app()\n")
    environment = {"GRAPH_NAME": name, "CHRONOGRAPH_URL": kafka.url}
    started = [workers.run("-m", "faust", "-A", "service", "worker", **environment) for _ in range(2)]
    with bank(name).connect(kafka.url) as g:
        eventually(lambda: len(owners(g)) == 2)
        assert g.ask("account/a", Deposit(2)) == 2
    for worker in started:
        process = psutil.Process(worker.pid)
        listening = eventually(lambda process=process: [c for c in process.net_connections() if c.status == "LISTEN"])
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert not list(tmp_path.glob("*-data"))


OWN_AGENTS = """
import faust
from tests.support.bank import graph
{app}
counts = app.Table("counts", default=int, partitions=1)

@app.agent(app.topic(graph.name + "-words", partitions=1, internal=True))
async def count(words):
    async for word in words:
        counts[word] += 1
        print(f"counted {{word}} {{counts[word]}}")

@app.task
async def announce():
    print("task ran")
"""


def create_own_topics(name, settings):
    """Faust would create them too, but may then join its group before the broker lists them, and ignore them."""
    admin, topics = AdminClient(settings), {f"{name}-words", f"{name}-counts-changelog"}
    for created in admin.create_topics([NewTopic(topic, 1) for topic in topics]).values():
        created.result()
    eventually(lambda: topics <= admin.list_topics(timeout=30).topics.keys())


@pytest.mark.parametrize(
    "app",
    [
        "app = graph.app(topic_partitions=1)",
        "app = faust.App(graph.name, broker={url!r}, web_enabled=False, web_bind='127.0.0.1'); graph.attach(app)",
    ],
    ids=["app", "attach"],
)
def test_the_users_own_agents_and_tables_run_beside_the_graph(kafka, name, workers, tmp_path, app):
    create_own_topics(name, {"bootstrap.servers": kafka.servers})
    (tmp_path / "service.py").write_text(OWN_AGENTS.format(app=app.format(url=kafka.url)))
    worker = workers.run(
        "-m", "chronograph", "worker", "service.py", "--url", kafka.url, "--without-web", GRAPH_NAME=name
    )
    with bank(name).connect(kafka.url) as g:
        eventually(lambda: "task ran" in worker.output or worker.poll() is not None)
        assert "task ran" in worker.output
        producer = Producer({"bootstrap.servers": kafka.servers})
        for _ in range(3):
            producer.produce(f"{name}-words", json.dumps("owl"), "owl")
        producer.flush(30)
        eventually(lambda: "counted owl 3" in worker.output)
        assert g.ask("account/a", Deposit(2)) == 2
    worker.terminate()
    assert worker.wait(60) == 0
