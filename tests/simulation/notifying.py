"""A workload of notifications. Each message is a script, of which a step does the first item and passes on the rest."""

import json
from collections import Counter, defaultdict

import chronograph as cg
from chronograph.model.limits import LOOP_ROUNDS_MAX
from chronograph.model.values import encode
from chronograph.wire.commands import BULK, OP, option_headers
from chronograph.wire.messages import Options
from chronograph.wire.records import partition_of
from chronograph.wire.replies import COMPLETION, ELSEWHERE
from chronograph.wire.topics import TopicSpec
from tests.loading.bulks import bulk
from tests.simulation.checks import fold, require
from tests.simulation.epoch_world import EpochWorld

ACTORS = [f"actor/{number}" for number in range(7)]
LOADED = [f"place/{number}" for number in range(12)]
FEED = "feed"
TALLY = {"root": None, "script": []}
"""Many steps ask for this one, so that requests are merged."""


def actor(v, msg):
    v.state["stamp"] = [v.epoch, v.round]
    marks, key = v.table("marks"), str(v.random.randrange(6))
    if marks.pop(key, None) is None or v.random.random() < 0.5:
        marks[key] = v.version
    if not msg["script"]:
        return
    first, rest = msg["script"][0], msg | {"script": msg["script"][1:]}
    match first:
        case "round" | "quiet":
            v.notify(rest, until=first)
        case "tally":
            v.notify(TALLY)
            v.notify(TALLY)
            v.send(v.id, rest)
        case "fan":
            for target in ACTORS:
                v.send(target, TALLY | {"script": ["tally"]})
            v.send(v.id, rest)
        case "wait":
            v.timer(str(v.version), rest, after=v.random.random())
        case "remove":
            v.remove()
        case "fail":
            v.notify(rest)
            raise ValueError("as planned")
        case target:
            v.send(target, rest)


def draw_script(rng):
    items = [rng.choice(ACTORS) for _ in range(rng.randrange(4))]
    items += rng.choices(("round", "quiet", "tally", "fan", "wait"), (10, 3, 3, 1, 1), k=rng.randrange(5))
    rng.shuffle(items)
    return items + rng.choices(([], ["remove"], ["fail"]), (16, 2, 1))[0]


class NotifyingWorld(EpochWorld):
    def __init__(self, seed, **fixed):
        super().__init__(seed, **fixed)
        self.fed = self.rng.randint(1, 6) if self.definition.ingresses else 0
        self.log.create([TopicSpec(FEED, "", self.fed, {}, False, {})])
        self.roots = 0
        self.roots_before = {}
        self.asked = {}

    def define(self, rng, ingress=None, **options):
        graph = cg.Graph("simulated", **options)
        graph.behavior(actor)
        if rng.random() < 0.3 if ingress is None else ingress:
            graph.ingress(FEED)(lambda record: [(record.raw_key.decode(), record.value)])
        return graph

    def command(self):
        rng, cluster = self.rng, self.cluster
        target, body = rng.choice(ACTORS), encode({"root": self.roots, "script": draw_script(rng)})
        self.roots += 1
        if self.fed and rng.random() < 0.6:  # In a transaction, whose marker takes an offset.
            transaction = cluster.begin(owner := object())
            cluster.append((FEED, rng.randrange(self.fed)), target.encode(), body, None, 0, transaction)
            cluster.decide(transaction, "committed")
            cluster.finish(owner)
        else:
            self.send(target, body)

    def load(self):
        """It brings vertices to life without running a row."""
        source = self.rng.choice(LOADED)
        shard = partition_of(source.encode(), self.routes)
        links = bulk("link", [(source, 1, "{}", ACTORS[0])], first=self.loaded[shard])
        self.cluster.append((self.topics.commands, shard), b"", links.encode(), [(OP, BULK.encode())])
        self.loaded[shard] += 1

    def close_epoch(self, dying=False):
        self.roots_before[super().close_epoch(dying)] = self.roots

    def snapshot(self):
        """Ask each shard for its vertices as of an epoch, as a client does that may have heard of the latest."""
        if not self.definition.ordered:
            return
        replies = self.cluster.partitions[self.topics.replies, 0].committed()
        heard = [json.loads(record.value())["epoch"] for record, _ in replies if record.key() == COMPLETION]
        for shard in range(self.cluster.shards):
            addresses = [each for each in ACTORS + LOADED if partition_of(each.encode(), self.cluster.shards) == shard]
            question = {"addresses": addresses, "least": self.rng.choice((-1, max(heard, default=-1)))}
            token = str(len(self.asked))
            self.asked[token.encode()] = addresses
            headers = option_headers(Options("get", token))
            self.cluster.append((self.topics.requests, shard), b"", encode(question), headers)

    def is_drained(self, stores):
        taken = {name: offset for store in stores for name, offset in store.ledger.ingress.items()}
        fed = [self.cluster.partitions[FEED, index].committed() for index in range(self.fed)]
        return super().is_drained(stores) and all(
            taken.get(f"{FEED}:{index}", 0) > records[-1][0].offset() for index, records in enumerate(fed) if records
        )

    def check_steps(self, steps):
        acted = [step for step in steps if step.vertex in ACTORS]
        started = {step.command["root"]: step.epoch for step in acted if "/" not in (step.sender or "")}
        require(len(started) == self.roots, "a command is lost")
        for epoch, roots in self.roots_before.items():
            require(epoch is None or all(started[root] <= epoch for root in range(roots)), "an epoch closed early")
        require(all(step.state["stamp"] == list(step.stamp) for step in acted if step.state), "a wrong v.epoch")
        self.faults += check_requests(acted)
        self._check_answers(steps)

    def _check_answers(self, steps):
        for record, commit in self.cluster.partitions[self.topics.replies, 0].committed():
            if record.key() in self.asked:
                reply, addresses = json.loads(record.value()), self.asked[record.key()]
                if reply.get("error") == ELSEWHERE:
                    continue
                answer = reply["value"]
                past = [step for step in steps if step.epoch <= answer["epoch"]]
                require(all(step.commit <= commit for step in past), "get is as of an epoch that is not complete")
                if answer["vertices"] is not None:
                    found = [live and live[1] | live[2] for live in answer["vertices"]]
                    require(found == [_document(past, each) for each in addresses], "get differs from history")
                    self.faults["answered"] += 1


def _document(steps, address):
    life = []
    for step in steps:
        if step.vertex == address:
            life = [] if step.state is False else [*life, step]
    return fold(life).get(address)


def check_requests(steps):
    """Each request is delivered once, at the stamp that it asked for, unless its vertex is removed first."""
    waiting, seen = defaultdict(set), Counter()
    for step in steps:
        requests, script = waiting[step.vertex], step.command["script"]
        if step.notified:
            request = step.stamp, encode(step.command)
            require(request in requests, "a notification comes twice, or unasked")
            requests.remove(request)
            seen["quiet" if step.round % LOOP_ROUNDS_MAX == 0 else "round"] += 1
        require(step.failed == (script == ["fail"]), "a step failed")
        if script[:1] == ["remove"]:
            seen["called off"] += len(requests)
            requests.clear()
        elif script[:1] in (["round"], ["quiet"], ["tally"]):
            after_loop = (step.round // LOOP_ROUNDS_MAX + 1) * LOOP_ROUNDS_MAX
            message = TALLY if script[0] == "tally" else step.command | {"script": script[1:]}
            request = (step.epoch, after_loop if script[0] == "quiet" else step.round + 1), encode(message)
            seen["merged"] += request in requests
            requests.add(request)
    require(not any(waiting.values()), "a notification is lost")
    return seen
