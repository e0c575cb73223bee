"""Commands that load files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from chronograph.cli import output
from chronograph.cli.options import GraphArgument, Json, Timeout, Url
from chronograph.cli.target import open_graph
from chronograph.log.urls import TIMEOUT

Text = str | None


def load(
    graph: GraphArgument,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Delimited text, JSON lines or Parquet, gzipped or not.")
    ],
    source: Annotated[Text, Option(help="The column of each edge's source: a name, or a position from 1.")] = None,
    target: Annotated[Text, Option(help="The column of each edge's target.")] = None,
    key: Annotated[Text, Option(help="In place of those two: the column of the vertex that a row is put into.")] = None,
    message: Annotated[Text, Option(help="With --key: send each row as a message of this type; '' for none.")] = None,
    time: Annotated[Text, Option(help="The column of event times. By default they are now.")] = None,
    kind: Annotated[str, Option(help="The kind of the vertices.")] = "node",
    source_kind: Annotated[Text, Option(help="The kind of the sources, if it is another.")] = None,
    target_kind: Annotated[Text, Option(help="The kind of the targets, if it is another.")] = None,
    label: Annotated[str, Option(help="The label of the edges.")] = "",
    columns: Annotated[Text, Option(help="The other columns to load, with commas between. By default all.")] = None,
    text: Annotated[Text, Option(help="Columns to keep as text even where they hold numbers.")] = None,
    again: Annotated[bool, Option("--again", help="Load it even if these rows were loaded before.")] = False,
    grown: Annotated[bool, Option("--grown", help="Without --time: load only the rows added at its end.")] = False,
    snapshot_every: Annotated[Text, Option(help="Save a snapshot after each slice of event time, like 7d.")] = None,
    snapshot_prefix: Annotated[str, Option(help="Text to put before those snapshots' names.")] = "",
    timezone: Annotated[str, Option(help="The zone of times that have none, like Europe/Warsaw.")] = "UTC",
    time_format: Annotated[Text, Option(help="s, ms, us, ns, excel, dmy, mdy, ymd, or a strptime pattern.")] = None,
    format: Annotated[Text, Option(help="text, jsonl or parquet. By default the content tells.")] = None,
    separator: Annotated[Text, Option(help="One character, tab or whitespace. By default the content tells.")] = None,
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether the first row names columns.")] = None,
    names: Annotated[Text, Option(help="Names for all the columns, with commas between.")] = None,
    skip: Annotated[int, Option(min=0, help="Lines to leave out at the top.")] = 0,
    comment: Annotated[Text, Option(help="What starts a comment line; '' if nothing does.")] = None,
    decimal: Annotated[Text, Option(help="The decimal mark, . or ,")] = None,
    encoding: Annotated[str, Option(help="The text's encoding.")] = "utf-8",
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Load a file as edges, fields or messages. Run it again to finish a load that was interrupted."""
    with open_graph(graph, url, timeout, runs=True) as g:
        result = g.load(
            file,
            source,
            target,
            time,
            kind,
            key=key,
            message=None if message is None else message or True,
            source_kind=source_kind,
            target_kind=target_kind,
            label=label,
            columns=_listed(columns),
            text=_listed(text),
            again=again,
            grown=grown,
            snapshot_every=snapshot_every,
            snapshot_prefix=snapshot_prefix,
            timezone=timezone,
            time_format=time_format,
            format=format,
            separator=separator,
            header=header,
            names=_listed(names),
            skip=skip,
            comment=comment,
            decimal=decimal,
            encoding=encoding,
        )
    output.show(["rows", "loaded", "snapshots"], [(result.rows, result.loaded, len(result.snapshots))], json)
    if 0 < result.loaded < result.rows:
        output.note(f"The rows up to number {result.rows - result.loaded:,} were loaded before, and were left out.")
    if result.rows and not result.loaded:
        output.note("These rows were loaded before, so nothing was added. --again would add them once more.")
    elif result.snapshots:
        output.note(f"The snapshots run from {result.snapshots[0]} to {result.snapshots[-1]}.")


def _listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
