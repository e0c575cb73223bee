"""Kafka Connect's jars, and its plugins in a folder each."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from chronograph.broker.java import LOG4J, jars

# Not the broker's version: the file connectors do not start in a 4.4.0 worker.
_VERSION = "4.3.1"
RUNTIME = (f"org.apache.kafka:connect-runtime:{_VERSION}", LOG4J)
STOCK = (f"org.apache.kafka:connect-file:{_VERSION}", "io.debezium:debezium-connector-postgres:3.7.1.Final")
# The worker and its plugins must share these classes.
_PROVIDED = ("kafka-clients-", "connect-api-", "connect-runtime-", "slf4j-api-")


def download() -> None:
    """Fetch what a worker needs ahead of its first start, as when building an image."""
    for coordinates in (RUNTIME, *STOCK):
        jars(coordinates)


def install(coordinates: Sequence[str], folder: Path) -> None:
    """Fill `folder` for Connect's `plugin.path`."""
    for number, coordinate in enumerate(coordinates):
        plugin = folder / f"plugin-{number}"
        plugin.mkdir(parents=True)
        for jar in jars(coordinate):
            if not jar.name.startswith(_PROVIDED):
                shutil.copy(jar, plugin)
