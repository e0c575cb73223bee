"""Commands that make a new graph from the past of another."""

import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chronograph.cli import output, target
from chronograph.cli.options import SNAPSHOT, At, GraphArgument, Json, Timeout, Url
from chronograph.cli.query import snapshot_at
from chronograph.history.display import counted
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import InvalidValue, NotFound

if TYPE_CHECKING:
    from chronograph.client.connection import Connection


Name = Annotated[str, typer.Argument(metavar="NAME", help="The new graph's name.")]
To = Annotated[
    str | None, typer.Option(metavar="URL", help="kafka://host:port, or a file. By default where the original is.")
]
Effects = Annotated[bool, typer.Option("--effects", help="Leave I/O, emit, sources and ingress on in the new graph.")]


def branch(
    graph: GraphArgument,
    name: Name,
    at: At = None,
    to: To = None,
    effects: Effects = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Start a new graph from a snapshot. It keeps the timers and the messages in flight."""
    with (
        target.open_graph(graph, url, timeout) as g,
        g.branch(name, snapshot_at(g, at), url=to, effects=effects, run=False) as made,
    ):
        output.note(f"Branched {g.name!r} as {_described(made, effects)}. {_way_there(made)}")


def replay(
    graph: GraphArgument,
    name: Name,
    since: Annotated[str | None, typer.Option(metavar="SNAPSHOT", help=f"{SNAPSHOT} By default the start.")] = None,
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
    """Run history again, with new code or other commands. It makes a new graph, and prints how that differs."""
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
                f"{tally.run:,} run, {tally.failed:,} newly failed. {_way_there(made)}"
            )
            output.show(changes.columns, changes.rows(), json)


def _described(made: "Connection", effects: bool) -> str:
    return f"{made.name!r} at {made.url}, with effects {'on' if effects else 'off'}"


def _way_there(made: "Connection") -> str:
    """Without the URL, commands would look for a file named after the new graph."""
    return f"To see it: {shlex.join(['chronograph', 'status', made.name, '--url', str(made.url)])}"


def _function(spec: str) -> Any:
    location, _, name = spec.rpartition(":")
    if not (location and name.isidentifier()):
        raise InvalidValue(f"--edit takes a file or module and a function in it, like edits.py:refund, not {spec!r}")
    module = target.import_code(location)
    if not callable(function := getattr(module, name, None)):
        raise NotFound(f"{location} has no function {name}")
    return function
