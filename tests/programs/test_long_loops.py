"""A long loop leaves its items at the call's partial instance, and still does what Python does."""

import pytest

import chronograph as cg
from chronograph.programs import parking
from tests.programs.support import agree
from tests.programs.test_agreement import check

graph = cg.Graph("loops", 3)


@graph.program
class Loops:
    n = cg.Partitioned(int)
    mine = cg.Partial(int)

    def words(self, k, size):
        total = 0
        for index, word in enumerate([f"word {each}" for each in range(size)]):
            self.n[k, index % 3] += len(word)
            total += index
        return total, self.n[k, 0]

    def few_cuts(self, k, size):
        for number in [*range(size)]:
            self.n[k, 0 < number < size - 1] += 1
        return self.n[k, True]

    def left_early(self, k, size):
        for name, number in dict.fromkeys(map(str, range(size)), 2).items():
            for inner in map(abs, range(size)):
                if self.n[k, inner % 2] + inner > 9:
                    break
            if self.n[k, name] + int(name) > number:
                return name, inner
        return None

    def everywhere(self, k, size):
        total = 0
        for number in [*range(size)]:
            self.mine += number
            total += sum(cg.everywhere(self._branch, k))
        return total > 0, number

    def _branch(self, k):
        return self.n[k] + 1

    def changed_meanwhile(self, k, size):
        items, total = [0] * size, 0
        for index, item in enumerate(items):
            total += item + self.n[k, index % 2]
            items[-1] += 1
        return total

    def one_object_many_times(self, k, size):
        total = 0
        for item in [[]] * size:
            item.append(0)
            total += len(item)
            self.n[k, total % 2] += 1
        return total

    def fails(self, k, size):
        for number in [*range(size)]:
            self.n[k, number % 2] += 1
            if number == size // 2:
                1 // self.n[k]

    def mend(self, k):
        self.n[k] = 1
        return self.n[k, 0] + self.n[k, 1]


@pytest.fixture(scope="module")
def g():
    with graph.connect(":memory:") as g:
        yield g


@pytest.fixture
def short(monkeypatch):
    monkeypatch.setattr(parking, "CHUNK_ITEMS", 2)
    monkeypatch.setattr(parking, "LONG_ITEMS", 0)


def memos(g):
    g.settle(strict=False)
    look = g._session.runner.between_turns(
        lambda runner: [
            cell.extras.memos
            for replica in runner._replicas.values()
            for cell in replica.store.cells.values()
            if cell.extras and cell.extras.memos
        ]
    )
    return look.result(10)


@pytest.mark.parametrize(
    "name", ["words", "few_cuts", "left_early", "everywhere", "changed_meanwhile", "one_object_many_times"]
)
def test_it_is_right_and_leaves_nothing_behind(g, short, name):
    agree(g, Loops(), name, name, 21)
    assert not memos(g)


def test_a_run_of_items_at_one_key_is_still_one_step(g, short):
    g.call(Loops.few_cuts, "atomic", 100)
    assert [step.state for step in g.history('loops_n/["atomic",1]') if step.patch] == [{"value": 98}]


def test_a_failed_call_goes_on_when_it_is_sent_again(g, short):
    with pytest.raises(cg.StepFailed, match="ZeroDivisionError"):
        g.call(Loops.fails, "fails", 20)
    assert g.call(Loops.mend, "fails") == 11
    assert memos(g)
    g.resend(g.dead_letters()[-1:])
    assert not memos(g)
    assert g.call(Loops.mend, "fails") == 20


def test_the_bytes_follow_the_length():
    def logged(size):
        with graph.connect(":memory:") as g:
            agree(g, Loops(), "words", "k", size)
            return g.snapshot().sql("select sum(length(command)) from events").fetchall()[0][0]

    assert logged(1200) < 5 * logged(300)


def test_generated_programs(short):
    check(range(4), 3)
