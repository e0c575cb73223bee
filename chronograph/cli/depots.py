"""The demo's graph: depots that ship crates to each other."""

import chronograph as cg

graph = cg.Graph("chronograph-demo")


class Depot(cg.State):
    crates: int = 0


class Deliver(cg.Message):
    crates: int


class Ship(cg.Message):
    to: str
    crates: int


@graph.behavior
def depot(v: cg.Vertex[Depot], msg: Deliver | Ship) -> None:
    match msg:
        case Deliver(crates):
            v.state.crates += crates
        case Ship(to, crates) if crates <= v.state.crates:
            v.state.crates -= crates
            v.link(to, "ships to")
            v.send(to, Deliver(crates))
