"""Commands that make a new graph from the past of another."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chronograph.cli import output, target
from chronograph.cli.options import GraphArgument, Json, Timeout, Url
from chronograph.cli.query import At, snapshot_at
from chronograph.history.display import counted
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import InvalidValue, NotFound

if TYPE_CHECKING:
    from chronograph.client.connection import Connection

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The new graph's name.")]
To = Annotated[str | None, typer.Option(help="kafka://host:port, or a file. By default, where the original is.")]
Effects = Annotated[bool, typer.Option("--effects", help="Leave I/O, emit, sources and ingress on in the new graph.")]


@app.command()
def branch(
    graph: GraphArgument,
    name: Name,
    at: At = None,
    to: To = None,
    effects: Effects = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Start a new graph from a snapshot, with its timers and messages in flight."""
    with (
        target.open_graph(graph, url, timeout) as g,
        g.branch(name, snapshot_at(g, at), url=to, effects=effects, run=False) as made,
    ):
        output.note(f"Branched {g.name!r} as {_described(made, effects)}.")


@app.command()
def replay(
    graph: GraphArgument,
    name: Name,
    since: Annotated[
        str | None, typer.Option(help="A saved snapshot's name, or a moment of recording. By default, the start.")
    ] = None,
    code: Annotated[str | None, typer.Option(help="The Python file or module with the new code.")] = None,
    changed: Annotated[
        list[str] | None, typer.Option(help="A kind whose code is new, so that others need not run. May be repeated.")
    ] = None,
    edit: Annotated[
        str | None, typer.Option(help="FILE.py:FUNCTION, which returns the commands to run in each one's place.")
    ] = None,
    to: To = None,
    effects: Effects = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Run history again in a new graph, with new code or other commands, and print how it ends differently."""
    with target.open_graph(graph, url, timeout) as g:
        new_code = None if code is None else target.load(code, url)[0]
        start = None if since is None else snapshot_at(g, since)
        function = None if edit is None else _function(edit)
        with g.replay(
            name, start, new_code, function, changed=changed or None, url=to, effects=effects, run=False
        ) as made:
            lineage = made.lineage()
            assert lineage is not None and lineage.replayed is not None
            tally, changes = lineage.replayed, made.snapshot().diff(g._open().archive.after(lineage.replayed.until))
            output.note(
                f"Replayed {g.name!r} as {_described(made, effects)}: {counted(tally.carried, 'step')} carried over, "
                f"{tally.run:,} run, {tally.failed:,} newly failed."
            )
            output.show(changes.columns, changes.rows(), json)


def _described(made: "Connection", effects: bool) -> str:
    return f"{made.name!r} at {made.url}, with effects {'on' if effects else 'off'}"


def _function(spec: str) -> Any:
    location, _, name = spec.rpartition(":")
    if not (location and name.isidentifier()):
        raise InvalidValue(f"--edit takes a file or module and a function in it, like edits.py:refund, not {spec!r}")
    module = target.import_file(Path(location)) if location.endswith(".py") else target.import_module(location)
    if not callable(function := getattr(module, name, None)):
        raise NotFound(f"{location} has no function {name}")
    return function
