import pickle
import sys

import numpy as np
import pyarrow as pa
import pytest

import chronograph as cg
from chronograph.algorithms import Hits, Values

PLAIN = {"n/d": 5, "n/b": 5, "n/a": 1, "n/c": 7}


@pytest.fixture(params=["dict", "arrays"])
def values(request):
    if request.param == "dict":
        return Values(PLAIN, "score")
    return Values.from_arrays(pa.array(list(PLAIN)), np.array(list(PLAIN.values())), "score")


def test_it_is_a_read_only_mapping_of_plain_values(values):
    assert values == PLAIN == pickle.loads(pickle.dumps(values))
    assert values != PLAIN | {"n/a": 2}
    assert list(zip(values, values.values(), strict=True)) == list(values.items()) == list(PLAIN.items())
    assert type(values["n/a"]) is int
    assert (len(values.values()), 7 in values.values(), values.get("n/z"), "n/z" in values) == (4, True, None, False)
    with pytest.raises(TypeError):
        values["n/a"] = 2


def test_top_breaks_ties_by_address(values):
    ranked = [("n/c", 7), ("n/b", 5), ("n/d", 5), ("n/a", 1)]
    assert [values.top(n) for n in range(6)] == [ranked[:n] for n in range(6)]
    with pytest.raises(cg.InvalidValue, match="0 or more"):
        values.top(-1)


def test_top_skips_none():
    assert Values({"n/a": None, "n/b": 0}).top() == [("n/b", 0)]


def test_fields():
    scores = Values.from_columns(pa.array(["n/a", "n/b"]), Hits, hub=np.array([1.0, 0]), authority=np.array([0, 1.0]))
    assert (scores.top(1), scores.top(1, by="authority")) == ([("n/a", (1, 0))], [("n/b", (0, 1))])
    assert list(scores.df().columns) == ["id", "hub", "authority"]
    with pytest.raises(cg.InvalidValue, match="hub, authority"):
        scores.top(by="rank")


def test_a_data_frame_is_a_copy(values):
    frame = values.df()
    assert frame.to_dict("list") == {"id": list(PLAIN), "score": list(PLAIN.values())}
    frame.loc[0, "score"] = 0
    assert values == PLAIN


def test_without_pandas(values, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(cg.ChronographError, match=r"chronograph\[notebooks\]"):
        values.df()


def test_displays_are_bounded_and_escaped():
    assert repr(Values({"n/a": 1})) == "Values({'n/a': 1})"
    many = Values({f"n/<b>{number}": "<script>" * 1000 for number in range(5000)})
    assert len(repr(many)) < 1000
    assert repr(many).endswith("... 4,995 more})")
    page = many._repr_html_()
    assert len(page) < 20_000
    assert "5,000 vertices" in page
    assert "<script>" not in page
