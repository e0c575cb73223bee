"""Values keep their Python types, travelling and at rest, or fail clearly."""

from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chronograph as cg
from chronograph.model import values
from chronograph.programs.keys import key_text, read_key
from chronograph.programs.packing import Packer
from chronograph.programs.unpacking import Unpacker
from tests.programs.support import agree

graph = cg.Graph("values", 3)


@dataclass
class Point:
    x: int
    tags: set


class Pair(NamedTuple):
    left: Any
    right: Any


class Colour(Enum):
    RED = 1


class Note(cg.Message, kw_only=True):
    text: tuple


@graph.program
class Shelf:
    one = cg.Partitioned(Any)
    many = cg.Partitioned(dict)
    halves = cg.Partitioned(dict[float, int])
    groups = cg.Partitioned(defaultdict[str, list])

    def put(self, key, value):
        self.one[key] = [value]
        self.many[key]["it"] = self.copy_of(value)

    @staticmethod
    def copy_of(value):
        return __import__("copy").deepcopy(value)

    def get(self, key):
        return self.one[key][0], self.many[key]["it"]

    def index(self, key):
        self.many["index"][key] = 1
        return self.many["index"]

    def half(self, key):
        self.halves[0][key] = 1
        return self.halves[0]

    def group(self, name, item):
        self.groups[0][name].append(item)
        return self.groups[0]

    def replace(self, value):
        self.many[0] = value

    def carry(self):
        thing = object()
        self.one["a"] = self.one["b"] = 1
        return str(thing)


@pytest.fixture(scope="module")
def g():
    with graph.connect(":memory:") as g:
        yield g


VALUES = [
    *(None, True, 1.0, -0.0, 2**80, float("nan"), [1.5, float("-inf")], "é", b"\xff", bytearray(b"a"), 1j),
    *((), (1, (2, [3])), {1, 2}, frozenset({(1, 2)}), {2: "b", 1: "a"}, {(1, 2): 3, None: 4, 1.5: 5, True: 6}),
    *({2**70: 1, -1: 2.0}, {-1: "{", 5: None}, {1: {2: [3]}}),
    *({"$tuple": [1]}, {"$same": 0}, {"schema": {}, "payload": 1}, range(1, 9, 2), slice(1, None), Counter("abb")),
    *(OrderedDict(a=1), defaultdict(list, a=[1]), deque([1], 3), Decimal("1.10"), Fraction(1, 3), UUID(int=5)),
    *(date(2024, 2, 29), time(1, 2), timedelta(days=-1, microseconds=1), datetime(2024, 1, 1, tzinfo=UTC)),
    *(datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")), Point(1, {2}), Pair(1, [2]), Colour.RED),
    *(
        Note(text=(1,)),
        np.arange(6, dtype=np.int8).reshape(2, 3).T,
        np.float32(1.5),
        np.array(["a", "bc"]),
        np.array(1.0),
    ),
]


def test_types_are_kept(g):
    plain = Shelf()
    for key, value in enumerate(VALUES):
        agree(g, plain, "put", key, value)
        agree(g, plain, "get", key)


_atoms = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["$", "$of", "null", "1"])
)
_keys = st.recursive(_atoms.filter(lambda key: key == key), lambda inner: st.lists(inner).map(tuple), max_leaves=4)
_values = st.recursive(
    _atoms | st.binary(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(_keys, inner),
    max_leaves=12,
)


@settings(max_examples=80)
@given(_values)
def test_any_value_reads_back(value):
    twice = Unpacker({}).unpack(values.decode(values.encode(Packer({}).pack([value, value]))))
    assert repr(twice) == repr([value, value])
    assert not isinstance(value, list | dict) or twice[0] is twice[1]


@settings(max_examples=150)
@given(_keys.filter(lambda key: "inf" not in repr(key)))
def test_any_key_reads_back(key):
    assert read_key(key_text(key)) == key


def test_keys_are_equal_as_in_python(g):
    plain = Shelf()
    agree(g, plain, "put", 1, "number")
    agree(g, plain, "put", "1", "text")
    assert [agree(g, plain, "get", key)[0] for key in (1.0, True, np.int64(1), "1")] == [*["number"] * 3, "text"]
    for key in (7, "7", "", "null", None, (1, ("a", 2.5)), -3, 7.0):
        agree(g, plain, "index", key)
    for key in (4.0, 4.5, 4):
        agree(g, plain, "half", key)
    for name in "aba":
        agree(g, plain, "group", name, 1)


def test_what_would_change_fails_clearly(g):
    with pytest.raises(cg.InvalidValue, match=r"an argument of Shelf\.put holds a object"):
        g.call(Shelf.put, 1, object())
    with pytest.raises(cg.InvalidValue, match="array of object"):
        g.submit(Shelf.put, 1, np.array([None]))
    with pytest.raises(cg.InvalidValue, match="surrogate"):
        g.submit(Shelf.put, 1, "\ud800")
    (circle := []).append(circle)
    with pytest.raises(cg.InvalidValue, match="contains itself"):
        g.submit(Shelf.put, 1, circle)
    with pytest.raises(cg.StepFailed, match=r"`thing`, in what travels from line \d+ of Shelf.carry, holds a object"):
        g.call(Shelf.carry)
    with pytest.raises(cg.StepFailed, match=r"self\.many has the key 99\.0, which would read back as 99"):
        g.call(Shelf.index, 99.0)
    for run, error in ((g.call, cg.StepFailed), (lambda method, *args: method(Shelf(), *args), cg.InvalidValue)):
        with pytest.raises(error, match="cannot be a key"):
            run(Shelf.get, [1])
        with pytest.raises(error, match="declared as dict, so it cannot take this Counter"):
            run(Shelf.replace, Counter())


@pytest.mark.parametrize(
    "node", [{"$class Shelf": []}, {"$os.system": ["true"]}, {"$array": ["O", [1], "A" * 12, True]}]
)
def test_a_record_builds_only_the_listed_types(g, node):
    with pytest.raises(cg.StepFailed, match=r"no type that|OBJECT array"):
        g.ask("shelf/0", {"call": "put", "args": [1, node]})
