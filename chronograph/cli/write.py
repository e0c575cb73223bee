"""Commands that drive a graph."""

from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import Address, AlwaysJson, GraphArgument, Timeout, Url, parse_message
from chronograph.cli.target import open_graph
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import NotFound

if TYPE_CHECKING:
    from chronograph.client.connection import Connection

Message = Annotated[str, typer.Argument(metavar="MESSAGE", help="The message, as JSON.")]
Time = Annotated[str | None, typer.Option(help="Its event time, in ISO 8601. By default now.")]
Id = Annotated[str | None, typer.Option(help="A repeat of this id for the same vertex is dropped for a day.")]


def send(
    graph: GraphArgument,
    address: Address,
    message: Message,
    time: Time = None,
    id: Id = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for all that it causes, and fail if a step failed.")
    ] = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Send one command, durably."""
    from chronograph.client.status import Survey

    msg = parse_message(message)
    with open_graph(graph, url, timeout, runs=True) as g:
        new = _is_new(g)
        g.send(address, msg, time, id)
        g.flush()
        if new:  # Its name may be misspelt.
            output.note(f"There was no graph named {g.name!r} at {g.url}, so this command has created it.")
        if not wait and Survey(g.stored()).paused:
            output.note(f"The command is kept. {g.name!r} is paused until `chronograph control {graph} resume`.")
        elif wait or g.runs_here:
            g.settle()
        elif not g.is_running():
            output.note(f"The command is kept. Nothing runs {g.name!r} now; `chronograph worker FILE` would.")


def _is_new(g: "Connection") -> bool:
    try:
        g.stored()
    except NotFound:
        return True
    return False


def ask(
    graph: GraphArgument,
    address: Address,
    message: Message,
    time: Time = None,
    id: Id = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: AlwaysJson = False,
) -> None:
    """Send one command, and print its reply as JSON."""
    msg = parse_message(message)
    with open_graph(graph, url, timeout, runs=True) as g:
        print(output.printable(output.as_json(g.ask(address, msg, id=id, time=time))))
