import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from chronograph.broker import LocalKafka
from tests.support.workers import Workers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Files that mostly wait go first, so that the others fill the cores meanwhile and nothing long is left for the end.
FIRST = ("tests/faults/", "tests/workers/", "tests/connect/", "tests/operators/", "tests/test_", "tests/cli/")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(FIRST))


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith(("CHRONOGRAPH_URL", "CHRONOGRAPH_KAFKA_"))]:
            patch.delenv(variable)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Else each subprocess compiles the package again.
        patch.setenv("CHRONOGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def name():
    return f"g{uuid.uuid4().hex[:10]}"


@pytest.fixture(params=["file", "kafka"])
def url(request, tmp_path):
    return request.getfixturevalue("kafka").url if request.param == "kafka" else str(tmp_path / "test.chronograph")


@pytest.fixture
def workers(tmp_path):
    """Starts workers, as processes or threads, and ends them after the test."""
    with Workers(tmp_path) as started:
        yield started


@pytest.fixture
def connect(url, workers):
    """Connects to a graph with something running it: the connection itself, or on Kafka a worker's loop in a thread."""
    connections = []

    def connect(graph):
        connections.append(graph.connect(url))
        if url.startswith("kafka://"):
            workers.thread(graph, url)
        return connections[-1]

    yield connect
    for connection in connections:
        connection.close()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("CHRONOGRAPH_DATA"):
        pytest.skip("set CHRONOGRAPH_DATA to the folder of public data sets")
    return Path(os.environ["CHRONOGRAPH_DATA"])
