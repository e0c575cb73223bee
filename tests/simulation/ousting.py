"""A world whose one fault is that an owner freezes before it fences, and wakes up deaf to having lost its shards.

Its successor's producer goes by shard 0, which it does not fence. So only its generation stops its commits. Each stage
waits for what it needs, not for a number of turns, so nearly every seed gets there however the engine orders its work.
"""

from functools import partial
from itertools import chain

from tests.simulation.checks import Violation
from tests.simulation.world import ROUNDS_TO_CONVERGE, Worker, World

_DEAF_POLLS = 200


class OustingWorld(World):
    shards = 2, 5

    def __init__(self, seed):
        super().__init__(seed)
        self.danger = 0.0

    def reshape(self):
        """The two workers stay."""

    def unfold(self):
        self.workers += [Worker(self), Worker(self)]
        self._until(lambda: self.faults["zombie"], self._deal_again)
        super().unfold()

    def pause(self, worker):
        member = worker.log.member
        if self.faults["zombie"] or member is None or member._producer or not member._shards or 0 in member._shards:
            return
        self.faults["zombie"] += 1
        self.cluster.evict(member)
        member.poll = partial(next, chain([None] * _DEAF_POLLS, iter(member.poll, object())))
        (other,) = (each.log for each in self.workers if each is not worker)
        self._until(lambda: other.member._producer and len(other.member._shards) == self.cluster.shards, self.work)

    def _deal_again(self):
        members = [worker.log.member for worker in self.workers]
        if all(each and self.cluster.admits(each, each._generation) for each in members) and all(
            each._producer or not each._shards for each in members
        ):
            self.cluster.rebalance()
        self.work()

    def _until(self, reached, act):
        for _ in range(ROUNDS_TO_CONVERGE):
            if reached():
                return
            self.cluster.write_markers(100)
            act()
        raise Violation("no owner was ousted and replaced")
