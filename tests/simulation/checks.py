"""The promises, checked against the simulated log by plain Python that shares no code with the engine."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest

import jsonpatch
import msgspec

from chronograph.history import cut
from chronograph.wire.letters import DeadLetter
from chronograph.wire.messages import WITHIN, PackedParcel
from chronograph.wire.patches import table_operation
from chronograph.wire.replies import COMPLETION
from chronograph.wire.steps import BlockStream
from tests.simulation.outside import SOURCE, is_refused
from tests.simulation.workload import RECEIPTS


class Violation(Exception):
    pass


def require(condition, promise):
    if not condition:
        raise Violation(promise)


@dataclass
class Step:
    vertex: str
    version: int
    sender: str | None
    cause: int
    source: int
    command: dict
    state: dict | None
    change: object
    edges: list
    clock: int
    commit: int

    @property
    def loaded(self):
        return "target" in self.command

    @property
    def subject(self):
        """The part of its command that names the root. A call's result has none, but what it sends has."""
        return self.command.get("props") or self.command.get("message") or self.command

    @property
    def paid(self):
        return self.vertex.startswith("account/")


class Recorded:
    """Follows the committed `events` of each shard."""

    def __init__(self, cluster, topics):
        self._cluster = cluster
        self._topics = topics
        self._streams, self._read, self.steps, self.marks = [], [], [], []
        self.counted = 0
        """Steps but for the source's own, whose number depends on how its sends are bunched."""

    def catch_up(self):
        """Take in what a committed reader can see now."""
        while len(self._streams) < self._cluster.shards:
            self._streams.append(BlockStream())
            self._read.append(0)
            self.steps.append([])
            self.marks.append([cut.Mark.origin(0)])
        for shard, stream in enumerate(self._streams):
            partition = self._cluster.partitions[self._topics.events, shard]
            start, self._read[shard] = self._read[shard], partition.bounds(True).end
            for record, transaction in partition.entries[start : self._read[shard]]:
                if record is not None and transaction.state == "committed" and (block := stream.add(record)):
                    self.marks[shard].append(self.marks[shard][-1].after(block, 0, stream.offset, 0))
                    self.steps[shard] += (steps := _steps(block, transaction.order))
                    self.counted += sum(step.vertex != SOURCE for step in steps)

    def prefix(self, counts):
        return in_order(steps[:count] for steps, count in zip_longest(self.steps, counts, fillvalue=0))

    def everything(self):
        return in_order(self.steps)


def in_order(shards):
    """The shards' steps by their clocks, which keep a vertex's order wherever it is moved."""
    return sorted(chain.from_iterable(shards), key=lambda step: step.clock)


def _steps(block, commit):
    decode = msgspec.json.decode
    changes = {change.step: change for change in block.read_changes()}
    edges = defaultdict(list)
    for step, *edge in zip(*map(decode, (block.edge_step, block.edge_target, block.edge_count)), strict=True):
        edges[step].append(edge)
    clocks = [turn.clock + index for turn in block.turns for index in range(turn.count)]
    columns = block.vertex, block.version, block.sender, block.cause, block.source, block.command, block.state
    rows = enumerate(zip(*map(decode, columns), strict=True))
    return [Step(*row, changes.get(index), edges[index], clocks[index], commit) for index, row in rows]


def fold(steps):
    """Each vertex's document, from its patches by jsonpatch. Tables are fields."""
    states, tables = {}, defaultdict(dict)
    for step in steps:
        change = step.change
        if step.state is not None:
            states[step.vertex] = json.loads(json.dumps(step.state))
        elif change and change.patch:
            jsonpatch.apply_patch(states[step.vertex], json.loads(bytes(change.patch)), in_place=True)
        if change and change.tables:
            patch = json.loads(msgspec.json.encode([table_operation(event) for event in change.tables]))
            jsonpatch.apply_patch(tables[step.vertex], patch, in_place=True)
    return {vertex: state | tables[vertex] for vertex, state in states.items()}


def check_causality(steps):
    """Versions have no gap, each pair keeps its order, and no effect lacks its cause."""
    versions, numbers, offsets = Counter(), Counter(), {}
    clocks = {(step.vertex, step.version): step.clock for step in steps}
    for step in steps:
        versions[step.vertex] += 1
        require(step.version == versions[step.vertex], f"{step.vertex} skips or repeats a version")
        if step.vertex == SOURCE or step.sender == WITHIN:
            continue
        if step.sender is None or "/" not in step.sender:  # From a partition of `commands`, or of the ingress.
            lane = step.sender or step.source, step.vertex
            least = offsets.get(lane, -1) + (not step.loaded)
            require(step.cause >= least, f"commands to {step.vertex} are out of order, or repeat")
            offsets[lane] = step.cause
            continue
        require((step.sender, step.cause) in clocks, f"a step of {step.vertex} lacks its cause")
        require(clocks[step.sender, step.cause] < step.clock, f"a step of {step.vertex} is recorded before its cause")
        if number := step.subject.get("number"):
            numbers[step.sender, step.vertex] += 1
            require(number == numbers[step.sender, step.vertex], f"{step.sender} to {step.vertex} is out of order")


def check_money(cluster, topics, recorded, counts):
    """In the snapshot of these step counts, balances and messages in flight add up to nothing."""
    inside = recorded.prefix(counts)
    versions = {step.vertex: step.version for step in inside}
    sent = {
        (step.sender, step.vertex, step.command["number"]): (step.cause, step.command["amount"])
        for step in recorded.everything()
        if step.paid and step.sender and step.command["number"]
    }
    for shard in range(cluster.shards):
        for record, _ in cluster.partitions[topics.messages, shard].committed():
            for target, body, _, sender, version, _ in PackedParcel(record.value()).unpack().rows:
                if target.startswith("account/") and sender:
                    message = json.loads(body)
                    sent[sender, target, message["number"]] = version, message["amount"]
    for step in inside:
        sent.pop((step.sender, step.vertex, step.command.get("number")), None)
    in_flight = sum(amount for (sender, _, _), (version, amount) in sent.items() if version <= versions.get(sender, 0))
    require(sum(state.get("balance", 0) for state in fold(inside).values()) + in_flight == 0, "money is not conserved")


def check_sql(snapshot, recorded):
    """The real archive, SQL views and histories agree with the plain fold."""
    total = """select (select coalesce(sum((state->>'balance')::int), 0) from vertices)
                    + (select coalesce(sum((message->>'amount')::int), 0) from in_flight)"""
    require(snapshot.sql(total).fetchall() == [(0,)], "money is not conserved in SQL")
    recorded.catch_up()
    inside = recorded.prefix(snapshot.steps)
    check_causality(inside)
    documents = defaultdict(dict)
    for vertex, patch in snapshot.sql("select vertex, patch from events order by vertex, version").fetchall():
        documents[vertex] = jsonpatch.apply_patch(documents[vertex], json.loads(patch))
    expected = fold(inside)
    alive = {vertex: state for vertex, state in documents.items() if state or vertex in expected}
    require(alive == expected, "events.patch folds wrongly")
    require(snapshot.states(list(expected)) == list(expected.values()), "a snapshot's state is not the fold")


def check_settles(cluster, topics, recorded, commands_before):
    """When an epoch is announced, all that its commands caused is committed, and within the step counts announced."""
    for record, commit in cluster.partitions[topics.replies, 0].committed():
        if record.key() == COMPLETION:
            completion = json.loads(record.value())
            roots = commands_before[completion["epoch"]]
            for steps, count in zip_longest(recorded.steps, completion["steps"], fillvalue=0):
                for index, step in enumerate(steps):
                    if step.subject.get("root", roots) < roots and not step.subject.get("timed"):
                        require(index < count and step.commit <= commit, "settle returned early")


def check_outcome(cluster, topics, recorded, expected, stores):
    steps = recorded.everything()
    require(recorded.counted == expected.steps, f"there are {recorded.counted} steps, not {expected.steps}")
    documents = fold(steps)
    balances = Counter({vertex: state.get("balance", 0) for vertex, state in documents.items()})
    require(balances == expected.balances, "the balances are wrong")
    receipts = cluster.partitions.get((RECEIPTS, 0))
    emitted = Counter(int(record.value()) for record, _ in receipts.committed()) if receipts else Counter()
    require(emitted == expected.receipts, "emitted records are lost or repeated")
    letters = [
        DeadLetter.decode(record.value(), 0) for record, _ in cluster.partitions[topics.dead_letters, 0].committed()
    ]
    causes = Counter(raised=expected.failures, call=sum(map(is_refused, expected.orders)))
    require(Counter(letter.cause for letter in letters) == causes, "the dead letters are wrong")
    edges = {}
    for step in steps:
        for target, count in step.edges:
            require(count in (0, edges.get((step.vertex, target), 0) + 1), "an edge's count skips or repeats")
            edges[step.vertex, target] = count
    live, live_edges = {}, {}
    for store in stores:
        for address, cell in store.cells.items():
            if cell.state is not None:
                live[address] = json.loads(cell.state)
            for name, table in ((cell.extras and cell.extras.tables) or {}).items():
                live[address][name] = {key: json.loads(value) for key, value in table.items()}
            resting = cell.extras and cell.extras.open_edges()
            for target in resting.labels.get("paid", ()) if resting else ():
                live_edges[address, target] = resting.facts(target, "paid")[0]
    require(live == documents, "live state is not the fold of the patches")
    require(live_edges == {edge: count for edge, count in edges.items() if count}, "live edges are not the logged ones")


def check_calls(recorded, expected, started):
    """No call starts before it is committed, and each order is taken once and answered once."""
    steps = {(step.vertex, step.version): step for step in recorded.everything()}
    for key, message, commits in started:
        step = steps.get(key)
        require(step and step.commit <= commits and step.command == json.loads(message), "a call started uncommitted")
    heard = Counter(
        (step.subject["root"], step.command.get("type", "answer") if "number" in step.subject else "order")
        for step in steps.values()
        if step.vertex.startswith("clerk/")
    )
    ends = [(root, "CallFailed" if is_refused(root) else "answer") for root in expected.orders]
    require(heard == Counter(ends + [(root, "order") for root in expected.orders]), "orders are lost or repeated")
