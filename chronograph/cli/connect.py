"""Commands for Kafka Connect."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chronograph.cli import output
from chronograph.cli.options import Json, Timeout, check_host
from chronograph.cli.serve import stop_on_sigterm
from chronograph.gateway.connectors import Connector, read_connectors
from chronograph.gateway.masking import secrets_of
from chronograph.log import urls
from chronograph.model.errors import ChronographError, InvalidValue

if TYPE_CHECKING:
    from chronograph.gateway.kafka_connect import KafkaConnect, Status

app = typer.Typer(help="Run Kafka Connect, and manage its connectors.", no_args_is_help=True, rich_markup_mode=None)

_LOCAL = "http://127.0.0.1:8083"
_TIMEOUT = 60.0

Where = Annotated[str, typer.Option("--connect", envvar="CHRONOGRAPH_CONNECT", metavar="URL", help="Connect's URL.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE", help="Connector files, like those in connectors/.")]
Names = Annotated[list[str], typer.Argument(metavar="NAME", help="The connectors' names.")]
Values = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Fill in the blank {{NAME}}.")]
Config = Annotated[list[str] | None, typer.Option(metavar="SETTING=VALUE", help="Add or override a setting.")]


@app.command()
def worker(
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="kafka://host:port. By default $CHRONOGRAPH_URL.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of its REST interface.")] = 8083,
    bind: Annotated[
        str, typer.Option(callback=check_host, help="The address to listen on. It asks for no password.")
    ] = "127.0.0.1",
    log: Annotated[Path, typer.Option(help="The file that its log is appended to.")] = Path("connect.log"),
    plugin: Annotated[list[str] | None, typer.Option(help="A further plugin, as group:artifact:version.")] = None,
    config: Config = None,
) -> None:
    """Run a local Kafka Connect worker, until Ctrl-C. It needs the extra [broker]."""
    from chronograph.broker.connect import LocalConnect

    url = url or os.environ.get("CHRONOGRAPH_URL", "")
    if not url.startswith(urls.KAFKA):
        raise InvalidValue("Kafka Connect needs Kafka: pass --url kafka://host:port or set CHRONOGRAPH_URL")
    settings = _pairs(config, "--config")
    local = LocalConnect(urls.servers(url), log, port, bind=bind, more_plugins=plugin or (), settings=settings)
    stop_on_sigterm()
    output.note(f"Starting Kafka Connect, with its log in {log}.")
    with suppress(KeyboardInterrupt), local:
        print("Kafka Connect is ready. Ctrl-C stops it. In another terminal:")
        print(f"  export CHRONOGRAPH_CONNECT={local.url}", flush=True)
        for text in local.follow():
            sys.stderr.write(text)


@app.command()
def validate(
    files: Files, values: Values = None, config: Config = None, where: Where = _LOCAL, timeout: Timeout = _TIMEOUT
) -> None:
    """Have Connect check connector files, and change nothing."""
    connectors = read_connectors(files, _pairs(values, "--set"), _pairs(config, "--config"))
    with _open(where, timeout) as cluster:
        _require_valid(cluster, connectors)
    output.note(f"Valid: {_names(connectors)}.")


@app.command()
def apply(
    files: Files,
    values: Values = None,
    config: Config = None,
    replace: Annotated[bool, typer.Option("--replace", help="Change connectors that exist already.")] = False,
    where: Where = _LOCAL,
    timeout: Timeout = _TIMEOUT,
    json: Json = False,
) -> None:
    """Create connectors from files, and wait until they run. It validates them all first."""
    connectors = read_connectors(files, _pairs(values, "--set"), _pairs(config, "--config"))
    with _open(where, timeout) as cluster:
        _require_valid(cluster, connectors)
        plan = [(connector, cluster.changes(connector)) for connector in connectors]
        for connector, changes in plan:
            if changes and not replace:
                raise InvalidValue(
                    f"the connector {connector.name!r} exists, and differs in {', '.join(changes)}; "
                    "pass --replace to change it, or --config name=... to add another"
                )
        for connector, changes in plan:
            if changes is None:
                cluster.create(connector)
            elif changes:
                cluster.replace(connector)
            verb = "Created" if changes is None else "Replaced" if changes else "Unchanged"
            output.note(f"{verb}: {_names([connector])}.")
        untouched = [cluster.status(connector.name) for connector, changes in plan if changes == []]
        _report(untouched + cluster.started([connector.name for connector, changes in plan if changes != []]), json)


@app.command("list")
def list_connectors(where: Where = _LOCAL, timeout: Timeout = _TIMEOUT, json: Json = False) -> None:
    """List the connectors. Their settings are never shown."""
    with _open(where, timeout) as cluster:
        rows = []
        for status in cluster.statuses():
            state, *tasks = (part.state for part in status.parts)
            rows.append([status.name, status.type, status.plugin, state, len(tasks), tasks.count("FAILED")])
        output.show(["name", "type", "plugin", "state", "tasks", "failed"], rows, json)


@app.command()
def check(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="The connectors' names. By default all.")
    ] = None,
    where: Where = _LOCAL,
    timeout: Timeout = _TIMEOUT,
    json: Json = False,
) -> None:
    """Show each task's state. Unless all run, it fails with the cause."""
    with _open(where, timeout) as cluster:
        _report([cluster.status(name) for name in names] if names else cluster.statuses(), json)


@app.command()
def restart(names: Names, where: Where = _LOCAL, timeout: Timeout = _TIMEOUT, json: Json = False) -> None:
    """Start connectors again, and wait until they run. They go on from their positions."""
    with _open(where, timeout) as cluster:
        for name in names:
            cluster.restart(name)
        _report(cluster.started(names), json)


@app.command()
def delete(
    names: Names,
    forget: Annotated[bool, typer.Option("--forget", help="Drop their positions too.")] = False,
    where: Where = _LOCAL,
    timeout: Timeout = _TIMEOUT,
) -> None:
    """Delete connectors. One applied later under the same name goes on where this one stopped."""
    with _open(where, timeout) as cluster:
        for name in names:
            cluster.delete(name, forget)
            output.note(f"Deleted: {output.printable(name)}.")


@contextmanager
def _open(where: str, timeout: float) -> Iterator["KafkaConnect"]:
    from chronograph.gateway.kafka_connect import KafkaConnect
    from chronograph.gateway.rest import Rest

    with closing(Rest(where, timeout)) as rest:
        yield KafkaConnect(rest)


def _pairs(items: Sequence[str] | None, option: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in items or ()]
    if not all(name and sign for name, sign, _ in pairs):
        raise InvalidValue(f"each {option} takes a name, an equals sign and a value")
    return {name: value for name, _, value in pairs}


def _names(connectors: Sequence[Connector]) -> str:
    return output.printable(", ".join(connector.name for connector in connectors))


def _require_valid(cluster: "KafkaConnect", connectors: Sequence[Connector]) -> None:
    faults = {}
    for connector in connectors:
        for setting in secrets_of(connector.config):
            output.note(
                f"warning: Connect shows {setting} to all who can reach it; "
                "use a reference like ${env:CONNECT_SECRET_NAME}, which its worker fills in"
            )
        if problems := cluster.problems(connector):
            faults[f"the connector {connector.name!r} is not valid"] = "\n".join(problems)
    _raise_any(faults)


def _report(statuses: Sequence["Status"], json: bool) -> None:
    parts = [part for status in statuses for part in status.parts]
    output.show_fields(["connector", "task", "state", "worker", *["cause"] * json], parts, json)
    idle = [status for status in statuses if [part.state for part in status.parts] == ["RUNNING"]]
    faults = {f"{status.name!r} has no tasks; see the Connect worker's log": "" for status in idle}
    for part in parts:
        if part.state != "RUNNING":
            task = "" if part.task is None else f"task {part.task} of "
            state = "has failed" if part.state == "FAILED" else f"is {part.state.lower()}"
            faults[f"{task}{part.connector!r} {state}; `chronograph connect restart` starts it again"] = (
                part.cause or ""
            )
    _raise_any(faults)


def _raise_any(faults: dict[str, str]) -> None:
    lines = []
    for title, details in faults.items():
        lines += [title, *(f"  {output.printable(line)}" for line in details.splitlines())]
    if lines:
        raise ChronographError("\n       ".join(lines))
