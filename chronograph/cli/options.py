"""Arguments and options that several commands share."""

from typing import Annotated, Any

import msgspec
import typer

from chronograph.model.errors import InvalidValue

GraphArgument = Annotated[str, typer.Argument(metavar="GRAPH", help="A Python file, a module, or the graph's name.")]
Address = Annotated[str, typer.Argument(help="The vertex, as kind/key.")]
Url = Annotated[
    str | None,
    typer.Option(help="kafka://host:port, or a file. By default $CHRONOGRAPH_URL, else the file NAME.chronograph."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON lines instead of a table.")]
Timeout = Annotated[float, typer.Option(min=0.1, help="Give up after so many seconds without progress.")]


def parse_message(text: str, what: str = "the message", example: str = '{"type": "Deposit"}') -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError) as error:
        raise InvalidValue(f"{what} is not valid JSON ({error}); quote it for the shell, like '{example}'") from None
