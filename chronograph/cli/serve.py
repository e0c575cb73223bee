"""Commands that run until they are stopped."""

import argparse
import logging
import re
import signal
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import CodeArgument, Url
from chronograph.cli.target import load
from chronograph.graph import Graph
from chronograph.log import urls
from chronograph.model.errors import InvalidValue

if TYPE_CHECKING:
    import faust


def stop_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def kafka(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on 127.0.0.1.")] = 9092,
    dir: Annotated[Path, typer.Option(help="Where it keeps its data.")] = Path("kafka-data"),
) -> None:
    """Run a local Apache Kafka broker, until Ctrl-C. It needs the extra [broker]."""
    from chronograph.broker import LocalKafka

    stop_on_sigterm()
    with suppress(KeyboardInterrupt), LocalKafka(dir, port) as broker:
        print(f"Kafka is ready, with its data in {dir}. Ctrl-C stops it. In another terminal:")
        print(f"  export CHRONOGRAPH_URL={broker.url}", flush=True)
        broker.wait()


def worker(
    context: typer.Context,
    graph: CodeArgument,
    url: Url = None,
    scale: Annotated[
        str | None, typer.Option(metavar="LEAST:MOST", help="On Kafka, run as many workers as the lag calls for.")
    ] = None,
    supervised: Annotated[bool, typer.Option("--supervised", hidden=True)] = False,
) -> None:
    """Run the behaviours, until Ctrl-C. On Kafka, further options go to `faust worker`, such as --web-port."""
    definition, module = load(graph, url)
    resolved = urls.resolve(url, definition.name)
    if not (resolved.startswith(urls.KAFKA) or (url is None and "faust" in sys.modules)):
        if wrong := context.args or (scale is not None and ["--scale"]):
            raise InvalidValue(
                f"{wrong[0]} is no option of a worker on a file; for Kafka, pass --url kafka://host:port"
            )
        _run_embedded(definition, resolved)
    elif scale is not None and not supervised:
        _supervise(graph, definition, _app_of(definition, module, url), scale, context.args)
    else:
        if scale is not None:
            _add_scaling(definition, scale)
        app = _app_of(definition, module, url)
        sys.argv = ["chronograph", "--quiet", "worker", *context.args]
        app.main()


def _app_of(definition: Graph, module: ModuleType, url: str | None) -> "faust.App":
    """The module's own app comes first, since the user's other agents are in it."""
    from chronograph.runtime.service import brokers
    from chronograph.runtime.worker import runs

    app = next((value for value in vars(module).values() if runs(value, definition)), None) or definition.app(url)
    if url is not None and brokers(app) != url.rstrip("/"):
        raise InvalidValue(
            f"the module's Faust app is on {brokers(app)}, not {url}; change it there, or leave out --url"
        )
    return app


def _bounds(scale: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,4}):([0-9]{1,4})", scale)
    if found is None or not 1 <= int(found[1]) <= int(found[2]):
        raise InvalidValue(f"write --scale LEAST:MOST, like 1:4, with at least one worker; not {scale!r}")
    return int(found[1]), int(found[2])


def _add_scaling(definition: Graph, scale: str) -> None:
    """The graph's own controller comes first, and the supervisor then only bounds what it wants."""
    from chronograph.control.scaling import Scaling

    if not any(isinstance(controller.function, Scaling) for controller in definition.controllers.values()):
        definition.controller(Scaling(*_bounds(scale)))


def _supervise(graph: str, definition: Graph, app: "faust.App", scale: str, arguments: list[str]) -> None:
    from chronograph.control.local import LocalWorkers
    from chronograph.control.supervising import supervise
    from chronograph.runtime.service import open_log_of

    least, most = _bounds(scale)
    _add_scaling(definition, scale)  # If that fails, it does so here and not in each worker.
    parser = argparse.ArgumentParser("chronograph worker", add_help=False, allow_abbrev=False)
    parser.add_argument("--web-port", "-p", type=int)
    known, options = parser.parse_known_args(arguments)
    logging.basicConfig(format="[%(asctime)s] [%(process)d] [%(levelname)s] %(message)s")
    logging.getLogger("chronograph").setLevel(logging.INFO)
    stop_on_sigterm()
    with (
        suppress(KeyboardInterrupt),
        closing(open_log_of(app, definition)) as log,
        LocalWorkers(graph, log.address, [*options, "--scale", scale, "--supervised"], known.web_port) as workers,
    ):
        supervise(workers, log, definition.name, least, most)


def _run_embedded(definition: Graph, url: str) -> None:
    stop_on_sigterm()
    with suppress(KeyboardInterrupt), definition.connect(url) as g:
        output.note(f"Running {definition.name!r} in {url}. Ctrl-C stops it.")
        while g.is_running():
            time.sleep(0.2)
