"""The promises of the control plane that hold for any workload."""

from collections import Counter
from itertools import product

from chronograph.engine.store import Store
from chronograph.model import operations
from chronograph.runtime.restore import restore
from chronograph.wire.records import partition_of
from chronograph.wire.steps import BlockStream
from tests.simulation.checks import require
from tests.simulation.log import GROWTH_DENIED
from tests.simulation.operations import PLANNED, Census, Roll, Spoil, SpoilCut

_LEDGER = "sent", "handled", "steps", "commands", "closed", "ingress", "askers", "control", "marked", "paused"
_OWN_ACCORD = "timer", "notify", "accumulate", "result"


def check_outcomes(outcomes, replies, shards):
    """Each ticket has one outcome and one reply, and fails only for a reason."""
    answered = Counter(record.key() for record, _ in replies)
    for issued in outcomes.issued.values():
        operation, error = issued.operation, issued.error
        require(issued.commit and answered[token_of(issued.number)] == 1, "an operation has not exactly one outcome")
        reasons = [PLANNED] * isinstance(operation, Spoil | SpoilCut)
        require(error or not reasons, "an operation that raised has succeeded")
        if isinstance(operation, operations.Rescale):
            reasons += [GROWTH_DENIED] + ["cannot take any away"] * (operation.partitions < shards)
        if error and not (issued.timed_out and issued.impatient):
            require(any(reason in error for reason in reasons), f"{operation} failed: {error}")
    for issued in outcomes.done(Roll):
        require(issued.result == list(range(len(issued.result))), "an operation missed a shard")
        for earlier in outcomes.done(operations.Rescale):
            missed = earlier.commit < issued.commit and len(issued.result) < earlier.operation.partitions
            require(not missed, "an operation missed a new shard")


def token_of(number):
    return b"operation %d" % number


def check_cuts(outcomes, steps):
    """At a cut each vertex is on one shard, money is conserved, and no message is in flight."""
    for issued in outcomes.done(Census):
        found = {address: facts for shard in issued.result for address, facts in shard.items()}
        require(len(found) == sum(map(len, issued.result)), "a vertex is on two shards")
        require(sum(balance for _, balance in found.values()) == 0, "money is not conserved at a cut")
        versions = Counter({address: version for address, (version, _) in found.items()})
        for step in steps:
            if "/" in (step.sender or "") and not (step.change and step.change.op in _OWN_ACCORD):
                inside, its_cause = step.version <= versions[step.vertex], step.cause <= versions[step.sender]
                require(inside == its_cause, "a message is in flight at a cut")


def check_pauses(outcomes, steps):
    """No step is committed between a pause's outcome and the ticket of the next resume, or its own outcome."""
    commits, since = {step.commit for step in steps}, None
    for issued in outcomes.done(operations.Pause, operations.Resume):
        if isinstance(issued.operation, operations.Pause):
            since = since or issued.commit
        elif since:
            require(commits.isdisjoint(range(since + 1, issued.commit)), "a step ran during a pause")
            since = None


def check_settings(outcomes, stores, steps):
    """They are what the successful operations asked for, so the others changed nothing. Vertices are placed by them."""
    sets = sorted(outcomes.done(operations.Set), key=lambda issued: issued.number)
    params = {issued.operation.name: (issued.number, str(issued.operation.value)) for issued in sets}
    versions = {issued.operation.kind: issued.operation.version for issued in outcomes.done(operations.Switch)}
    spread, moved = stores[0].first_partitions, {}
    for issued in outcomes.done(operations.Rescale, operations.Move):
        if isinstance(issued.operation, operations.Rescale):
            spread = issued.operation.partitions
        else:
            moved |= issued.operation.shards
        moved = {address: shard for address, shard in moved.items() if shard != partition_of(address.encode(), spread)}
    for store in stores:
        settings = store.settings
        found = settings.params, settings.versions, settings.partitions, settings.moved, settings.paused
        require(found == (params, versions, spread, moved, False), "the settings are not what was asked for")
        for address in store.cells:
            home = moved.get(address, partition_of(address.encode(), spread))
            require(store.shard == home, "a vertex is on a shard where it does not belong")
        agenda = store.agenda
        require(not (agenda.waiting or agenda.stage or agenda.runs or agenda.sends), "an operation left work behind")
    held = {address for store in stores for address in store.cells}
    require(held >= {step.vertex for step in steps}, "a vertex is on no shard")
    require("spoilt/0" not in held, "a failed operation sent a message")


def check_restores(cluster, graph, definition, stores):
    """From the whole log, and from a checkpoint, comes the store that lives."""
    restored = {}
    for _ in restore(graph, definition, range(len(stores)), restored):
        pass
    for live in stores:
        folded, stream = Store(definition, live.shard, graph.first_partitions), BlockStream(unpack=False)
        for record, _ in cluster.partitions[graph.topics.events, live.shard].committed():
            if block := stream.add(record):
                folded.fold(block)
        folded.end_fold()
        folded.ledger.widen(len(stores))
        expected = _contents(live)
        for store, part in product((folded, restored[live.shard].store), expected):
            require(_contents(store)[part] == expected[part], f"a restored store differs in its {part}")


def _contents(store):
    now = store.ledger.clock // 1000
    return {
        "vertices": {address: _vertex(cell) for address, cell in store.cells.items()},
        "timers": [
            {key: dict(each) for key, each in timers.by_vertex.items()} for timers in (store.timers, store.notes)
        ],
        "ids": {key: bytes(seen.reply) for key, seen in store.seen.items() if seen.until > now},
        "loads": store.loads,
        "settings": store.settings,
        "agenda": store.agenda,
    } | {name: getattr(store.ledger, name) for name in _LEDGER}


def _vertex(cell):
    extras = cell.extras
    edges = extras and extras.open_edges()
    collections = (extras.tables, extras.memos, edges and edges.labels) if extras else (None, None, None)
    filled = [{name: dict(entries) for name, entries in (each or {}).items() if entries} for each in collections]
    return cell.behavior.function, cell.version, cell.state, filled
