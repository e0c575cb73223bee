"""Histories whose states, commands and properties are tens of kilobytes or more."""

import pyarrow as pa
import pytest

from chronograph.history import files
from chronograph.model.limits import MIB

from .world import World


def test_row_groups_are_cut_by_count_and_where_rows_are_wide_by_bytes() -> None:
    narrow = pa.table({"text": ["x" * 100] * 2500})
    assert [len(group) for group in files.row_groups(narrow, 1000)] == [1000, 1000, 500]
    mixed = pa.concat_tables([narrow, pa.table({"text": ["y" * MIB] * 20 + ["z" * 9 * MIB]}), narrow])
    groups = files.row_groups(mixed, 1000)
    assert pa.concat_tables(groups).equals(mixed)
    assert [len(group) for group in groups if group.nbytes > 8 * MIB] == [1]


def test_wide_steps_beyond_the_memory_limit_answer(stored: World, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CHRONOGRAPH_MEMORY_LIMIT", "32MB")
    monkeypatch.setattr(files, "_GROUP_BYTES", 2 * MIB)
    steps, text = 100, "x" * 400_000
    for step in range(steps):
        stored.send("puppet/wide", [["set", "text", f"{step:03}{text}"]])
    stored.send("puppet/wide", [["unset", "text"]])
    stored.send("puppet/wide", [["set", "small", 1]])
    stored.settle()
    snapshot = stored.archive.snapshot()

    def values(query: str) -> list[object]:
        return sorted(value for (value,) in snapshot.sql(query).fetchall())

    assert values("select count(*) from events where command like '%xxx%'") == [steps]
    assert values("""select regexp_extract(patch, '"(...)xxx', 1) from events where version <= 100""") == [
        f"{step:03}" for step in range(steps)
    ]
    assert values("select patch from events where version > 100") == [
        '[{"op":"add","path":"/small","value":1}]',
        '[{"op":"remove","path":"/text"}]',
    ]
