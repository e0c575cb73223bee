"""Two names for one object, across a cut: the answer is Python's, or the step fails and says why."""

import copy
from itertools import count

import numpy as np
import pytest

import chronograph as cg
from tests.programs.support import agree

graph = cg.Graph("aliases", 3)


def grow(items):
    items.append(0)


@graph.program
class Aliases:
    lists = cg.Partitioned(list)
    table = cg.Partitioned(dict)
    arrays = cg.Partitioned(np.ndarray, start=lambda: np.zeros(3))
    n = cg.Partitioned(int)
    mine = cg.Partial(list)

    def two_locals(self, k):
        one = []
        two = {"it": one}
        self.n[k] += 1
        self.n[k, 2] += 1
        one.append(1)
        return two

    def worklist(self, k):
        queue = [3]
        for index, item in enumerate(queue):
            self.n[k, item] += index
            if item:
                queue.append(item - 1)
        return queue

    def callee_changes_argument(self, k):
        self._collect(k, found := [])
        return found

    def _collect(self, k, found):
        found.append(self.n[k] + self.n[k, 2])

    def back_at_its_state(self, k):
        row = self.lists[k]
        self.n[k] += 1
        self.lists[k].append(1)
        row.append(2)
        self.n[k] += 1
        return row, len(self.lists[k])

    def replaced_meanwhile(self, k):
        old = self.lists[k]
        self.n[k] += 1
        self.lists[k] = [9]
        return old, self.lists[k]

    def values_change_under_a_loop(self, k):
        self.table[k].update(a=1, b=2)
        for name, value in self.table[k].items():
            self.n[k, name] += value
            self.table[k]["b"] = 10
        return self.n[k, "b"]

    def operand_elsewhere(self, k):
        self.lists[k].append(self.n[k] + 1)
        self.table[k].setdefault("x", []).append(self.n[k, 2])
        self.lists[k].append(self._reset(k))
        return self.lists[k], self.table[k]

    def _reset(self, k):
        self.lists[k] = []
        return self.n[k]

    def views_of_two_keys(self, k):
        self.table[k]["a"] = self.table[k, 2]["a"] = 1
        return self.table[k].keys() & self.table[k, 2].keys()

    def copies(self, k):
        self.lists[k].append([1])
        self.lists[k, 2] = copy.deepcopy(self.lists[k])
        self.lists[k][0].append(2)
        return self.lists[k, 2]

    def arguments_of_everywhere(self, k):
        cg.everywhere(self._spoil, items := [k])
        return items

    def _spoil(self, items):
        items.clear()

    def generator_changes_state(self, k):
        self.lists[k].extend([1, 2, 3])
        for item in self._taking(self.lists[k]):
            self.n[k, item] += 1
        return self.lists[k]

    @staticmethod
    def _taking(items):
        return (items.pop() for _ in range(2))

    def changed_by_a_function(self, k):
        row = self.lists[k]
        self.n[k] += 1
        grow(row)

    def inner_part_changed(self, k):
        self.lists[k].append([])
        rows = list(self.lists[k])
        self.n[k] += 1
        inner = rows.pop()
        self.n[k, 2] += 1
        inner += [1]

    def changed_after_it_was_stored(self, k):
        self.table[k]["x"] = items = []
        self.n[k] += 1
        items.append(1)

    def array_view_changed(self, k):
        view = self.arrays[k][:2]
        self.n[k] += 1
        view += 1

    def views_of_a_local_array(self, k):
        whole = np.zeros(4)
        part = whole[:2]
        self.n[k] = self.n[k, 2] = 1
        part += 1
        return whole

    def stale_part(self, k):
        inner = self.table[k].setdefault("x", [])
        self.n[k] += 1
        self.table[k]["x"].append(1)
        return inner

    def stale_after_everywhere(self, k):
        row = self.lists[k]
        cg.everywhere(self._append, k)
        return row

    def _append(self, k):
        self.lists[k].append(1)

    def in_two_states(self, k):
        self.lists[k, 2] = self.lists[k]

    def twice_in_one_state(self, k):
        self.mine.extend([[]] * 2)

    def endless(self, k):
        for number in count():
            self.n[k, number] += 1


@pytest.fixture(scope="module")
def g():
    with graph.connect(":memory:") as g:
        yield g


@pytest.mark.parametrize(
    "name",
    [
        *("two_locals", "worklist", "callee_changes_argument", "back_at_its_state", "replaced_meanwhile", "copies"),
        *("values_change_under_a_loop", "operand_elsewhere", "views_of_two_keys", "arguments_of_everywhere"),
        "generator_changes_state",
    ],
)
def test_it_is_right(g, name):
    plain = Aliases()
    for _ in range(2):
        agree(g, plain, name, name)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("changed_by_a_function", "refers into the state of aliases_lists/changed_by_a_function was changed"),
        ("inner_part_changed", "where it is a copy"),
        ("changed_after_it_was_stored", "where it is a copy"),
        ("array_view_changed", "where it is a copy"),
        ("views_of_a_local_array", "read-only"),
        ("stale_part", "would not see that"),
        ("stale_after_everywhere", "would not see that"),
        ("in_two_states", "self.lists would hold an object that is also elsewhere"),
        ("twice_in_one_state", "self.mine would hold an object that is also elsewhere"),
        ("endless", "`the rest of count..`, in what travels .* endless"),
    ],
)
def test_it_is_refused(g, name, words):
    with pytest.raises(cg.StepFailed, match=words):
        g.call(getattr(Aliases, name), name)
