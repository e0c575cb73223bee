"""Commands that load files."""

import typer

app = typer.Typer()
