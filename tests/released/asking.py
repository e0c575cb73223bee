"""Asks stored graphs about their past, runs them on, and prints the answers: `asking URL NAME...`."""

from tests.released import clock  # isort: skip

import logging
import sys
import tempfile
from pathlib import Path

import msgspec

from tests.released import depot
from tests.released.depot import Deposit, Shop
from tests.support.workers import Workers, eventually

VIEWS = {
    "vertices": "id, kind, key, version, behavior, state",
    "edges": "source, target, label, props, count, epoch_us(time)",
    "events": "vertex, version, epoch_us(recorded_at), epoch_us(time), sender, sender_version, command, patch, error",
    "edge_events": "source, target, label, op, props, epoch_us(time), epoch_us(recorded_at)",
    "in_flight": "sender, target, message",
    "account": "key, cents, epoch_us(seen), tags",
    "shop_baskets": "key, value",
}
STEP = "version recorded_at time sender sender_version origin op command error patch state"
LETTER = "id status recorded_at cause error traceback vertex version sender partition offset key value headers"


def fields(items, names):
    """By name, so that a later release may add others."""
    return [{name: getattr(item, name) for name in names.split()} for item in items]


def rows(snapshot, view):
    return snapshot.sql(f"select {VIEWS[view]} from {view} order by all").fetchall()


def past(g):
    now = g.snapshot()
    answers = {view: rows(now, view) for view in VIEWS}
    for address in "account/ann", "puppet/large", "puppet/shelves", "puppet/orders", "courier/a", "note/gone":
        answers[f"history of {address}"] = fields(g.history(address), STEP)
    for saved in g.snapshots():
        answers[f"at {saved.name}"] = [rows(g.snapshot(saved.name), view) for view in ("vertices", "edges")]
    traces = [g.trace("puppet/caller", step.version) for step in g.history("puppet/caller")]
    return answers | {
        "states": g.get([row[0] for row in answers["vertices"]]),
        "causes": [fields(trace.known_causes, "vertex version command") for trace in traces],
        "snapshots": fields(g.snapshots(), "name at steps periodic"),
        "letters": fields(g.dead_letters(closed=True), LETTER),
        "control": fields(g.control_log(), "number at name details reason status result error"),
        "shards": fields(g.status(), "shard lag in_flight steps paused"),
        "lineage": g.lineage() and fields([g.lineage()], "original at steps ancestors made effects"),
        "horizon": g.horizon(),
    }


def future(g, scratch):
    """Only what depends on neither the moment nor the order of the new steps."""
    g.settle(strict=False)
    answers = {"repeat": g.ask("account/ann", Deposit(500), id="wages morning"), "early": g.get("puppet/alarm")}
    if g.lineage() is None:
        answers["recalled"] = eventually(lambda: depot.recalled)[0]
    answers["loaded again"] = depot.load(g, scratch / "stock.csv", "morning").loaded
    g.send("account/bob", Deposit(10**6), time=clock.START)
    g.settle(strict=False)
    if letters := [letter for letter in g.dead_letters() if letter.cause == "raised"]:
        g.resend(letters[:1])
    g.send("till/a", 100)
    g.send("puppet/morning", [])
    g.send("puppet/large", [["add", "edits"]])
    g.send("puppet/shelves", [["drop", "morning"]])
    g.put("crate/morning", {"weight": 100})
    g.put("note/gone", {"part": "night"})
    g.submit(Shop.buy, "ann", 7)
    g.settle(strict=False)
    answers["program"] = g.call(Shop.fetch, "ann", 7)
    clock.go_to(48)
    g.send("puppet/alarm", [["timer", "last", [["add", "last"]], 0]])
    eventually(lambda: "last" in g.get("puppet/alarm"), 60, "the last timer")
    g.settle(strict=False)
    now = g.snapshot()
    vertices = now.sql("select id, version, behavior, state from vertices where kind not in ('shop', 'backlog')")
    return answers | {
        "vertices": {id: [*rest, state and msgspec.json.decode(state)] for id, *rest, state in vertices.fetchall()},
        "edges": now.sql("select source, target, label, props, count from edges order by all").fetchall(),
        "in_flight": rows(now, "in_flight"),
        "letters": fields(g.dead_letters(closed=True), "status cause vertex"),
    }


class Warnings(logging.Handler):
    """A checkpoint that cannot be read changes no answer, and shows only here."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.seen = []

    def emit(self, record):
        if "checkpoint" in record.getMessage():
            self.seen.append(record.getMessage())


def main(url, *names):
    logging.getLogger("chronograph").addHandler(warnings := Warnings())
    answers = {}
    for name in names:
        graph = depot.graph.under(name)
        clock.go_to(1.9)
        depot.recalled.clear()
        with graph.connect(url, run=False) as g:
            answers[name] = {"past": past(g)}
        with tempfile.TemporaryDirectory() as scratch, Workers(Path(scratch)) as workers, graph.connect(url) as g:
            if not g.runs_here:
                workers.thread(graph, url)
            answers[name]["future"] = future(g, Path(scratch)) | {"warnings": warnings.seen}
    sys.stdout.buffer.write(msgspec.json.encode(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
