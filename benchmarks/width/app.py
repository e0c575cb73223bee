"""A graph with one kind for each feature. `$WIDTH_GRAPH` holds its name and its number of partitions."""

import os
from typing import Any

import chronograph as cg

KINDS = 200
Plain = cg.Vertex[dict[str, Any]]


def count(v: Plain, msg: Any) -> None:
    v.state["n"] = v.state.get("n", 0) + 1


def define(name: str, partitions: int) -> cg.Graph:
    graph = cg.Graph(name, partitions)
    graph.behavior(count)
    for number in range(KINDS):
        graph.behavior(kind=f"kind{number}")(count)

    @graph.behavior
    def hop(v: Plain, left: int) -> None:
        count(v, left)
        if left:
            v.send(f"hop/{v.key}", left - 1) if left % 2 else v.send(f"hop/{v.key[::-1]}", left - 1)

    @graph.behavior
    def table(v: Plain, key: str) -> None:
        count(v, key)
        v.table("entries")[key] = v.version

    @graph.behavior
    def timer(v: Plain, fired: bool) -> None:
        count(v, fired) if fired else v.timer("soon", True, after=0)

    @graph.behavior
    def notified(v: Plain, due: bool) -> None:
        count(v, due) if due else v.notify(True)

    @graph.behavior
    def hub(v: Plain, msg: Any) -> None:
        v.broadcast(msg)

    @graph.behavior
    def failing(v: Plain, msg: Any) -> None:
        raise ValueError("on purpose")

    @graph.io
    async def echo(io: Any, msg: str) -> None:
        io.send(msg, 1)

    return graph


if "WIDTH_GRAPH" in os.environ:
    graph = define(os.environ["WIDTH_GRAPH"].split()[0], int(os.environ["WIDTH_GRAPH"].split()[1]))
