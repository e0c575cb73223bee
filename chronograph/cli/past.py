"""Commands that keep, compare and export the past."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import SNAPSHOT, Address, At, GraphArgument, Json, Timeout, Url
from chronograph.cli.query import snapshot_at
from chronograph.cli.target import open_graph
from chronograph.history.trace import STEPS_MAX
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import InvalidValue

if TYPE_CHECKING:
    from chronograph.client.view import View


def snapshot(
    graph: GraphArgument,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Save a snapshot under this name. Without it, list them.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the name instead. The history stays.")] = False,
    at: At = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Save, list or delete named snapshots."""
    if name is None and (delete or at is not None):
        raise InvalidValue(f"name the snapshot to {'delete' if delete else 'save'}: chronograph snapshot GRAPH NAME")
    if delete and at is not None:
        raise InvalidValue("--at says what to save, so it does not go with --delete")
    with open_graph(graph, url, timeout) as g:
        if name is not None and delete:
            g.delete_snapshot(name)
            output.note(f"Deleted the snapshot {name!r}.")
            return
        if name is not None:
            snapshot_at(g, at).save(name)
        saved = g.snapshots()
        output.show(saved.columns, (one for one in saved if name in (None, one.name)), json)


def diff(
    graph: GraphArgument,
    first: Annotated[str, typer.Argument(metavar="FIRST", help=SNAPSHOT)],
    second: Annotated[str | None, typer.Argument(metavar="SECOND", help="Another. By default now.")] = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Print what changed between two snapshots."""
    with open_graph(graph, url, timeout) as g:
        changes = snapshot_at(g, first).diff(snapshot_at(g, second))
        output.note(repr(changes)[1:-1])
        output.show(changes.columns, changes.rows(), json)


def trace(
    graph: GraphArgument,
    address: Address,
    version: Annotated[
        int | None, typer.Argument(metavar="VERSION", help="The step's version. By default the latest.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="At most so many causes, and so many effects.")] = STEPS_MAX,
    at: At = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Print one step's causes, and the tree of its effects."""
    with open_graph(graph, url, timeout) as g:
        found = snapshot_at(g, at).trace(address, version, limit=limit)
        if json:
            output.show(found.columns, found.rows(), json)
        else:
            print(found)
        if found.more_causes or found.more_effects:
            output.note(f"The trace goes on beyond --limit {limit}.")


class Format(StrEnum):
    parquet = "parquet"
    csv = "csv"
    graphml = "graphml"


def export(
    graph: GraphArgument,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A folder for Parquet or CSV; a file for GraphML.")],
    format: Annotated[Format | None, typer.Option(help="By default the path's suffix, or else parquet.")] = None,
    at: At = None,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only the edges alive at this event time, and their ends.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only the edges linked from this event time on.")
    ] = None,
    end: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only the edges linked before this event time.")
    ] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only vertices of this kind. May be repeated.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="Only edges with this label. May be repeated.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")] = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Write the vertices and edges as Parquet, CSV or GraphML."""
    format = format or Format.__members__.get(path.suffix[1:].lower(), Format.parquet)
    with open_graph(graph, url, timeout) as g:
        view: View = snapshot_at(g, at)
        if as_of is not None:
            view = view.as_of(as_of)
        if start is not None or end is not None:
            view = view.window(start, end)
        if kind or label:
            view = view.subgraph(kind or None, label or None)
        write = {Format.parquet: view.to_parquet, Format.csv: view.to_csv, Format.graphml: view.to_graphml}[format]
        write(path, overwrite=overwrite)
    written = [path] if format is Format.graphml else [path / f"{table}.{format}" for table in ("vertices", "edges")]
    output.note(f"Wrote {' and '.join(map(str, written))}.")
