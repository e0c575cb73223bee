import gc
import os
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from chronograph.broker import LocalKafka
from chronograph.log import patience
from tests.support.workers import Workers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Each process takes a file at a time. The longest go first and the shortest last, so that all end together. Those that
# only compute stand among those that mostly wait, so that no core idles.
ORDER = """
    faults/test_fault_run simulation/test_simulation faults/test_runaways faults/test_outages connect/ simulation/
    control/test_example_rescale control/test_controllers_scaling ui/ control/ branches/ released/
    faults/ test_broker test_notebooks workers/ operators/ test_ cli/ examples/ *
    triggers/ past/ programs/ computing/ history/ algorithms/ wire/
""".split()  # noqa: SIM905

SHARED_BROKER = {
    # It is never killed, so a heartbeat that comes late on a busy machine must not put it out of service.
    "broker.session.timeout.ms": "300000",
    # Chores that take longer with each graph that the tests leave behind, or that keep an idle broker writing.
    "replica.high.watermark.checkpoint.interval.ms": "3600000",
    "log.flush.offset.checkpoint.interval.ms": "3600000",
    "log.flush.start.offset.checkpoint.interval.ms": "3600000",
    "metadata.max.idle.interval.ms": "0",
}


def pytest_collection_modifyitems(items):
    def rank(item):
        matches = (index for index, start in enumerate(ORDER) if item.nodeid.startswith(f"tests/{start}"))
        return next(matches, ORDER.index("*"))

    items.sort(key=rank)


def pytest_collection_finish():
    """A full collection of garbage would walk all that the tests import, and stop every thread for up to a second."""
    gc.freeze()


def pytest_runtest_logfinish():
    """Kafka clients that a test dropped end here, and not at some moment of a later test, on any of its threads."""
    gc.collect(1)


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith(("CHRONOGRAPH_URL", "CHRONOGRAPH_KAFKA_"))]:
            patch.delenv(variable)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Else each subprocess compiles the package again.
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its threads spin in each subprocess that imports NumPy.
        patch.setenv("CHRONOGRAPH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def _private_imports():
    """The command line imports users' files and sets variables. Which test file comes next in a process varies."""
    path, variables, modules = sys.path.copy(), os.environ.copy(), set(sys.modules)
    yield
    added, sys.path[:] = set(sys.path) - set(path), path
    for variable in os.environ.keys() - variables.keys() - {"PYTEST_CURRENT_TEST"}:
        del os.environ[variable]
    for module in sys.modules.keys() - modules:
        if "." not in module and os.path.dirname(getattr(sys.modules[module], "__file__", None) or "") in added:
            del sys.modules[module]


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka"), settings=SHARED_BROKER, frugal=True) as broker:
        yield broker
        broker.kill()  # An orderly stop would flush thousands of partitions.


@pytest.fixture
def patient(monkeypatch):
    """A call's short time-out does not cut off its requests to the broker, which may be slow but is not down."""
    monkeypatch.setattr(patience, "_LEAST_SECONDS", 30.0)


@pytest.fixture
def name():
    return f"g{uuid.uuid4().hex[:10]}"


@pytest.fixture(params=["file", "kafka"])
def url(request, tmp_path):
    if request.param == "file":
        return str(tmp_path / "test.chronograph")
    request.getfixturevalue("patient")
    return request.getfixturevalue("kafka").url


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
