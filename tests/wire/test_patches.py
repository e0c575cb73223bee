"""Patches, against jsonpatch and the public conformance cases."""

import json
import random

import jsonpatch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chronograph.model.values import encode
from chronograph.wire.patches import diff, fold

KEYS = ["a", "b", "c", "", "/", "~", "~1", "0", "-", "a/b"]
LEAVES = [None, True, False, 0, 1, 1.0, -0.0, 2**70, "", "1", "\n\x00🦉"]


def document(rng, depth=3):
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(7))}


def value(rng, depth):
    match rng.randrange(3) if depth else 0:
        case 0:
            return rng.choice(LEAVES)
        case 1:
            return [value(rng, depth - 1) for _ in range(rng.randrange(6))]
    return document(rng, depth)


def changed(rng, old):
    """Much of it stays, so that patches reach deep."""
    if isinstance(old, dict) and rng.random() < 0.8:
        kept = {key: changed(rng, item) for key, item in old.items() if rng.random() < 0.9}
        return kept | (document(rng, 1) if rng.random() < 0.3 else {})
    if isinstance(old, list) and rng.random() < 0.8:
        items = [changed(rng, item) for item in old if rng.random() < 0.9]
        items[(at := rng.randint(0, len(items))) : at] = rng.choices(LEAVES, k=rng.randrange(2))
        return items
    return old if rng.random() < 0.7 else value(rng, 1)


def test_patches_fold_to_the_same_bytes():
    """Equal bytes mean equal types and the same order of keys."""
    for seed in range(2000):
        rng = random.Random(seed)
        first = document(rng)
        second = {key: changed(rng, item) for key, item in first.items()}
        versions = list(map(encode, [first, second, document(rng)][: 2 + seed % 2]))
        assert fold(versions[0], map(diff, versions, versions[1:])) == versions[-1], seed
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
