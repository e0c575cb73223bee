"""`chronograph explain`."""

from typing import Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import CodeArgument, Json, Url
from chronograph.cli.target import load
from chronograph.model.errors import NotFound


def explain(
    graph: CodeArgument,
    program: Annotated[str | None, typer.Argument(metavar="PROGRAM", help="A class's name. By default all.")] = None,
    url: Url = None,
    json: Json = False,
) -> None:
    """Print the dataflow of each @graph.program class. That is its state, its tasks, and how each edge is routed."""
    from chronograph.programs.dataflow import Edge, StateElement, edges, state_elements

    programs = load(graph, url)[0].programs.values()
    chosen = [each for each in programs if program in (None, each.cls.__name__, each.kind)]
    if not programs:
        raise NotFound(f"{graph} has no programs; register a class with @graph.program")
    if not chosen:
        raise NotFound(f"{graph} has no program {program}; it has {', '.join(each.cls.__name__ for each in programs)}")
    for index, each in enumerate(chosen):
        name = each.cls.__name__
        if not json:
            print("\n" * bool(index) + name)
        for columns, rows in ((StateElement._fields, state_elements(each)), (Edge._fields, dict.fromkeys(edges(each)))):
            if json:
                output.show(["program", *columns], ((name, *row) for row in rows), json)
            else:
                print()
                output.show(columns, rows)
