"""A real worker's pages, and how it stops."""

import asyncio
import socket
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import faust
import httpx
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

import chronograph as cg
from chronograph.broker.ports import free_ports
from chronograph.runtime.pages import add_pages
from tests.support.workers import eventually


def define(name, folder=Path()):
    graph = cg.Graph(name, partitions=2)

    def note(words):
        with (folder / "notes").open("a") as notes:
            print(words, file=notes)

    @graph.behavior
    def total(v, msg):
        v.state["sum"] = v.state.get("sum", 0) + msg

    @graph.io(timeout=None)
    async def call(io, msg):
        note(f"began {io.key}")
        while not (folder / msg).exists():
            await asyncio.sleep(0.01)
        io.send("total/calls", 1)

    @graph.ingress(f"{name}-in")
    def numbers(record):
        yield "total/ingress", record.value

    @graph.source
    async def counter(io):
        try:
            while not (folder / "enough").exists():
                if (folder / "count").exists():
                    io.send("total/source", 1)
                    io.cursor = (io.cursor or 0) + 1
                await asyncio.sleep(0.01)
        finally:
            await asyncio.sleep(0.1)
            note("source closed")

    return graph


SERVICE = """
import os
import faust
import chronograph as cg
from tests.operators.test_worker_pages import define

graph = define(os.environ["GRAPH_NAME"])
"""


def start(workers, url, name, code):
    (workers.folder / "service.py").write_text(SERVICE + code)
    (port,) = free_ports(1)
    command = "-m", "chronograph", "worker", "service.py", "--web-port", port
    worker = workers.run(*command, GRAPH_NAME=name, CHRONOGRAPH_URL=url)
    web = workers.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30))

    def answers():
        assert worker.poll() is None, worker.output
        with suppress(httpx.ConnectError):
            return web.get("/ready")

    eventually(answers)
    return worker, web


def scrape(web, graph):
    families = text_string_to_metric_families(web.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.labels.get("graph") == graph]
    totals = {}
    for sample in samples:
        name = sample.name.removeprefix("chronograph_")
        totals[name] = totals.get(name, 0) + sample.value
    return totals


def test_two_graphs_report_and_then_stop_cleanly(kafka, name, workers, tmp_path):
    admin = AdminClient({"bootstrap.servers": kafka.servers})
    admin.create_topics([NewTopic(f"{name}-in", 3)])[f"{name}-in"].result()
    producer = Producer({"bootstrap.servers": kafka.servers})
    producer.produce(f"{name}-in", "4")
    producer.flush(30)
    second = f"app = graph.app()\ncg.Graph('{name}2', partitions=1).attach(app)"
    worker, web = start(workers, kafka.url, name, second)
    eventually(lambda: web.get("/ready").status_code == 200)
    assert web.get("/health").json() == {name: "running", f"{name}2": "running"}
    graph, notes = define(name, tmp_path), tmp_path / "notes"
    with graph.connect(kafka.url) as g:
        for msg in (1, 2, "no number"):
            g.send("total/a", msg)
        g.settle(strict=False)
        g.send("call/quick", "go")
        g.flush()
        expected = {"steps_total": 5, "dead_letters_total": 1, "batch_steps_sum": 5, "shards_owned": 2}
        expected |= {"pending_calls": 1, "command_lag": 0, "ingress_lag": 0, "restore_seconds_count": 1}
        eventually(lambda: scrape(web, name).items() >= expected.items())
        assert scrape(web, name)["commit_seconds_count"] >= 2
        eventually(lambda: scrape(web, f"{name}2").items() >= {"steps_total": 0, "shards_owned": 1}.items())

        (tmp_path / "count").touch()
        g.send("call/stuck", "later")
        eventually(lambda: g.get("total/source") and "began stuck" in notes.read_text())
        worker.terminate()
        eventually(lambda: web.get("/ready").status_code == 503)
        assert web.get("/health").json()[name] == "stopping"
        (tmp_path / "go").touch()
        assert worker.wait(60) == 0
        assert "Traceback" not in worker.output and "source closed" in notes.read_text()
        assert not g.is_running()
        assert g.get("total/calls") == {"sum": 1}

        (tmp_path / "later").touch()
        (tmp_path / "enough").touch()
        workers.thread(graph, kafka.url)
        g.settle()
        assert g.get("total/calls") == {"sum": 2}
        assert (notes.read_text().count("began quick"), notes.read_text().count("began stuck")) == (1, 2)
        assert g.get("total/source")["sum"] == g.get("counter/source")["cursor"]
    assert not list(tmp_path.glob("*-data"))  # Faust's own consumer never started.


ATTACHED = """
app = faust.App("mine", broker=os.environ["CHRONOGRAPH_URL"], web_bind="127.0.0.1")
graph.attach(app)

@app.page("/health")
async def health(web, request):
    return web.text("mine")
"""


def test_an_attached_app_keeps_its_own_pages(kafka, name, workers):
    _, web = start(workers, kafka.url, name, ATTACHED)
    eventually(lambda: web.get("/ready").status_code == 200)
    assert web.get("/health").text == "mine"
    assert web.get("/chronograph/health").json() == {name: "running"}
    assert scrape(web, name)["restore_seconds_count"] == 1


@pytest.mark.parametrize(("settings", "stranger"), [({}, 403), ({"web_bind": "0.0.0.0"}, 200)])
def test_other_machines_get_the_pages_only_where_an_address_was_chosen(settings, stranger):
    async def statuses(peer):
        app = faust.App("mine", **settings)  # It is never started, so nothing listens.
        add_pages(app, dict)
        request = SimpleNamespace(remote=peer, method="GET", match_info={}, headers={})
        return {(await app.web.views[path](request)).status for path in ("/metrics", "/health", "/ready")}

    assert asyncio.run(statuses("127.0.0.1")) == {200}
    assert asyncio.run(statuses("192.0.2.1")) == {stranger}


def test_without_brokers_it_is_alive_and_not_ready_and_still_stops(name, workers):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        worker, web = start(workers, f"kafka://127.0.0.1:{silent.getsockname()[1]}", name, "")
        assert (web.get("/health").status_code, web.get("/ready").status_code) == (200, 503)
        assert web.get("/ready").json() == {name: "connecting"}
        worker.terminate()
        assert worker.wait(60) == 0
