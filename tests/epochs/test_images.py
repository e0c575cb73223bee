"""A checkpoint copies little at a time, and is exact though steps go on."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chronograph.engine import image, overlay, shelf
from chronograph.engine.overlay import Overlay
from chronograph.engine.roster import Roster
from chronograph.engine.store import Store
from chronograph.model.definition import Definition
from chronograph.wire.steps import Change, TableEvent

KEYS = st.integers(0, 7)
EDITS = st.lists(st.tuples(KEYS, st.none() | st.integers()), max_size=8)


def edit(mapping, edits):
    for key, value in edits:
        if value is None:
            mapping.pop(key, None)
        else:
            mapping[key] = value


@given(st.dictionaries(KEYS, st.integers()), EDITS, st.lists(EDITS, max_size=8))
def test_an_overlay_is_a_dict_before_and_during_its_merge(start, first, later):
    plain, layered = dict(start), Overlay(dict(start))

    def change_both(edits):
        edit(plain, edits)
        edit(layered, edits)
        assert (list(layered.items()), len(layered), layered | {0: 0}) == (
            list(plain.items()),
            len(plain),
            plain | {0: 0},
        )
        assert list(reversed(layered)) == list(reversed(plain))
        assert [key in layered for key in range(8)] == [key in plain for key in range(8)]

    change_both(first)
    assert list(layered.base.items()) == list(start.items())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overlay, "_MERGE_ENTRIES", 1)
        for turn, _ in enumerate(layered.merge()):
            assert turn < 16
            change_both(later.pop() if later else [])
    assert list(layered.base.items()) == list(plain.items())


@pytest.mark.parametrize("given_up", [False, True])
def test_a_large_table_is_taken_as_of_one_moment_without_a_copy(monkeypatch, given_up):
    monkeypatch.setattr(image, "_PAGE_BYTES", 200)
    monkeypatch.setattr(image, "_COPIED_ENTRIES", 10)
    store, restored = (Store(Definition("g"), 0, 1) for _ in range(2))
    cell, roster = store.add_cell("big/a"), Roster(store.cells)
    table = store.table_of(cell, "t")
    table.update((str(key), b"0") for key in range(100))
    expected = dict(table)

    def step():
        cell.version += 1
        first, key = next(iter(expected)), f"new {cell.version}"
        events = [TableEvent("remove", "t", first), TableEvent("add", "t", key, b"1")]
        store.apply_change("big/a", cell, cell.version, Change(0, tables=events))
        store.add_cell(f"small/{cell.version}")
        del expected[first]
        expected[key] = b"1"

    for _ in zip(range(4 * given_up), image.pages(store, roster), strict=False):
        step()
    pages, addresses = image.pages(store, roster), list(store.cells)
    image.load(restored, next(pages))
    as_of, version = dict(expected), cell.version
    for page in pages:
        if page is not None:
            assert len(page) < 500
            image.load(restored, page)
        step()
    assert (list(restored.cells), restored.cells["big/a"].version) == (addresses, version)
    assert list(restored.cells["big/a"].extras.tables["t"].items()) == list(as_of.items())
    assert cell.extras.tables["t"] is table
    assert list(table.items()) == list(expected.items())


def test_a_loaded_hub_is_taken_as_of_one_moment_and_unpacked_a_little_at_a_time(monkeypatch):
    monkeypatch.setattr(image, "_PAGE_BYTES", 200)
    monkeypatch.setattr(shelf, "_UNPACKED_EDGES", 4)
    store, restored = (Store(Definition("g"), 0, 1) for _ in range(2))
    cell, loaded, unpacked = store.add_cell("hub/a"), shelf.Shelf(), []

    def load(targets, time):
        numbers = np.sort(loaded.target_numbers(pa.array([f"leaf/{each}" for each in targets])))
        keys, ones = shelf.edge_keys(np.int64(loaded.source_number(cell)), numbers), np.ones_like(numbers)
        loaded.add("", shelf.Tier(keys, ones, ones * time, np.full(len(keys), b"{}", object)))

    load(range(100), 1)
    load(range(95, 105), 2)
    monkeypatch.setattr(shelf, "pack", lambda count, time, props: unpacked.append(time) or time)
    for page in image.pages(store, Roster(store.cells)):
        image.load(restored, page)
        assert len(unpacked) < 10
        if unpacked:
            load(range(200), 3)
        unpacked.clear()
    edges = restored.cells["hub/a"].extras.edges
    assert (edges.size, edges.labels) == (105, {"": {f"leaf/{each}": 1 + (each >= 95) for each in range(105)}})
