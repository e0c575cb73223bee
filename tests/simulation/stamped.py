"""The promises of logical time that hold for any workload, checked against the simulated log."""

import json
from dataclasses import dataclass
from itertools import groupby, zip_longest

from chronograph.wire.commands import CLOSE
from chronograph.wire.records import header
from chronograph.wire.replies import COMPLETION
from chronograph.wire.stamps import epoch_of, round_of
from chronograph.wire.steps import BlockStream
from tests.simulation.checks import Step, _steps, require


@dataclass
class Stamped(Step):
    epoch: int
    round: int

    @property
    def stamp(self):
        return self.epoch, self.round

    @property
    def op(self):
        return self.change and self.change.op

    @property
    def failed(self):
        return bool(self.change and self.change.error)

    @property
    def notified(self):
        return self.op in ("notify", "accumulate")


def read_steps(cluster, topics):
    """Each shard's committed steps."""
    shards = [[] for _ in range(cluster.shards)]
    for shard, steps in enumerate(shards):
        stream = BlockStream()
        for record, commit in cluster.partitions[topics.events, shard].committed():
            if block := stream.add(record):
                stamps = [turn.stamp for turn in block.turns for _ in range(turn.count)]
                for step, stamp in zip(_steps(block, commit), stamps, strict=True):
                    steps.append(Stamped(**vars(step), epoch=epoch_of(stamp), round=round_of(stamp)))
    return shards


def markers(cluster, topics, shard):
    """(offset, epoch) of each marker in a partition of `commands`."""
    records = cluster.partitions[topics.commands, shard].committed()
    return [(record.offset(), int(epoch)) for record, _ in records if (epoch := header(record, CLOSE))]


def check_barriers(steps, ordered):
    """No step of a later round, nor of a later ordered epoch, comes before any step of an earlier stamp."""
    commit = clock = 0
    for (_, round), group in groupby(sorted(steps, key=lambda step: step.stamp), lambda step: step.stamp):
        group = list(group)
        if round or ordered:
            promise = "a notification is early" if round else "ordered epochs overlap"
            require(all(step.commit >= commit and step.clock > clock for step in group), promise)
        commit = max(commit, *(step.commit for step in group))
        clock = max(clock, *(step.clock for step in group))


def check_vertices(steps):
    """Versions have no gap, a message has its sender's stamp, and a round starts with its notifications."""
    found, begun, versions = {(step.vertex, step.version): step for step in steps}, set(), {}
    for step in steps:
        versions[step.vertex] = versions.get(step.vertex, 0) + 1
        require(step.version == versions[step.vertex], f"{step.vertex} skips or repeats a version")
        if step.notified:
            require((step.vertex, step.stamp) not in begun, "a message came before the notification of its round")
            continue
        begun.add((step.vertex, step.stamp))
        if step.op == "timer" or "/" not in (step.sender or ""):
            require(step.round == 0, "new work does not start in round 0")
        else:
            require(step.stamp == found[step.sender, step.cause].stamp, "a message lacks its sender's stamp")


def check_commands(cluster, topics, steps, exact, first_shards):
    """A command is in the epoch after the markers before it or, where epochs close late, in an earlier one.

    A partition that was added lacks the markers from before that.
    """
    before = [markers(cluster, topics, shard) for shard in range(cluster.shards)]
    for step in steps:
        if step.sender is None:
            epoch = 1 + max((epoch for offset, epoch in before[step.source] if offset < step.cause), default=-1)
            early, late = exact and step.epoch < epoch, step.source < first_shards and step.epoch > epoch
            require(not (early or late), "a command is in the wrong epoch")


def check_completions(cluster, topics, shards, ordered):
    """An announcement covers all the steps of its epochs and, in an ordered graph, no others."""
    announced = {}
    for record, commit in cluster.partitions[topics.replies, 0].committed():
        if record.key() == COMPLETION:
            announced.setdefault(record.value(), commit)
    for data, commit in announced.items():
        completion = json.loads(data)
        for steps, count in zip_longest(shards, completion["steps"], fillvalue=0):
            for index, step in enumerate(steps):
                if step.epoch <= completion["epoch"]:
                    require(index < count and step.commit <= commit, "settle returned early")
                else:
                    require(index >= count or not ordered, "ordered epochs overlap")
