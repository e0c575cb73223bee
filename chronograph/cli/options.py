"""Arguments and options that several commands share."""

from typing import Annotated, Any

import msgspec
import typer

from chronograph.model.errors import InvalidValue

GraphArgument = Annotated[str, typer.Argument(metavar="GRAPH", help="A Python file, a module, or the graph's name.")]
CodeArgument = Annotated[str, typer.Argument(metavar="GRAPH", help="The graph's Python file or module.")]
Address = Annotated[str, typer.Argument(metavar="ADDRESS", help="The vertex, as kind/key.")]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="URL", help="kafka://host:port, or a file. By default $CHRONOGRAPH_URL, else NAME.chronograph."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON lines instead of a table.")]
AlwaysJson = Annotated[bool, typer.Option("--json", hidden=True)]
Timeout = Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="Give up after so long without progress.")]

SNAPSHOT = "A saved snapshot's name, or a moment of recording in ISO 8601."
At = Annotated[str | None, typer.Option(metavar="SNAPSHOT", help=f"{SNAPSHOT} By default now.")]


def check_host(option: typer.CallbackParam, host: str) -> str:
    """An unset shell variable gives an empty one, which a socket takes for every interface."""
    if not host.strip():
        raise InvalidValue(f"{option.opts[0]} is empty; pass 127.0.0.1 for this machine alone, or 0.0.0.0 for all")
    return host


def parse_message(text: str, what: str = "the message", example: str = '{"type": "Deposit"}') -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError) as error:
        raise InvalidValue(f"{what} is not valid JSON ({error}); quote it for the shell, like '{example}'") from None
