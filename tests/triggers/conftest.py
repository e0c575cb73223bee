"""One graph on each log serves most tests, which keep to vertices of their own."""

import uuid

import pytest

from tests.support.workers import Workers
from tests.triggers.shop import Shop


@pytest.fixture(scope="package", params=["file", "kafka"])
def _shared(request, tmp_path_factory):
    folder, shop = tmp_path_factory.mktemp("triggers"), Shop(f"t{uuid.uuid4().hex[:10]}")
    url = request.getfixturevalue("kafka").url if request.param == "kafka" else str(folder / "shop.chronograph")
    with Workers(folder) as workers, shop.graph.connect(url) as shop.g:
        if request.param == "kafka":
            workers.thread(shop.graph, url)
        yield shop


@pytest.fixture
def shop(_shared):
    _shared.begin()
    yield _shared
    _shared.g.settle()


@pytest.fixture
def g(shop):
    return shop.g


@pytest.fixture
def at(shop):
    return shop.at
