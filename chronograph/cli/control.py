"""`chronograph control GRAPH ...`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer
from typer.core import TyperGroup

from chronograph.cli import output
from chronograph.cli.options import Address, AlwaysJson, GraphArgument, Json, Timeout, Url, parse_message
from chronograph.cli.target import open_graph
from chronograph.log.urls import TIMEOUT
from chronograph.model import operations, values
from chronograph.model.addresses import check_address
from chronograph.model.control import Operation
from chronograph.model.errors import ChronographError, InvalidValue, NeedsCode, NotFound
from chronograph.model.limits import PARTITIONS_MAX

if TYPE_CHECKING:
    from chronograph.client.connection import Connection


class _GraphFirst(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        first, second = ctx.params["graph"], args[0]
        if first in self.commands and second not in self.commands and not second.startswith("-"):
            raise InvalidValue(f"the graph comes before the action: chronograph control {second} {first}")
        return super().resolve_command(ctx, args)


app = typer.Typer(cls=_GraphFirst, no_args_is_help=True, rich_markup_mode=None)

Reason = Annotated[str, typer.Option(help="Why, for the control log.")]
_NOTICE_SECONDS = 3.0


@app.callback()
def control(context: typer.Context, graph: GraphArgument) -> None:
    """Pause, change or grow a running graph. The graph comes first, as in `chronograph control bank pause`."""
    context.obj = graph


@app.command()
def pause(context: typer.Context, reason: Reason = "", url: Url = None, timeout: Timeout = TIMEOUT) -> None:
    """Finish the commands so far, then wait for `resume`."""
    _run(context, lambda _: operations.Pause(), reason, url, timeout)
    output.note("Paused. New commands are kept until `resume`.")


@app.command()
def resume(context: typer.Context, reason: Reason = "", url: Url = None, timeout: Timeout = TIMEOUT) -> None:
    """End a pause."""
    _run(context, lambda _: operations.Resume(), reason, url, timeout)
    output.note("Resumed.")


@app.command("set", context_settings={"ignore_unknown_options": True})  # A negative number is no option.
def set_parameter(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Behaviours read it as v.params[NAME].")],
    value: Annotated[str, typer.Argument(metavar="VALUE", help="As JSON.")],
    reason: Reason = "",
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Set a parameter, with no pause."""
    operation = operations.Set(name, parse_message(value, "the value", '"text"'))
    _run(context, lambda _: operation, reason, url, timeout)
    output.note(output.printable(f"{name} is {output.as_json(operation.value)} on every shard."))


@app.command()
def checkpoint(context: typer.Context, reason: Reason = "", url: Url = None, timeout: Timeout = TIMEOUT) -> None:
    """Have every shard write a checkpoint."""
    _run(context, lambda _: operations.Checkpoint(), reason, url, timeout)
    output.note("Every shard has written a checkpoint.")


@app.command()
def switch(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(metavar="KIND", help="The behaviour's name.")],
    version: Annotated[int, typer.Argument(metavar="VERSION", min=1, help="The workers' code must have it.")],
    reason: Reason = "",
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Run another version of a behaviour, on all shards at once."""
    _run(context, lambda _: operations.Switch(kind, version), reason, url, timeout)
    output.note(output.printable(f"{kind} runs version {version}."))


@app.command()
def move(
    context: typer.Context,
    address: Address,
    shard: Annotated[int, typer.Argument(metavar="SHARD", min=0, help="Its new shard, from 0.")],
    reason: Reason = "",
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Place a vertex on another shard."""
    check_address(address)
    _run(context, lambda _: operations.Move({address: shard}), reason, url, timeout)
    output.note(output.printable(f"{address} is on shard {shard}."))


@app.command()
def rescale(
    context: typer.Context,
    partitions: Annotated[
        int, typer.Argument(metavar="PARTITIONS", min=1, max=PARTITIONS_MAX, help="It can never be lowered again.")
    ],
    reason: Reason = "",
    url: Url = None,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Grow the graph to so many partitions."""
    _run(context, lambda _: operations.Rescale(partitions), reason, url, timeout)
    output.note(f"The vertices are spread over {partitions} partitions.")


@app.command()
def run(
    context: typer.Context,
    operation: Annotated[
        str,
        typer.Argument(metavar="OPERATION", help="A class with @graph.operation. GRAPH must be its file or module."),
    ],
    arguments: Annotated[str, typer.Argument(metavar="ARGUMENTS", help="Its fields, as a JSON object.")] = "{}",
    reason: Reason = "",
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: AlwaysJson = False,
) -> None:
    """Run an operation of your own, and print its result."""
    fields = values.encode(parse_message(arguments, "the object of arguments", '{"limit": 5}'))

    def make(g: "Connection") -> Operation:
        if g._definition is None:
            raise NeedsCode(f"only the graph's code knows {operation}; pass its Python file or module as GRAPH")
        if (kind := g._definition.operations.get(operation)) is None:
            known = ", ".join(name for name in g._definition.operations if name not in operations.BUILT_IN)
            raise NotFound(f"{g.name!r} has no operation {operation!r}; it has {known or 'none of its own'}")
        try:
            return msgspec.json.decode(fields, type=kind)
        except msgspec.ValidationError as error:
            raise InvalidValue(f"the arguments do not fit {operation}: {error}") from None

    print(output.printable(output.as_json(_run(context, make, reason, url, timeout))))


@app.command()
def log(
    context: typer.Context,
    last: Annotated[int | None, typer.Option(min=1, help="Only so many, from the end.")] = None,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """List past operations, and controllers' decisions."""
    with open_graph(context.obj, url, timeout) as g:
        entries = g.control_log()[-(last or 0) :]
    columns = ["number", "at", "name", "details", "status", "reason"]
    if json:
        output.show_fields([*columns, "result", "error"], entries, json)
    else:
        output.show_fields([*columns, "error"] if any(entry.error for entry in entries) else columns, entries)


def _run(
    context: typer.Context, make: Callable[["Connection"], Operation], reason: str, url: str | None, timeout: float
) -> Any:
    with open_graph(context.obj, url, timeout, runs=True) as g:
        g.stored()  # A misspelt name must not create a graph.
        operation = make(g)
        with _notices(g, operation):
            return g.control(operation, reason=reason)


@contextmanager
def _notices(g: "Connection", operation: Operation) -> Iterator[None]:
    """During a long wait, say now and then what is in the way."""
    done = threading.Event()

    def tell() -> None:
        while not done.wait(_NOTICE_SECONDS):
            with suppress(ChronographError):
                words = _hindrance(g, operation)
                if not done.is_set():
                    output.note(f"Still waiting: {words}.")

    thread = threading.Thread(target=tell, name="chronograph-notices", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_NOTICE_SECONDS)


def _hindrance(g: "Connection", operation: Operation) -> str:
    if not g.is_running():
        return "no worker runs the graph"
    shards = g.status()
    if ownerless := sum(shard.owner is None for shard in shards):
        return f"{ownerless} of {len(shards)} shards have no worker yet"
    lag, in_flight = sum(shard.lag for shard in shards), sum(shard.in_flight for shard in shards)
    if lag and not (operation.urgent or shards[0].paused):
        return f"the lag is {lag:,}, and earlier commands go first"
    return f"{in_flight:,} messages are in flight" if in_flight else "the shards are at it"
