"""Triggers and accumulators under faults. Totals flow down a graph without cycles while its edges and values change."""

import json
from collections import Counter, defaultdict
from unittest.mock import patch

import chronograph as cg
from chronograph.triggers import reactions
from chronograph.wire.commands import BULK, OP
from tests.loading.bulks import bulk
from tests.simulation.checks import require
from tests.simulation.epoch_world import EpochWorld

NODES = [f"node/{number}" for number in range(7)]
SOURCES = 2
"""The first nodes get no contributions, so removing one loses none."""
REFUSED = 13


class TriggerWorld(EpochWorld):
    def define(self, rng, **options):
        graph = cg.Graph("simulated", **options)

        @graph.trigger("node", "value")
        def add_own(v, old, new):
            if new == REFUSED:
                raise ValueError("as planned")
            v.state["total"] = new + sum(v.state["round"].values())

        @graph.trigger("node", "total", edges=True)
        def spread(v, old, new):
            for edge in v.edges:
                v.contribute(edge.target, "round", new)
                v.contribute(edge.target, "each", new)

        @graph.accumulator("node", "round", sync=True)
        def by_round(v, parts):
            v.state["round"] = dict(parts)
            v.state["total"] = v.state.get("value", 0) + sum(parts.values())

        @graph.accumulator("node", "each")
        def by_each(v, parts):
            v.state["each"] = dict(parts)

        return graph

    def run(self):
        with patch.object(reactions, "HUB_EDGES", self.rng.choice((0, 2, 32))):
            return super().run()

    def draw_edge(self):
        source = self.rng.randrange(len(NODES) - 1)
        return NODES[source], self.rng.choice(NODES[max(source + 1, SOURCES) :])

    def command(self):
        rng, (source, target) = self.rng, self.draw_edge()
        op = rng.choices(("put", "link", "unlink", "remove"), (4, 4, 3, 1))[0]
        body = {"value": rng.randrange(8, 20)} if op == "put" else {} if op == "remove" else {"target": target}
        vertex = rng.choice(NODES[:SOURCES]) if op == "remove" else source
        self.send(vertex, json.dumps(body).encode(), [(OP, op.encode())])

    def load(self):
        shard, edges = self.rng.randrange(self.cluster.shards), [self.draw_edge() for _ in range(5)]
        links = bulk("link", [(source, 0, "", target) for source, target in edges], first=self.loaded[shard])
        self.cluster.append((self.topics.commands, shard), b"", links.encode(), [(OP, BULK.encode())])
        self.loaded[shard] += links.count

    def check_steps(self, steps):
        by_vertex = defaultdict(list)
        for step in steps:
            require(step.failed == (step.command == {"value": REFUSED}), "the wrong step fails")
            if not step.failed:
                by_vertex[step.vertex].append(step)
        for own in by_vertex.values():
            check_parts(own)
        check_totals(by_vertex)
        self.faults.update(step.op for step in steps)
        self.faults["gathered links"] += sum(step.command == {"edges": True} for step in steps)


def check_parts(steps):
    """Each run is given every sender's last word: of all so far or, if it is sync, of the rounds before."""
    said, ran = {"each": [], "round": []}, Counter()

    def last_words(name, before=(float("inf"),)):
        words = {sender: value for sender, value, stamp in said[name] if stamp < before}
        return {sender: value for sender, value in words.items() if value is not None}

    synced = {}
    for step in steps:
        if step.op == "contribute":
            said[step.command["name"]].append((step.sender, step.command["value"], step.stamp))
        elif step.op == "retract":
            for words in said.values():
                words.append((step.sender, None, step.stamp))
        elif step.op == "accumulate" and step.command == "round":
            ran[step.stamp] += 1
            synced = last_words("round", step.stamp)
        if state := step.state:
            require(state["each"] == last_words("each"), "an async accumulator has the wrong parts")
            require(state["round"] == synced, "a sync accumulator has the wrong parts")
            require(state["total"] == state.get("value", 0) + sum(synced.values()), "a trigger ran outside its step")
    require(ran == {(epoch, round + 1): 1 for _, _, (epoch, round) in said["round"]}, "not one run a round")


def check_totals(by_vertex):
    """At rest, exactly the edges that exist carry contributions, and each its source's total."""
    parts = defaultdict(dict)
    for node in NODES:
        state, edges = None, {}
        for step in by_vertex[node]:
            state, edges = step.state, {} if step.state is False else edges | dict(step.edges)
        require(state["round"] == state["each"] == parts[node] if state else not parts[node], "the totals are wrong")
        for target in (target for target, count in edges.items() if count):
            parts[target][node] = state["total"]
