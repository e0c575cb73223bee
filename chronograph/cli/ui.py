"""The command that serves a graph's page."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import GraphArgument, Timeout, Url, check_host
from chronograph.cli.target import name_of
from chronograph.client.importing import importing
from chronograph.graph import connect
from chronograph.log.urls import TIMEOUT

if TYPE_CHECKING:
    from chronograph.client.connection import Connection

_PORT = 7420
_PORTS_TRIED = 20


def ui(
    graph: GraphArgument,
    host: Annotated[
        str, typer.Option(callback=check_host, help="Listen here. Beyond loopback, the page needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help=f"By default the first free one from {_PORT}; 0 for any.")
    ] = None,
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the page in a browser.")] = True,
    sql_memory: Annotated[int, typer.Option(min=50, metavar="MB", help="Memory for each query of the SQL box.")] = 1000,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """See the graph in a browser, and move through its time. It only reads."""
    import asyncio

    ports = range(_PORT, _PORT + _PORTS_TRIED) if port is None else [port]
    name = name_of(graph, url, timeout)
    with connect(name, url, timeout=timeout) as g, suppress(KeyboardInterrupt):
        with importing("aiohttp.web", "duckdb", "confluent_kafka"):
            g.snapshot()  # A long history is copied here, where the terminal shows the progress.
        asyncio.run(_serve(g, host, ports, browser, sql_memory))


async def _serve(g: "Connection", host: str, ports: Sequence[int], browser: bool, sql_megabytes: int) -> None:
    import asyncio
    import signal
    import webbrowser

    from chronograph.ui.server import serving

    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with serving(g, host, ports, os.environ.get("CHRONOGRAPH_UI_TOKEN"), sql_megabytes) as address:
        print(address, flush=True)
        output.note(f"Showing {g.name!r}. Press Ctrl-C to stop.")
        # With no display, Python would start a text browser in this terminal.
        displayed = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys()
        if browser and displayed and address.endswith("/"):  # Other users could read a token on its command line.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        await stopped.wait()
