"""Patches, against jsonpatch and the public conformance cases."""

import json

import jsonpatch
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chronograph.model.values import encode
from chronograph.wire.patches import diff, fold

KEYS = st.sampled_from(["a", "b", "c", "", "/", "~", "~1", "0", "-", "a/b"])
LEAVES = st.sampled_from([None, True, False, 0, 1, 1.0, -0.0, 2**70, "", "1", "\n\x00🦉"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(KEYS, inner), max_leaves=20)
DOCUMENTS = st.dictionaries(KEYS, VALUES)


@settings(max_examples=500)
@given(st.lists(DOCUMENTS, min_size=2, max_size=4))
def test_patches_fold_to_the_same_bytes(documents):
    """Equal bytes mean equal types and the same order of keys."""
    versions = list(map(encode, documents))
    assert fold(versions[0], map(diff, versions, versions[1:])) == versions[-1]
    assert diff(versions[0], versions[0]) == b"[]"


@given(st.lists(st.integers(0, 3), max_size=12), st.lists(st.integers(0, 3), max_size=12))
def test_lists(old, new):
    old, new = ({"items": [f"{item:050}" for item in items]} for items in (old, new))
    assert jsonpatch.apply_patch(old, json.loads(diff(encode(old), encode(new)))) == new


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state["items"].append(1),
        lambda state: state["items"].insert(500, -1),
        lambda state: state["items"].pop(0),
        lambda state: state["fields"].pop("7"),
        lambda state: state["fields"]["8"].update(deep=True),
    ],
)
def test_one_change_is_one_operation(change):
    state = {"items": list(range(1000)), "fields": {str(number): {"deep": 1} for number in range(1000)}}
    old = encode(state)
    change(state)
    assert len(json.loads(diff(old, encode(state)))) == 1


@pytest.mark.parametrize("file", ["tests.json", "spec_tests.json"])
def test_the_conformance_cases(data, file):
    cases = json.loads((data / "json-patch-tests" / file).read_text())
    cases = [case for case in cases if "expected" in case and not case.get("disabled")]
    assert len(cases) > 10
    for case in cases:
        old, new = encode(case["doc"]), encode(case["expected"])
        assert fold(old, [diff(old, new)]) == new, case
        assert json.loads(fold(old, [encode(case["patch"])])) == case["expected"], case
