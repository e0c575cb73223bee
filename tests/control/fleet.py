"""The graph that the control tests run. As a module, it is the graph named by $GRAPH_NAME."""

import os

import chronograph as cg

CELLS = [f"cell/{number}" for number in range(24)]


class Total(cg.Operation):
    """The coins on all cells, which passing them on never changes."""

    blocking = True

    def at_shard(self, shard):
        return sum(state.get("coins", 0) for _, state in shard.states("cell"))

    def complete(self, results):
        return sum(results)


class Find(cg.Operation):
    address: str

    def at_shard(self, shard):
        return shard.state(self.address)


class Tell(cg.Operation):
    """Sends a message to each vertex of a kind."""

    kind: str
    msg: dict

    def at_shard(self, shard):
        for address in shard.addresses(self.kind):
            shard.send(address, self.msg)


class Script(cg.Operation):
    """Calls the shard's methods, and may then fail on one shard or in `complete`."""

    calls: list[list] = []  # noqa: RUF012
    fail: int | str | None = None
    result: str = ""
    times: int = 1

    def at_shard(self, shard):
        for method, *arguments in self.calls:
            getattr(shard, method)(*arguments)
        if self.fail == shard.index:
            raise ValueError("not on this shard")
        return {"nan": float("nan")}.get(self.result) or self.result * self.times

    def complete(self, results):
        if self.fail == "complete":
            raise KeyError("not at the end")
        return results[0]


class CutScript(Script):
    blocking = True


class Release(cg.Operation):
    """Stops a spinner, even while the shards take in no commands."""

    key: str
    urgent = True

    def at_shard(self, shard):
        shard.set(self.key, "stop")


def fleet(name="fleet", partitions=2, versions=(1, 2), **options):
    graph = cg.Graph(name, partitions, params={"rate": 1}, **options)

    def define(version):
        @graph.behavior(version=version)
        def cell(v, msg):
            state = v.state
            state["coins"] = state.get("coins", 0) + msg.get("coins", 0)
            if hops := msg.get("hops"):
                state["coins"] -= 1
                v.send(v.random.choice(CELLS), {"coins": 1, "hops": hops - 1})
            if "note" in msg:
                state["notes"] = [*state.get("notes", []), msg["note"]]
            if "look" in msg:
                state["saw"] = [*state.get("saw", []), [version, v.params[msg["look"]]]]
            if "later" in msg:
                v.timer("later", msg["later"], after=msg["after"])
            if v.sender is None:
                v.reply(version)

    @graph.behavior
    def spinner(v, msg):
        """Goes on until the parameter of its name is set."""
        if v.key not in v.params:
            v.send(v.id, msg)

    for version in versions:
        define(version)
    for operation in Total, Find, Tell, Script, CutScript, Release:
        graph.operation(operation)
    return graph


def home(g, address):
    """The one shard on which a vertex lives."""
    (shard,) = [index for index, state in enumerate(g.control(Find(address))) if state is not None]
    return shard


def held_up_by_a_loop(call):
    """The error of `call(timeout)`, given enough time to reach the drain."""
    for doubling in range(9):
        try:
            call(0.25 * 2**doubling)
        except cg.Timeout as error:
            if "changed nothing, and timed out: messages were still in flight" in str(error):
                return str(error)
        else:
            break
    raise AssertionError("it did not time out in the drain")


def entry_of(g, name):
    return [entry for entry in g.control_log() if entry.name == name][-1]


graph = fleet(os.environ.get("GRAPH_NAME", "fleet"))
