"""Two names for one object, across a cut: the answer is Python's, or the step fails and says why."""

import copy
from collections import deque
from itertools import count, groupby, islice, pairwise

import numpy as np
import pytest

import chronograph as cg
from tests.programs.support import agree

graph = cg.Graph("aliases", 3)


def grow(items):
    items.append(0)


def words(text):
    yield from text.split()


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

    def generators_of_its_own(self, k):
        skipped, found = {"b"}, []
        for word in (each for each in words("a b c a") if each not in skipped):
            found.append(self.n[k, word])
        for first, second in pairwise(map(str.upper, "xyé")):
            self.n[k, first, second] += 1
        for number in {1, 2, 3}:
            found.append(self.n[k, number])
        return found

    def sequences_change_under_a_loop(self, k):
        found = []
        for items in deque([1, 2, 3]), bytearray(b"abc"), np.arange(3):
            for backwards in False, True:
                for item in reversed(items) if backwards else items:
                    found.append(int(item) + self.n[k, len(found)])
                    items[1] += 1
        return found

    def filter_sees_later_changes(self, k):
        seen = set()
        for word in (each for each in "abab" if each not in seen):
            self.n[k, word] += 1
            seen.add(word)

    def filter_sees_later_assignments(self, k):
        best = 0
        for number in filter(lambda each: each > best, [2, 1, 3]):
            self.n[k, number] += 1
            best = number

    def generator_reads_state(self, k):
        for size in (len(self.mine) for _ in range(3)):
            self.n[k] += size

    def iterator_is_shared(self, k):
        numbers = map(abs, range(9))
        for number in islice(numbers, 5):
            if self.n[k, number] == 0:
                break
        return next(numbers)

    def groups(self, k):
        for letter, group in groupby("aabbcc"):
            size = len(list(group))
            self.n[k, letter] += size

    def rows_of_a_matrix(self, k):
        if not self.table[k]:
            self.table[k].update(enumerate(np.zeros((3, 2))))
        self.table[k][1] += 1
        return self.table[k]

    def overlapping_views_stored(self, k):
        whole = np.zeros(4)
        self.table[k].update(whole=whole, part=whole[1:3])

    def views_after_several_cuts(self, k):
        whole = np.zeros(4)
        part = whole[:2]
        self.n[k] = self.n[k, 2] = self.n[k, 3] = 1
        part += 1
        return whole

    def views_stored_apart(self, k):
        whole = np.zeros(4)
        part = whole[:2]
        self.n[k] = 1
        self.arrays[k], self.arrays[k, 2] = whole, part
        self.arrays[k] += 1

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
        *("generators_of_its_own", "sequences_change_under_a_loop", "rows_of_a_matrix"),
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
        ("views_after_several_cuts", "read-only"),
        ("views_stored_apart", "read-only"),
        ("overlapping_views_stored", "self.table would hold an array that overlaps another"),
        ("generator_changes_state", "`the rest of self._taking.* generator that uses state.* put list"),
        ("generator_reads_state", "generator that uses self"),
        ("filter_sees_later_changes", "an object that the method goes on using"),
        ("filter_sees_later_assignments", "filter that uses `best`"),
        ("iterator_is_shared", "islice that uses .* an object that the method goes on using"),
        ("groups", "groupby that gives objects that can change"),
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
