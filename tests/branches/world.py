"""A graph that uses every feature, a random workload for it, and what to compare of the outcome."""

import asyncio
from collections import Counter
from datetime import UTC, datetime

import chronograph as cg
from chronograph.bases.stores import stores_at
from chronograph.model.definition import Definition

FUTURE = datetime(2100, 1, 1, tzinfo=UTC)
"""Where test clocks start, so that no timer of theirs is due in a graph that runs by the real one."""
NODES = [f"node/{number}" for number in range(7)]


def world(name="world", fee=0, wait=60, partitions=3, **options):
    """A node follows the script in its message. `graph.calls` counts each vertex's runs."""
    graph = cg.Graph(name, partitions, params={"rate": 1}, **options)
    graph.calls = Counter()

    @graph.behavior
    def node(v, script):
        graph.calls[v.id] += 1
        if isinstance(script, dict):
            script = [["add", 1000]]  # A call has failed.
        for verb, *arguments in script:
            follow(v, verb, *arguments)

    @graph.behavior
    def doubled(v, script):
        node(v, script)
        v.state["doubled"] = v.state.get("doubled", 0) + 1

    def follow(v, verb, first=None, second=None):
        state = v.state
        match verb:
            case "add":
                state["sum"] = state.get("sum", 0) + first * v.params["rate"]
            case "send":
                v.send(first, second)
                if fee:
                    v.send(NODES[0], [["add", fee]])
            case "if rich":
                v.send(first, second if state.get("sum", 0) > 8 else [["add", state.get("sum", 0)]])
                if state.get("sum", 0) % 2:
                    v.send(first, second)
                    v.notify([["send", first, [["add", 1]]]])
                    v.timer("odd", [["add", 2]], after=7)
            case "mix":
                state["mix"] = (state.get("mix", 0) * 31 + first + v.random.randrange(9) + v.epoch + v.round) % 9973
                state["at"] = v.time.isoformat()
            case "spend":
                state["sum"] = state.get("sum", 0) - first
                if state["sum"] < 0:
                    raise ValueError("not enough")
            case "timer":
                v.timer(first, second, after=wait)
            case "cancel":
                v.cancel(first)
            case "notify":
                v.notify(first, until=second)
            case "store":
                v.table("book")[first] = v.table("book").get(first, 0) + 1
            case "grow":
                state["long"] = [*state.get("long", ["x" * 1500]), first]
            case "link":
                v.link(first, "to")
            case "unlink":
                v.unlink(first, "to")
            case "spawn":
                v.spawn("node", {"sum": 0})
            case "become":
                v.become(doubled)
            case "remove":
                v.remove()
            case "call":
                v.send(f"oracle/{first}", second)

    @graph.trigger("node", field="sum", edges=True)
    def spread(v, old, new):
        for edge in v.edges:
            v.contribute(edge.target, "seen", new)

    @graph.accumulator("node", "seen", sync=True)
    def seen(v, parts):
        v.state["seen"] = sum(parts.values())

    @graph.io(retries=0)
    async def oracle(io, question):
        graph.calls["outside"] += 1
        await asyncio.sleep(0)
        if question == 0:
            raise OSError("no answer")
        io.reply([["add", question + graph.calls["outside"] % 3]])

    graph.oracle = oracle
    return graph


def commuting(rng, depth=0):
    """A script whose outcome does not depend on the order in which the messages that it causes arrive."""
    lines = [["add", rng.randrange(1, 6)], ["store", rng.choice("ab")], ["link", rng.choice(NODES)]]
    if depth < 2:
        lines += [["send", rng.choice(NODES), commuting(rng, depth + 1)] for _ in range(2)]
    if depth == 0:
        lines += [
            ["timer", rng.choice("st"), commuting(rng, 1)],
            ["cancel", rng.choice("st")],
            ["notify", commuting(rng, 1), rng.choice(["round", "quiet"])],
        ]
    return rng.choices(lines, k=rng.randrange(1, 4))


def wild(rng, depth=0):
    """Any script."""
    other = rng.choice(NODES)
    lines = [["add", rng.randrange(1, 6)], ["mix", rng.randrange(9)], ["store", rng.choice("ab")], ["link", other]] * 2
    lines += [["spend", rng.randrange(9)], ["grow", depth], ["unlink", other], ["cancel", rng.choice("st")]]
    lines += [["call", rng.randrange(2), rng.randrange(4)], [rng.choice(["spawn", "become", "remove"])]]
    if depth < 2:
        inner = wild(rng, depth + 1)
        lines += [["send", other, inner], ["if rich", other, inner]] * 2
        lines += [["timer", rng.choice("st"), inner], ["notify", inner, rng.choice(["round", "quiet"])]]
        lines += [["timer", "end", [["remove"]]]] * (rng.random() < 0.3)
    return rng.choices(lines, k=rng.randrange(1, 4))


def storm(g, rng, bursts):
    """Commands of all sorts, in bursts, to a test connection."""
    for _ in range(bursts):
        for _ in range(rng.randrange(1, 8)):
            target, roll = rng.choice(NODES), rng.random()
            if roll < 0.1:
                g.link(target, rng.choice(NODES), "to")
            elif roll < 0.15:
                g.put(target, {"sum": rng.randrange(9)})
            else:
                g.send(target, wild(rng), id=rng.choice([None, None, str(rng.randrange(5))]))
        if rng.random() < 0.15:
            g.set("rate", rng.randrange(1, 4))
        g.elapse(rng.choice([0, 5, 40]), strict=False)


def rows(snapshot, query):
    return sorted(snapshot.sql(query).fetchall(), key=repr)


def steps(g):
    """Every step, but for when it was recorded."""
    return rows(g.snapshot(), "select vertex, version, time, sender, sender_version, command, patch, error from events")


def memory(snapshot):
    """All that the shards hold: states, tables, edges, memos, timers, notifications and ids."""
    graph, held = snapshot.cache.graph, {}
    for store in stores_at(graph, Definition(graph.name), snapshot.position):
        for address, cell in store.cells.items():
            extras = cell.extras
            edges = extras and extras.open_edges()
            more = [
                (extras and extras.tables) or {},
                (extras and extras.memos) or {},
                edges.labels if edges else {},
            ]
            waiting = [timers.by_vertex.get(address) for timers in (store.timers, store.notes)]
            ids = {id for owner, id in store.seen if owner == address}
            held[address] = cell.version, cell.behavior.name, cell.state, *more, *waiting, ids
    return held
