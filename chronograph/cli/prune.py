"""The command that frees old history."""

import sys
from typing import Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import SNAPSHOT, GraphArgument, Json, Timeout, Url
from chronograph.cli.target import open_graph
from chronograph.history.display import counted, listed
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import ChronographError

_FIELDS = ("horizon", "steps", "size", "commands", "messages")


def prune(
    graph: GraphArgument,
    before: Annotated[str, typer.Option(metavar="SNAPSHOT", help=SNAPSHOT)],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would go.")] = False,
    periodic: Annotated[bool, typer.Option("--periodic", help="Also delete older periodic snapshots.")] = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Delete the history before a snapshot, for good. It shows what would go, and asks first."""
    with open_graph(graph, url, timeout) as g:
        plan = g.prune(before, dry_run=True, periodic=periodic)
        output.show_fields((*_FIELDS, "snapshots") if json else _FIELDS, [plan], json)
        sys.stdout.flush()
        if plan.snapshots:
            output.note(f"With them go {counted(len(plan.snapshots), 'periodic snapshot')}: {listed(plan.snapshots)}.")
        if dry_run:
            return
        if plan.steps and not yes and not _agrees(f"Delete {counted(plan.steps, 'step')} of {g.name!r} for good?"):
            raise ChronographError("nothing was pruned; answer y, or pass --yes")
        done = g.prune(plan, periodic=periodic)  # With no steps to go, it still ends the work of one that was killed.
        output.note(
            f"Pruned {counted(done.steps, 'step')}." if done.steps else "There is nothing to prune before that."
        )


def _agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
