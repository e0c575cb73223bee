import pytest
from confluent_kafka.admin import AdminClient

from tests.support.bank import bank


@pytest.fixture
def graph(name):
    return bank(name, 2)


@pytest.fixture
def g(kafka, graph):
    with graph.connect(kafka.url) as g:
        yield g


@pytest.fixture
def admin(kafka):
    return AdminClient({"bootstrap.servers": kafka.servers})
