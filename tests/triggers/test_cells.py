"""A field's versions, read by version, event time and recording time."""

from datetime import timedelta

import pytest

import chronograph as cg
from chronograph.history.timeline import TableView


def test_a_cell_lists_its_changes_and_is_read_three_ways(shop, g, at):
    node = at("node")
    g.put(node, {"other": 1}, time="2024-01-01")
    g.put(node, {"box": {"size": 1}}, time="2024-01-10")
    g.put(node, {"box": {"size": 1, "color": "red"}}, time="2024-01-11")
    g.settle()
    g.put(node, {"box": {"size": True}}, time="2024-01-05")
    shop.send(node, lambda v: [v.state.clear(), 1 / 0])
    g.settle(strict=False)
    g.send(node, cg.Remove(), time="2024-02-01")
    g.settle()
    history = g.history(node)
    cell = history.cell("box.size")
    assert [(each.version, each.time.day, each.value) for each in cell] == [(2, 10, 1), (4, 5, True), (6, 1, None)]
    assert (cell[-1], cell[1:2], list(cell.df().columns)) == (cell[2], [cell[1]], list(cell[0]._fields))
    assert repr([cell.at(version) for version in range(7)]) == repr([None, None, 1, 1, True, True, None])
    days = "01-04", "01-05", "01-09", "01-10", "02-01"
    assert repr([cell.at(time=f"2024-{day}") for day in days]) == repr([None, True, True, 1, None])
    fourth, tick = history[3].recorded_at, timedelta(microseconds=1)
    moments = history[0].recorded_at - tick, fourth - tick, fourth
    assert repr([cell.at(recorded_at=moment) for moment in moments]) == repr([None, 1, True])


def test_cells_of_tables_and_of_large_states(shop, g, at):
    def step(v):
        v.state |= {"padding": "x" * 3000, "half": v.version // 2}
        v.table("t").update({str(n): {"n": n * v.version} for n in range(100)})

    for _ in range(4):
        shop.send(at("node"), step)
    g.settle()
    history = g.history(at("node"))
    assert [(each.version, each.value) for each in history.cell("half")] == [(1, 0), (2, 1), (4, 2)]
    assert [each.value for each in history.cell("t.2.n")] == [2, 4, 6, 8]
    assert len(history.cell(("t", "0"))) == 1
    assert history.cell("t").at(2) == {str(n): {"n": 2 * n} for n in range(100)}


def test_a_truth_value_differs_from_a_number_at_any_depth(g, at):
    written = [{"ok": 1}, {"ok": True}, {"ok": 0}, {"ok": False}]
    for value in written:
        g.put(at("node"), {"box": value})
    g.settle()
    assert repr([each.value for each in g.history(at("node")).cell("box")]) == repr(written)


def test_the_changes_of_a_large_table_are_found_without_reading_it(shop, g, at, monkeypatch):
    for step in (
        lambda v: v.table("t").update(dict.fromkeys(map(str, range(100)), 0)),
        lambda v: v.table("other").update(a=1),
        lambda v: v.table("t").update({"7": 0}),
        lambda v: v.table("t").update({"7": 1}),
        lambda v: v.remove(),
    ):
        shop.send(at("node"), step)
    g.settle()
    cell = g.history(at("node")).cell("t")
    with monkeypatch.context() as patch:
        patch.delattr(TableView, "_entries")
        assert len(cell) == 3
    assert [each.version for each in cell] == [1, 4, 5]


def test_mistakes(shop, g, at):
    g.put(at("node"), {"n": 1})
    g.settle()
    cell = g.history(at("node")).cell("n")
    for call, words in [
        (cell.at, "give one of"),
        (lambda: cell.at(1, time="2024-01-01"), "give one of"),
        (lambda: cell.at("2024-01-01"), "pass a time as time="),
        (lambda: cell.at(2), "has no version 2; it has taken 1 step"),
        (lambda: g.history(at("node")).cell(""), "names no field"),
    ]:
        with pytest.raises(cg.ChronographError, match=words):
            call()
    nothing = g.history(at("node", "absent")).cell("n")
    assert (list(nothing), nothing.at(time="2024-01-01"), nothing.at(recorded_at="2024-01-01")) == ([], None, None)
