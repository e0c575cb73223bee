"""A typed graph, and map functions that another process can import."""

import os

import chronograph as cg

graph = cg.Graph("market", partitions=2)


class Customer(cg.State):
    spent: int = 0


class Buy(cg.Message):
    item: str
    price: int


@graph.behavior
def customer(v: cg.Vertex[Customer], msg: Buy) -> None:
    v.state.spent += msg.price
    v.table("paid")[msg.item] = msg.price
    v.link(f"item/{msg.item}", "bought", {"price": msg.price})


def states(vertex):
    yield vertex.kind, (vertex.key, vertex.state, list(vertex.edges))


def two_hops(source, target, edge):
    yield target.id, (source.id, source.state, edge.label, target.state, [each.target for each in target.edges])


def changes(before, after):
    yield (before or after).id, (before and before.state, after and after.state)


def process(vertex):
    yield os.getpid(), 1


def fails(vertex):
    yield 1 // (vertex.key != "7"), 1


def listed(key, values):
    return values
