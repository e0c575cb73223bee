"""A graph for workers that get killed. Calls from number $GATE on hang, and so does the source after its last."""

import asyncio
import os

import chronograph as cg
from chronograph.runtime import checkpoints
from tests.calls.conftest import recording

NUMBERS, LANES = 600, 5

graph: cg.Graph = recording("mortal")
if "GATE" in os.environ:
    checkpoints.LOGGED_MIN = 2000


@graph.source
async def feed(io):
    for number in range(io.cursor or 0, NUMBERS):
        io.send(f"call/{number % LANES}", number)
        if number == int(os.environ.get("LAST", NUMBERS)):
            await asyncio.Event().wait()
        io.cursor = number + 1
        await asyncio.sleep(0.001)


@graph.io(timeout=None)
async def call(io, number):
    with open(os.environ["JOURNAL"], "a") as journal:
        print(number, io.idempotency_key, file=journal)
    io.send(f"tally/{io.key}", number // LANES)
    if number >= int(os.environ.get("GATE", NUMBERS)):
        await asyncio.Event().wait()
