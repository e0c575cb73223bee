"""Commands that keep, compare and export the past."""

import typer

app = typer.Typer()
