"""Collections rest in tables: they act as Python's own do, cost what is touched, and show in history."""

import json
import random
from collections import Counter

import pytest

import chronograph as cg
from chronograph.programs.stored import Stored, StoredSet
from tests.programs.support import agree, define

OPERATIONS = {
    "dict[int, list]": [
        *("x[a] = [b]", "x.setdefault(a, []).append(b)", "out.append(x.pop(a, None))", "out.append(x.get(a, 0) and 1)"),
        *("x[a] = x.pop(a, [])", "x.update({a: [1], b: [2]})", "x |= {b: []}", "x and x.popitem()", "x.clear()"),
        *(
            "out.append(list(reversed(x)))",
            "out.append(json.dumps(x))",
            "if a in x: del x[a]",
            "x = self.f[0] = {b: [a]}",
        ),
    ],
    "Counter[int]": [
        *("x[a] += b", "out.append(x[a])", "x.update([a, b, a])", "del x[a]", "x.subtract([b])", "x += Counter([a])"),
        *("out.append(x.most_common(1))", "x.update({a: 2})", "del self.f[0]; x = self.f[0]"),
    ],
    "set[int]": [
        *("x.add(a)", "x.discard(a)", "x.update([a], [b])", "x -= {a}", "x ^= {a, b}", "out.append(len({a} & x))"),
        "if a in x: x.remove(a)",
    ],
    "list": [
        *("x.append([a])", "x.extend([[a], [b]])", "x and out.append(x.pop())", "x and x[-1].append(b)", "x.sort()"),
        *("x.insert(a, [b])", "del x[a:b]", "if len(x) > a: x[a] = [b]", "x += [[b]]", "x and x.pop(0)", "x.reverse()"),
        "y = out; out += [len(x)]; z = w = []; z += x; y.append(len(w))",
    ],
}
ALL = ["out.append(len(x))", "out.append(a in x)", "out.append(type(x).__name__)", "out.append(not x)"]


def test_random_operations_match_pythons(tmp_path):
    graph, rng, plains = cg.Graph("collections", 2), random.Random(7), []
    for number, (annotation, operations) in enumerate(OPERATIONS.items()):
        source = f"@graph.program\nclass C{number}:\n f = cg.Partitioned({annotation})\n"
        source += f" def read(self):\n  return {'sorted' if 'set' in annotation else ''}(self.f[0])\n"
        for method in range(16):
            lines = ["x, out = None, []", "x = self.f[0]", *rng.choices(operations * 2 + ALL, k=4), "return out"]
            source += f" def m{method}(self, a, b):\n" + "".join(f"  {line}\n" for line in lines)
        plains.append(define(graph, source, json=json)[f"C{number}"]())
    for _ in range(2):  # The second time, from what the log holds.
        with graph.connect(tmp_path / "log") as g:
            for plain in plains:
                agree(g, plain, "read")
                for _ in range(25):
                    agree(g, plain, f"m{rng.randrange(16)}", rng.randrange(5), rng.randrange(5))
                    agree(g, plain, "read")
            snap = g.snapshot()
            for number in range(len(plains)):
                address = f"c{number}_f/0"
                assert snap.state(address) == g.get(address)
                rows = snap.sql("select state from vertices where id = ?", [address]).fetchall()
                assert [json.loads(state) for (state,) in rows] == [g.get(address)] * (g.get(address) is not None)


graph = cg.Graph("state", 2)


@graph.program
class Store:
    rows = cg.Partitioned(dict[int, str])
    hits = cg.Partitioned(int)
    log = cg.Partial(list[str])
    seen = cg.Partial(Counter[str])

    def fill(self, key, start, stop):
        for number in range(start, stop):
            self.rows[key][number] = "x" * 100

    def touch(self, key, number):
        row = self.rows[key]
        row[number] += "y"
        size = len(row)
        self.log.append(key)
        self.seen[key] += 1
        self.hits[key] += 1
        return size

    def spread(self, count):
        cg.everywhere(self._grow, count)
        return cg.everywhere(self._grow, 0)

    def _grow(self, count):
        self.log.extend("z" * 100 for _ in range(count))
        return len(self.log)

    def move_to_end(self, key, number):
        self.rows[key][number] = self.rows[key].pop(number)

    def peek(self, key):
        return self.hits[key], len(self.rows[key])

    def forget(self, key):
        del self.hits[key], self.rows[key]


@pytest.fixture
def g():
    with graph.connect(":memory:") as g:
        yield g


def test_a_large_value_is_neither_bound_nor_loaded(g, monkeypatch):
    monkeypatch.delattr(Stored, "whole")
    monkeypatch.delattr(Stored, "__getattr__")
    g.call(Store.fill, "big", 0, 15_000)
    assert g.call(Store.spread, 15_000) == [15_000, 15_000]
    assert g.call(Store.touch, "big", 77) == 15_000
    (change,) = g.history("store_rows/big")[-1].patch
    assert change["path"] == "/value/77"


def test_state_shows_in_snapshots_and_sql(g):
    g.submit(Store.fill, "ann", 0, 2)
    g.submit(Store.touch, "ann", 1)
    g.settle()
    before = g.snapshot()
    g.call(Store.move_to_end, "ann", 0)
    g.call(Store.touch, "ann", 1)
    assert g.call(Store.peek, "nobody") == (0, 0)
    assert before.state("store_hits/ann") == {"value": 1}
    snap = g.snapshot()
    assert snap.sql("select key, value::int from store_hits").fetchall() == [("ann", 2)]
    assert snap.sql("select key, len(value->>'$.0') from store_rows").fetchall() == [("ann", 100)]
    assert snap.state("store_rows/ann") == {"value": {"1": "x" * 100 + "yy", "0": "x" * 100}}
    assert snap.sql("select sum((seen->>'ann')::int) from store").fetchall() == [(2,)]
    g.call(Store.forget, "ann")
    assert g.get(["store_hits/ann", "store_rows/ann"]) == [None, None]


def test_a_set_is_drained_without_being_loaded(monkeypatch):
    graph = cg.Graph("work", 1)
    source = """
        @graph.program
        class Work:
            todo = cg.Partitioned(set[int])
            def fill(self):
                self.todo[0].update(range(10))
            def take(self, new, done):
                todo = self.todo[0]
                todo.add(new)
                todo.discard(done)
                return [todo.pop(), todo.pop(), todo.pop()]
    """
    work = define(graph, source)["Work"]
    with graph.connect(":memory:") as g:
        g.call(work.fill)
        monkeypatch.delattr(Stored, "_collection")
        monkeypatch.delattr(StoredSet, "_collection")
        taken = [each for new, done in [(9, 8), (10, -1), (11, -1), (12, -1)] for each in g.call(work.take, new, done)]
        assert sorted(taken) == [*range(8), 9, 10, 11, 12]
        with pytest.raises(cg.ChronographError, match="pop from an empty set"):
            g.call(work.take, 1, -1)
