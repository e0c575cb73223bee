"""The `chronograph` command. Each command imports what it needs, so that `--help` stays quick."""

import os
import sys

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

app = typer.Typer(
    help="Live graphs that remember everything. GRAPH is a Python file, a module or, "
    "where no code is needed, the graph's name.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for _command in (demo.demo, serve.kafka, write.send, write.ask, query.get, query.sql, query.history):
    app.command()(_command)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(serve.worker)
for _module in (load, past, branch, watch):
    app.add_typer(_module.app)
for _operation in (operate.status, operate.dead_letters, operate.topics, prune.prune, explain.explain, ui.ui):
    app.command()(_operation)
app.add_typer(connect.app, name="connect")
app.add_typer(control.app, name="control")


def main() -> None:
    try:
        app(prog_name="chronograph")
    except ChronographError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # As with `| head`. Python would try to flush again as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
