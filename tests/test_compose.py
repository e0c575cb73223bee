"""compose/, as far as it can be checked without a Docker engine. tests/connect runs the service `connect`."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import httpx
import pytest

import chronograph as cg
from chronograph.broker.java import KAFKA_VERSION
from chronograph.broker.node import Node
from chronograph.broker.ports import HOST
from chronograph.broker.readiness import obstacle
from tests.connect.programs import require
from tests.connect.stack import FILE, Service
from tests.support.workers import ROOT, eventually, owners

TOKEN = "a-token-for-this-test"


def compose_config(**variables):
    program = require("docker-compose", "conda-forge has it, and it needs no Docker engine")
    command = [program, "--file", FILE, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_compose_accepts_the_file():
    done = compose_config(JUPYTER_TOKEN=TOKEN)
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert services.keys() == {"kafka", "schema-registry", "connect", "worker-1", "worker-2", "jupyter"}
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    published = [port["published"] for service in services.values() for port in service["ports"]]
    assert len(set(published)) == len(published)
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {HOST}
        assert service["healthcheck"]["test"]
        assert "." not in service.get("image", "").rpartition("/")[0]
        assert all(os.path.isdir(each["source"]) for each in service.get("volumes", ()) if each["type"] == "bind")
        if build := service.get("build"):
            assert os.path.samefile(os.path.join(build["context"], build["dockerfile"]), FILE.with_name("Dockerfile"))


@pytest.mark.parametrize("variables", [{}, {"JUPYTER_TOKEN": ""}])
def test_nothing_starts_without_a_token(variables):
    done = compose_config(**variables)
    assert done.returncode != 0
    assert "JUPYTER_TOKEN in compose/.env" in done.stderr


def test_what_the_dockerfile_copies_builds_and_runs(tmp_path):
    lines = [line.split() for line in FILE.with_name("Dockerfile").read_text().splitlines() if line]
    copies = [[word for word in words[1:] if not word.startswith("--")] for words in lines if words[0] == "COPY"]
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {source for *sources, _ in copies for source in sources} == admitted
    for *sources, target in copies:
        place = tmp_path / target.lstrip("/")
        place.mkdir(parents=True, exist_ok=True)
        for source in sources:
            (shutil.copy if (ROOT / source).is_file() else partial(shutil.copytree, dirs_exist_ok=True))(
                ROOT / source, place
            )
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", site]
    subprocess.run([*install, tmp_path / "source"], check=True)
    (download,) = (" ".join(words[3:]).strip('"') for words in lines if words[:3] == ["RUN", "python", "-c"])
    subprocess.run([sys.executable, "-c", download], cwd=site, check=True)


def test_two_workers_share_the_graph_on_the_brokers_settings(tmp_path):
    kafka = Service("kafka", tmp_path)
    # The image makes its settings from the variables in this way.
    settings = {name.removeprefix("KAFKA_").lower().replace("_", "."): v for name, v in kafka.environment.items()}
    node = Node(tmp_path / "node", settings, frugal=True)
    with ExitStack() as running:
        running.callback(node.end)
        node.format("cGNvbXBvc2UtdGVzdC1pZA")
        eventually(lambda: node.process.status is not None)
        node.launch()
        eventually(lambda: not obstacle({1: kafka.ports["19092"]}), what="Kafka's start")

        workers = [Service(name, tmp_path, {"19092": kafka.ports["19092"]}) for name in ("worker-1", "worker-2")]
        assert not workers[0].healthy()
        for worker in workers:
            running.callback(worker.start().end)
        for worker in workers:
            worker.wait_healthy()
        with cg.connect("shop", f"kafka://{HOST}:{kafka.ports['9092']}") as g:
            eventually(lambda: len(owners(g)) == 2, what="sharing the shards")
            for key in range(20):
                g.send(f"inbox/{key}", {"type": "Review", "customer": key, "product": "kettle", "stars": 5})
            g.settle()
            assert g.snapshot().sql("select count(*) from edges").fetchall() == [(20,)]


def test_jupyter_asks_for_its_token(tmp_path):
    jupyter = Service("jupyter", tmp_path, JUPYTER_TOKEN=TOKEN)
    shutil.copy(next((ROOT / "notebooks").glob("*.ipynb")), jupyter.folder / "first.ipynb")
    process = jupyter.start(*["--allow-root"] * (os.geteuid() == 0))  # The image's user is not root.
    try:
        jupyter.wait_healthy()
        get = partial(httpx.get, f"http://{HOST}:{jupyter.ports['8888']}/api/contents", trust_env=False, timeout=30)
        assert get().status_code == 403
        assert "first.ipynb" in get(headers={"Authorization": f"token {TOKEN}"}).text
        assert TOKEN not in process.output
    finally:
        process.end()


def test_the_registrys_health_check_wants_a_200(tmp_path):
    registry = Service("schema-registry", tmp_path)
    assert not registry.healthy()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer((HOST, registry.ports["8081"]), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert not registry.healthy()
            (tmp_path / "subjects").write_text("[]")
            assert registry.healthy()
        finally:
            server.shutdown()
