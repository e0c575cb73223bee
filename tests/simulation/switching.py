"""The money workload under control. Its accounts come in many versions, and note which ran, and at what rate."""

from bisect import bisect_left

import chronograph as cg
from chronograph.model import operations as built_in
from chronograph.wire.records import partition_of
from tests.simulation import outside
from tests.simulation.checks import fold, require
from tests.simulation.control_world import Controlled
from tests.simulation.workload import ACCOUNTS, Account, Pay, account, draw_route

_VERSIONS = 30


class Grant(cg.Operation):
    """One shard sends a payment."""

    target: str
    pay: Pay

    def at_shard(self, shard):
        if shard.index == 0:
            shard.send(self.target, self.pay)


class GrantAtCut(Grant):
    blocking = True


def _version(number):
    def noting(v: cg.Vertex[Account], msg: Pay) -> None:
        v.table("saw")[str(v.version)] = [number, v.params["rate"]]
        account(v, msg)

    return noting


def define():
    graph = cg.Graph("simulated", params={"rate": -1})
    for number in range(1, _VERSIONS + 1):
        graph.behavior(_version(number), kind="account", version=number)
    graph.behavior(outside.clerk)
    graph.io(outside.teller)
    graph.source(outside.till)
    graph.ingress(outside.ORDERS)(outside.orders)
    graph.operation(Grant)
    graph.operation(GrantAtCut)
    return graph


class ControlWorld(Controlled):
    def __init__(self, seed, sql=False):
        super().__init__(seed, sql, define())
        self.unused = list(range(2, _VERSIONS + 1))
        self.granted, self.routed = set(), set()

    def produce(self, record):
        """Notes the commands that go where our own clients would put them."""
        (_, shard), key, *_ = record
        if key and shard == partition_of(key, self.routes):
            self.routed.add(self.commands)
        super().produce(record)

    def movable(self):
        return [*ACCOUNTS, *outside.CLERKS, "teller/0", "teller/1", outside.SOURCE]

    def choices(self):
        rng = self.rng
        pay = Pay(self.commands, rng.randint(1, 99), draw_route(rng), timed=True)
        grant = rng.choice((Grant, GrantAtCut))(rng.choice(ACCOUNTS), pay)
        switches = [(built_in.Switch("account", rng.choice(self.unused)), 3)] if self.unused else []
        return [*super().choices(), (grant, 2), *switches]

    def issue(self, operation, impatient=False):
        if isinstance(operation, built_in.Switch):
            self.unused.remove(operation.version)
        elif isinstance(operation, Grant):
            self.granted.add(self.commands)
            self.commands += 1
        super().issue(operation, impatient)

    def ended(self, issued):
        super().ended(issued)
        if issued.done and isinstance(issued.operation, Grant):
            self.expected.add(issued.operation.target, issued.operation.pay)

    def pausable(self, steps):
        """What an operation sends runs in a paused graph too."""
        return [step for step in steps if step.subject.get("root") not in self.granted]

    def check(self):
        super().check()
        steps = self.recorded.everything()
        documents = fold(steps)
        noted = [
            (step, *saw)
            for step in steps
            if (saw := documents.get(step.vertex, {}).get("saw", {}).get(str(step.version)))
        ]
        check_versions(self.outcomes, noted)
        check_rates(self.outcomes, noted, self.routed)


def check_versions(outcomes, noted):
    """By the clock, and so by cause, no step of an older version follows one of a newer."""
    switches = outcomes.done(built_in.Switch)
    order, commits = [1] + [issued.operation.version for issued in switches], [issued.commit for issued in switches]
    ranks = [order.index(version) for _, version, _ in noted]
    require(ranks == sorted(ranks), "an old version ran after a new one")
    for (step, _, _), rank in zip(noted, ranks, strict=True):
        require(rank >= bisect_left(commits, step.commit), "an old version ran after the switch")
        for later in switches[:rank] if step.sender is None else ():
            overtaken = _is_before(step, later.commands) and not outcomes.met_pause(later)
            require(not overtaken, "an earlier command ran in the new version")


def check_rates(outcomes, noted, routed):
    """Earlier commands see the old value, and later ones the new. Values rise with the tickets."""
    sets = outcomes.done(built_in.Set)
    for step, _, rate in noted:
        for issued in sets if step.sender is None else ():
            if _is_before(step, issued.commands):
                promised = step.subject["root"] in routed and not (
                    outcomes.met_pause(issued) or outcomes.met_move(issued)
                )
                require(not promised or rate != issued.operation.value, "an earlier command saw the new value")
            elif not _is_before(step, issued.heard):
                require(rate >= issued.operation.value, "a later command saw the old value")


def _is_before(step, ends):
    return step.source < len(ends) and step.cause < ends[step.source]
