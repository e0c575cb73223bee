"""Commands that run until they are stopped."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import Url
from chronograph.cli.target import load
from chronograph.graph import Graph
from chronograph.log import urls
from chronograph.model.errors import InvalidValue


def stop_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def kafka(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 9092,
    dir: Annotated[Path, typer.Option(help="Where it keeps its data.")] = Path("kafka-data"),
) -> None:
    """Run a real Apache Kafka broker on this machine, in the foreground."""
    from chronograph.broker import LocalKafka

    stop_on_sigterm()
    with suppress(KeyboardInterrupt), LocalKafka(dir, port) as broker:
        print(f"Kafka is ready, with its data in {dir}. Ctrl-C stops it. In another terminal:")
        print(f"  export CHRONOGRAPH_URL={broker.url}", flush=True)
        broker.wait()


def worker(
    context: typer.Context,
    graph: Annotated[str, typer.Argument(metavar="GRAPH", help="The graph's Python file or module.")],
    url: Url = None,
) -> None:
    """Run the behaviours. On Kafka, further options go to `faust worker`."""
    definition, module = load(graph, url)
    resolved = urls.resolve(url, definition.name)
    if resolved.startswith(urls.KAFKA) or (url is None and "faust" in sys.modules):
        _run_faust(definition, module, url, context.args)
    elif context.args:
        raise InvalidValue(f"{context.args[0]} is no option of a worker on a file")
    else:
        _run_embedded(definition, resolved)


def _run_faust(definition: Graph, module: ModuleType, url: str | None, arguments: list[str]) -> None:
    """The module's own app comes first, since the user's other agents are in it."""
    from chronograph.runtime.service import brokers
    from chronograph.runtime.worker import runs

    app = next((value for value in vars(module).values() if runs(value, definition)), None) or definition.app(url)
    if url is not None and brokers(app) != url.rstrip("/"):
        raise InvalidValue(
            f"the module's Faust app is on {brokers(app)}, not {url}; change it there, or leave out --url"
        )
    sys.argv = ["chronograph", "--quiet", "worker", *arguments]
    app.main()


def _run_embedded(definition: Graph, url: str) -> None:
    stop_on_sigterm()
    with suppress(KeyboardInterrupt), definition.connect(url) as g:
        output.note(f"Running {definition.name!r} in {url}. Ctrl-C stops it.")
        while g.is_running():
            time.sleep(0.2)
