"""The `chronograph` command. Each command imports what it needs, so that `--help` stays quick."""

import os
import sys
from typing import Annotated

import typer

from chronograph.cli import (
    branch,
    connect,
    control,
    demo,
    explain,
    load,
    operate,
    past,
    prune,
    query,
    serve,
    ui,
    watch,
    write,
)
from chronograph.model.errors import ChronographError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"chronograph {version('chronograph')}")
        raise typer.Exit


@app.callback()
def _chronograph(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Live graphs that remember everything. Start with `chronograph demo`.

    Most commands take a GRAPH: its Python file or module or, where no code is needed, its name. --url says where it
    is kept.
    """


# `--help` lists them in this order.
app.command()(demo.demo)
app.command()(serve.kafka)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(serve.worker)
for _command in (
    *(write.send, write.ask, load.load),
    *(query.get, query.sql, query.history, past.trace, watch.watch, ui.ui),
    *(past.snapshot, past.diff, past.export, branch.branch, branch.replay, prune.prune),
    *(operate.status, operate.dead_letters, operate.topics, explain.explain),
):
    app.command()(_command)
app.add_typer(control.app, name="control")
app.add_typer(connect.app, name="connect")


def main() -> None:
    try:
        app(prog_name="chronograph")
    except ChronographError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # As with `| head`. Python would try to flush again as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
