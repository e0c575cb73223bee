from xml.etree import ElementTree

import chronograph as cg
from chronograph.history.display import ROWS_SHOWN

MARKUP = "<script>&\x00"


def test_every_result_shows_as_bounded_escaped_html_and_as_a_data_frame():
    address = f"{MARKUP}/{MARKUP}"
    with cg.connect("shown", ":memory:") as g:
        g.put(address, {})
        g.settle()
        before = g.snapshot()
        for number in range(50):
            before.save(f"{MARKUP}{number}")
            g.put(address, {MARKUP: MARKUP * 100 * number})
            g.put(f"{MARKUP}{number}/a", {})
        g.settle()
        now = g.snapshot()
        results = {"snapshot": now, "history": g.history(address), "diff": now.diff(before)}
        results |= {"saved": g.snapshots(), "trace": g.trace(address)}
        for name, result in results.items():
            page = result._repr_html_()
            assert "<script" not in page and "&lt;script&gt;" in page and len(page) < 40_000
            rows = len(ElementTree.fromstring(page).findall("table/tbody/tr"))
            total = {"saved": 50, "trace": 1}.get(name, 51)
            assert (rows, len(result.df())) == (min(total, ROWS_SHOWN), total)
            assert (f"{total - rows} more" in page) == (total > rows)
