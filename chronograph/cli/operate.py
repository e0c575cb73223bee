"""Commands for whoever operates a graph."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from chronograph.cli import output
from chronograph.cli.options import GraphArgument, Json, Timeout, Url, parse_message
from chronograph.cli.target import open_graph
from chronograph.history.display import as_text
from chronograph.log.urls import TIMEOUT
from chronograph.model.errors import InvalidValue, NotFound, UnsafeTopics

if TYPE_CHECKING:
    from chronograph.wire.letters import DeadLetter


def status(
    graph: GraphArgument,
    seconds: Annotated[float, typer.Option(min=0, help="Measure rates over this time.")] = 1.0,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """Show each shard's owner, lag and rate. It also says whether the graph is paused."""
    with open_graph(graph, url, timeout) as g:
        shards = g.status(seconds)
        columns = ["shard", "owner", "lag", "in_flight", "steps", "steps_per_second"]
        output.show_fields([*columns, "paused"] if json else columns, shards, json)
        if not json:
            print(
                f"\nWorkers: {len({shard.owner for shard in shards} - {None})}."
                f" Lag: {sum(shard.lag for shard in shards):,}."
                f" Steps a second: {sum(shard.steps_per_second or 0 for shard in shards):,.0f}."
                f" Dead letters: {len(g.dead_letters()):,}."
            )
            if shards[0].paused:
                print(f"The graph is paused. `chronograph control {graph} resume` lets it go on.")


def dead_letters(
    graph: GraphArgument,
    ids: Annotated[
        list[int] | None, typer.Argument(metavar="ID", help="Show these in full, or act on them. By default all.")
    ] = None,
    resend: Annotated[bool, typer.Option("--resend", help="Send them again, each once.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Close them without sending them.")] = False,
    to: Annotated[str | None, typer.Option(help="With --resend and ids: another target.")] = None,
    message: Annotated[str | None, typer.Option(help="With --resend and ids: another message, as JSON.")] = None,
    closed: Annotated[bool, typer.Option("--closed", help="List resent and discarded ones too.")] = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """List, resend or discard failed steps and bad records."""
    if resend and discard:
        raise InvalidValue("pass --resend or --discard, not both")
    if (to or message) and not (resend and ids):
        raise InvalidValue("--to and --message go with --resend and the ids of the letters to change")
    with open_graph(graph, url, timeout, runs=resend) as g:
        letters = [letter for letter in g.dead_letters(closed or bool(ids)) if not ids or letter.id in ids]
        if unknown := set(ids or ()) - {letter.id for letter in letters}:
            raise NotFound(f"{g.name!r} has no dead letter {min(unknown)}")
        if resend:
            whole = [letter for letter in letters if ids or (letter.key and letter.value)]
            g.resend(whole, to, None if message is None else parse_message(message))
            output.note(f"Sent again: {len(whole):,}.")
            if left := len(letters) - len(whole):
                output.note(f"Left, for lack of a key or a value: {left:,}. Name one, with --to or --message.")
            if g.runs_here:
                g.settle()
        elif discard:
            g.discard(letters)
            output.note(f"Discarded: {len(letters):,}.")
        else:
            _show_letters(letters, bool(ids), closed, json)


def _show_letters(letters: list["DeadLetter"], in_full: bool, closed: bool, json: bool) -> None:
    columns = ["id", "recorded_at", "vertex", "cause", "error"]
    if not (json or in_full):
        output.show_fields([*columns, "status"] if closed else columns, letters)
        return
    columns += ["status", "version", "sender", "partition", "offset"]
    rows = [[*(getattr(letter, name) for name in columns), _message(letter), letter.traceback] for letter in letters]
    columns += ["message", "traceback"]
    if json:
        output.show(columns, rows, json)
        return
    for row in rows:
        *fields, message, traceback = row
        # As JSON, the message can be corrected and given to --message.
        output.show(["field", "value"], zip(columns, [*map(as_text, fields), output.as_json(message)], strict=False))
        print("\n".join(map(output.printable, traceback.splitlines())), end="\n\n")


def _message(letter: "DeadLetter") -> Any:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return msgspec.json.decode(letter.value or b"null")
    return (letter.value or b"").decode(errors="backslashreplace")


def topics(
    graph: GraphArgument,
    create: Annotated[bool, typer.Option("--create", help="Create the graph's topics if it is new.")] = False,
    url: Url = None,
    timeout: Timeout = TIMEOUT,
    json: Json = False,
) -> None:
    """List the topics, and fail if any would lose history."""
    from chronograph.log.safety import problems

    with open_graph(graph, url, timeout) as g:
        stored = g.stored(create)
        infos = stored.log.describe(stored.topics.all)
        rows, found = [], []
        for spec in stored.topics.specs(stored.partitions, stored.topics.changes in infos):
            info = infos.get(spec.name)
            wrong = problems(spec, info) if info or spec.record else []
            found += wrong
            bounds = stored.log.bounds((spec.name, index) for index in range(info.partitions if info else 0))
            offsets = sum(end - start for start, end in bounds.values())
            rows.append([spec.name, info and info.partitions, info and info.replicas, offsets, not wrong, spec.purpose])
        output.show(["topic", "partitions", "replicas", "offsets", "safe", "purpose"], rows, json)
        if found:
            raise UnsafeTopics("\n       ".join(found))
