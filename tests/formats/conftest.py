import pytest

import chronograph as cg
from tests.support.registry import LocalRegistry


@pytest.fixture
def registry():
    with LocalRegistry("reader:s3/cr@t") as registry:
        yield registry


@pytest.fixture
def graph(name, registry):
    """`node` keeps what it gets. Ingress from `<name>-in` passes values on, and notes each record in `graph.seen`."""
    graph = cg.Graph(name, 2, schema_registry=registry.url.replace("//", "//reader:s3/cr@t@"))
    graph.seen = []

    @graph.behavior
    def node(v, msg):
        v.state.setdefault("got", []).append(msg)

    @graph.ingress(f"{name}-in")
    def pass_on(record):
        try:
            graph.seen.append((record.key, record.value))
        except Exception as error:  # A record that waits for its schema must not end up here.
            raise ValueError(error) from None
        yield "node/in", record.value

    return graph
