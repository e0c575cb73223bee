"""Writes a release's sample: its file of graphs, and the answers that the release itself gives about them.

Run it in an unpacked release, with this folder copied into its `tests`: `python -m tests.released.make FOLDER`.
"""

from tests.released import clock  # isort: skip

import json
import lzma
import os
import sqlite3
import sys
import tempfile
import traceback
from contextlib import closing
from pathlib import Path

import chronograph as cg
from tests.released import depot
from tests.released.depot import Deposit, Shop, Transfer
from tests.released.sample import ANSWERS, GRAPHS, unpack, visit
from tests.support.workers import ROOT, eventually

FILE, LIVE = "depot.chronograph", "live.chronograph"
DAY = 86_400


def work(g, part):
    """One of each sort of step. It leaves timers, ids and dead letters behind."""
    g.ask("account/ann", Deposit(500), id=f"wages {part}")
    g.send("account/ann", Transfer("account/bob", 30), time="2024-04-02T12:00:00Z")
    for cents in 10**6, 10**7, 10**8:
        g.send("account/bob", Transfer("account/cy", cents))
    g.stored().log.append(g.stored().topics.commands, 0, b"{no json", b"account/ann")
    g.stored().log.append(depot.ORDERS, 0, json.dumps(part).encode())
    g.send("puppet/large", [["set", "text", f"{part} é\n" * 300]])
    for _ in range(3):
        g.send("puppet/large", [["add", "edits"]])
    g.send("puppet/shelves", [["store", part, {"jars": [1, 2.5, None]}], ["store", "spare", 1]])
    g.send("puppet/shelves", [["drop", "spare"], ["emit", "depot-alerts", part], ["spawn", "puppet", {"by": part}]])
    g.send("puppet/alarm", [["timer", name, [["add", name]], DAY] for name in (part, "never")])
    g.send("puppet/alarm", [["cancel", "never"], ["timer", "now", [["add", "now"]], 0]])
    g.send("puppet/caller", [["send", "courier/a", "answered"], ["notify", [["add", "notified"]]]])
    g.send(f"puppet/{part}", [["retire"]])
    g.send("till/a", 100)
    g.put(f"crate/{part}", {"weight": len(part)})
    g.link(f"crate/{part}", "truck/a")
    for target in "bay/1", "bay/2":
        g.link("puppet/shelves", target, part, {"since": part})
    g.unlink("puppet/shelves", "bay/2", part)
    g.put("note/gone", {"part": part})
    g.remove("note/gone")
    for customer in "ann", "bob":
        g.submit(Shop.buy, customer, 7)
    eventually(lambda: "now" in (g.get("puppet/alarm") or {}))
    g.settle(strict=False)
    depot.load(g, Path("stock.csv"), part)
    letters = [letter for letter in g.dead_letters() if letter.cause == "raised"]
    g.resend(letters[-1:], msg=Deposit(1))
    g.discard(letters[-2:-1])
    g.settle(strict=False)
    g.snapshot().save(part)


def write(name, prune):
    clock.go_to(0.5)
    with depot.first.under(name).connect(LIVE) as g:
        g.send("account/ann", 3)
    clock.go_to(1.5)
    depot.recalled.clear()
    with depot.graph.under(name).connect(LIVE) as g:
        eventually(lambda: g.snapshots() and depot.recalled and g.get("backlog/source") == {"cursor": 3})
        g.set("fee", 10)
        work(g, "morning")
        g.switch("till", 2)
        for shard in 0, 1:
            g.move(f"relay/{shard}", shard)
        g.move("puppet/shelves", 1)
        g.move("puppet/shelves", 0)
        g.pause()
        g.resume()
        g.rescale(3)
        work(g, "noon")
        if prune:
            g.delete_snapshot("morning")
            g.prune(before="noon", periodic=True)
        else:
            g.replay("depot-replay", since="morning", graph=depot.graph, run=False).close()
        work(g, "evening")

        depot.held.set()
        g.send("puppet/caller", [["send", "courier/a", "late"], ["notify", [["add", "notified"]]]])
        g.send("relay/0", "relay/1")
        eventually(lambda: g.get("courier/a").get("pending") and g.get("relay/1") is not None)
        g.checkpoint()
        g.ask("puppet/large", [["add", "edits"]])
        if not prune:
            g.branch("depot-branch", effects=True, run=False).close()
        with closing(sqlite3.connect(LIVE)) as live, closing(sqlite3.connect(FILE)) as copy:
            live.backup(copy)
        depot.held.clear()
    os.replace(FILE, LIVE)
    with cg.connect(name, LIVE) as g:
        g.send("puppet/goal", [["add", "waited"]])
        g.stored().log.append(depot.ORDERS, 0, b'"waited"')


def main(folder):
    describe = traceback.StackSummary.format_frame_summary  # Dead letters would hold this machine's paths.
    traceback.StackSummary.format_frame_summary = lambda *args, **more: describe(*args, **more).replace(f"{ROOT}/", "")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["CHRONOGRAPH_CACHE"] = scratch
        write("depot", prune=False)
        write("depot-pruned", prune=True)
        with closing(sqlite3.connect(LIVE)) as live:
            live.execute("vacuum")
        (folder / GRAPHS).write_bytes(lzma.compress(Path(LIVE).read_bytes()))
        answers = visit(unpack(folder, Path(scratch)), ["depot", "depot-pruned", "depot-branch", "depot-replay"])
        (folder / ANSWERS).write_bytes(lzma.compress(json.dumps(answers).encode()))


if __name__ == "__main__":
    assert Path(cg.__file__).is_relative_to(ROOT), "the installed Chronograph hides this release"
    main(Path(sys.argv[1]).absolute())
