"""The command that follows a graph's steps."""

from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from chronograph.cli import output
from chronograph.cli.options import SNAPSHOT, GraphArgument, Json, Timeout, Url
from chronograph.cli.query import snapshot_at
from chronograph.cli.target import open_graph
from chronograph.log.urls import TIMEOUT

if TYPE_CHECKING:
    from chronograph.client.change import Change


def watch(
    graph: GraphArgument,
    kind: Annotated[str | None, typer.Argument(metavar="KIND", help="Only this kind, or this address.")] = None,
    since: Annotated[str | None, typer.Option(metavar="SNAPSHOT", help=f"{SNAPSHOT} By default now.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="End after so many steps.")] = None,
    idle: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="End once no step has come for so long.")
    ] = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Print each step as it is committed, until Ctrl-C."""
    with open_graph(graph, url, timeout) as g, suppress(KeyboardInterrupt):
        changes = g.watch(kind, since=None if since is None else snapshot_at(g, since), timeout=idle)
        output.note(f"Watching {output.printable(kind or 'every vertex')} of {g.name}.")
        for change in islice(changes, limit):
            print(output.as_json(msgspec.structs.asdict(change)) if json else _line(change), flush=True)


def _line(change: "Change") -> str:
    outcome = f"failed: {change.error}" if change.error else output.as_json(change.state)
    command = f"{change.op} " * bool(change.op) + output.as_json(change.command)
    return output.printable(f"{change.vertex} v{change.version}  {command} -> {outcome}")
