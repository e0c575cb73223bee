"""The simulated graph's dealings with other systems, and a stand-in for the threads and event loops that run them.

A clerk takes orders from commands, an ingress topic and a source. It numbers each and passes it to a teller, an I/O
vertex, whose answer or failure comes back. The seed says when a call or the source makes progress.
"""

from collections import deque

import chronograph as cg
from chronograph.gateway.calling import Try
from chronograph.gateway.sourcing import Spring
from chronograph.model import values
from chronograph.wire.calls import Outcome, Result
from tests.simulation.workload import graph

ORDERS, ORDER_PARTITIONS = "orders", 3
SOURCE = "till/source"
CLERKS = [f"clerk/{number}" for number in range(3)]


def is_refused(root):
    return root % 7 == 0


def clerk_of(root):
    return CLERKS[root % len(CLERKS)]


@graph.behavior
def clerk(v, msg):
    if not (v.sender or "").startswith("teller/"):
        teller, numbers = f"teller/{msg['root'] % 2}", v.table("numbers", int)
        numbers[teller] = numbers.get(teller, 0) + 1
        v.send(teller, msg | {"number": numbers[teller]})


@graph.io
async def teller(io, msg):
    io.reply(msg)
    if is_refused(msg["root"]):
        raise cg.NoRetry("as planned")


@graph.source
async def till(io):
    """`StandIn` sends in its place."""


@graph.ingress(ORDERS)
def orders(record):
    yield clerk_of(record.value), {"root": record.value}


class StandIn:
    """For `SideEffects`. `world.till` lists the roots that the source has to bring."""

    def __init__(self, world, definition, uuid, cursors, wake):
        self._world, self._uuid = world, uuid
        self._queues = {}
        self._spring = Spring(SOURCE, till, cursors[SOURCE], wake) if SOURCE in cursors else None

    def start(self, calls):
        for call in calls:
            self._queues.setdefault(call.address, deque()).append(call)
            key = call.address, call.version
            self._world.faults["call run again"] += any(start[0] == key for start in self._world.calls_started)
            self._world.calls_started.append((key, bytes(call.pending.message), self._world.cluster.commits))

    def results(self, from_sources):
        rng, results = self._world.rng, []
        for queue in self._queues.values():
            while queue and rng.random() < 0.5:
                results.append(self._run(queue.popleft()))
        if (spring := self._spring) is not None:
            while spring.cursor != len(self._world.till) and self._world.till and rng.random() < 0.5:
                root = self._world.till[place := spring.cursor or 0]
                spring.send(clerk_of(root), {"root": root, "timed": True})
                spring.cursor = place + 1
            results += filter(None, [from_sources and spring.take()])
        return results

    def _run(self, call):
        io = Try(call, self._uuid, 1)
        try:
            teller(io, values.decode(bytes(call.pending.message))).send(None)
        except StopIteration:
            return Result(call.address, io.outcome, call)
        except cg.NoRetry as error:
            return Result(call.address, Outcome(call.version, error=str(error)), call)

    def close(self):
        pass
