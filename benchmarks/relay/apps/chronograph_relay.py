"""The relay on Chronograph."""

import chronograph as cg
from benchmarks.relay.job import PARTITIONS, done_topic, next_account


class Account(cg.State):
    count: int = 0
    total: int = 0


class Add(cg.Message):
    amount: int
    hops: int
    probe: int


class AddAndReply(cg.Message):
    amount: int


def relay(name: str) -> cg.Graph:
    graph = cg.Graph(name, partitions=PARTITIONS)
    done = done_topic(name)

    @graph.behavior
    def account(v: cg.Vertex[Account], msg: Add | AddAndReply) -> None:
        state = v.state
        state.count += 1
        state.total += msg.amount
        if isinstance(msg, AddAndReply):
            v.reply(state.count)
        elif msg.hops:
            target = next_account(int(v.key), msg.amount, msg.hops)
            v.send(f"account/{target}", Add(msg.amount, msg.hops - 1, msg.probe))
        elif msg.probe:
            v.emit(done, msg.probe)

    return graph
