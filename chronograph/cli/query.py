"""Commands that read a graph."""

from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import Address, At, GraphArgument, Json, Timeout, Url
from chronograph.cli.target import open_graph
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import InvalidValue, NotFound
from chronograph.model.times import to_micros

if TYPE_CHECKING:
    from chronograph.client.connection import Connection
    from chronograph.client.snapshot import Snapshot


def snapshot_at(g: "Connection", at: str | None) -> "Snapshot":
    """A name comes first, since a snapshot may be named by a time."""
    if at is None:
        return g.snapshot()
    try:
        return g.snapshot(at)
    except NotFound as unsaved:
        try:
            to_micros(at)
        except InvalidValue as unreadable:
            raise NotFound(f"{unsaved}; and {unreadable}") from None
    return g.snapshot(at=at)


def get(
    graph: GraphArgument,
    addresses: Annotated[list[str], typer.Argument(metavar="ADDRESS", help="Vertices, as kind/key.")],
    at: At = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Print the committed state of vertices. One that is not alive has none."""
    with open_graph(graph, url, timeout) as g:
        states = g.get(addresses) if at is None else snapshot_at(g, at).states(addresses)
        output.show(["id", "state"], zip(addresses, states, strict=True), json)


def sql(
    graph: GraphArgument,
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="DuckDB SQL over vertices, edges, events, and a view for each kind.")
    ],
    at: At = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Run SQL on the graph, now or at a past moment."""
    import duckdb

    with open_graph(graph, url, timeout) as g:
        try:
            relation = snapshot_at(g, at).sql(query)
            if relation is not None:
                output.show_relation(relation, json)
        except duckdb.Error as error:
            raise InvalidValue(str(error)) from None


def history(
    graph: GraphArgument,
    address: Address,
    last: Annotated[int | None, typer.Option(min=1, help="Only so many of the latest steps.")] = None,
    at: At = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Print one vertex's steps."""
    with open_graph(graph, url, timeout) as g:
        steps = g.history(address) if at is None else snapshot_at(g, at).history(address)
        if not steps:
            since = f" since the horizon; {steps.pruned:,} came before it" if steps.pruned else ""
            output.note(f"{output.printable(address)} has taken no step{since}.")
        fields = [*steps.columns, "origin", "state"] if json else steps.columns
        output.show_fields(fields, steps[-last:] if last else steps, json)
