"""Durable sends and asks a second, from a plain connection and from an asyncio one.

python -m benchmarks.asynchronous [URL]
"""

import asyncio
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import chronograph as cg
from chronograph.log.stored import StoredGraph
from chronograph.log.urls import KAFKA, open_log
from chronograph.runtime.background import Background

SECONDS = 2.0
graph = cg.Graph(f"async-{uuid.uuid4().hex[:8]}")


@graph.behavior
def echo(v: cg.Vertex, msg: int) -> None:
    v.reply(msg)


async def measure(label: str, tasks: int, call: Callable[[str, int], Awaitable[object]]) -> None:
    async def repeat(address: str) -> int:
        count = 0
        while time.monotonic() < start + SECONDS:
            await call(address, count := count + 1)
        return count

    start = time.monotonic()
    total = sum(await asyncio.gather(*(repeat(f"echo/{task}") for task in range(tasks))))
    print(f"{label:<24}{tasks:>6} at once {total / (time.monotonic() - start):>10,.0f} a second")


async def main(url: str) -> None:
    async def plain_send(address: str, msg: int) -> None:
        g.sync.send(address, msg)
        g.sync.flush()

    async def plain_ask(address: str, msg: int) -> None:
        g.sync.ask(address, msg)

    async with graph.connect_async(url) as g:
        await g.ask("echo/0", 0)
        for label, tasks, call in [
            ("plain send and flush", 1, plain_send),
            ("async send", 1, g.send),
            ("async send", 1000, g.send),
            ("plain ask", 1, plain_ask),
            ("async ask", 1, g.ask),
            ("async ask", 1000, g.ask),
        ]:
            await measure(label, tasks, call)
            await g.settle()


if __name__ == "__main__":
    with ExitStack() as stack:
        url = sys.argv[1] if sys.argv[1:] else stack.enter_context(tempfile.TemporaryDirectory()) + "/graph"
        if url.startswith(KAFKA):
            stored = StoredGraph(open_log(url, graph.name), graph.name, graph.partitions)
            stack.callback(Background(stored, graph).stop, 30)
        asyncio.run(main(url))
