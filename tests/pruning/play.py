"""Random scripts for a graph of puppets, and every kind of question about it."""

import json
from datetime import UTC, datetime, timedelta

import chronograph as cg
from tests.history.world import puppet

VERTICES = [f"puppet/{number}" for number in range(9)]
UNBORN = "puppet/unborn"
EVERYONE = [*VERTICES, UNBORN]
DAY = datetime(2020, 1, 1, tzinfo=UTC)


def puppets(name="puppets", **options):
    graph = cg.Graph(name, **{"partitions": 2} | options)
    graph.behavior(puppet)
    graph.behavior(puppet, kind="twin")
    return graph


def second(number):
    return DAY + timedelta(seconds=number)


def script(rng, sends=True):
    """Its messages form one chain, so their order does not depend on the shards."""
    key, other = rng.choice("abc"), rng.choice(EVERYONE)
    lines = {
        ("set", key, rng.randrange(9)): 5,
        ("set", "large", "x" * 1500): 2,
        ("unset", "large"): 0.5,
        ("store", rng.choice(["t", "u"]), key, rng.randrange(9)): 3,
        ("drop", "t", key): 1,
        ("link", other, rng.choice(["", "l"])): 5,
        ("unlink", other): 1,
        ("become", "twin"): 0.5,
        ("timer", key, (), 9999): 0.5,
        ("fail",): 0.7,
    }
    chosen = [list(line) for line in rng.choices(list(lines), list(lines.values()), k=rng.randint(1, 3))]
    if rng.random() < 0.2:
        chosen.append(["link", other, "", {"weight": rng.randrange(9)}])
    if sends and rng.random() < 0.5:
        chosen.append(["send", rng.choice(VERTICES), script(rng)])
    return [["remove"]] if rng.random() < 0.07 else chosen


def play(rng, graphs, times):
    """The same commands for each connection, one for each event time. One vertex has steps and never lives."""
    for time in times:
        target, message = (UNBORN, [["fail"]]) if rng.random() < 0.05 else (rng.choice(VERTICES), script(rng))
        for g in graphs:
            g.send(target, message, time=second(time))
            g.settle(strict=False)


def table(view, query):
    return sorted(json.dumps(row, default=str) for row in view.sql(query).fetchall())


def shape(view):
    return table(view, "from edges"), view.count_edges(), view.count_vertices(), weights(view)


def weights(view):
    arrays = view._scope.arrays("count")
    return [column.tolist() for column in arrays[1:]]


def present(snapshot):
    """All that a snapshot says without listing steps."""
    return {
        "states": snapshot.states(EVERYONE),
        "tables": [table(snapshot, f"from {name}") for name in ("vertices", "puppet", "in_flight")],
        "shape": shape(snapshot),
    }


def mapped(snapshot):
    return snapshot.map_vertices(lambda v: [(v.id, (v.state, len(v.edges)))], lambda _, values: list(values))


def steps(history):
    return [(each.version, each.time, each.sender, each.command, each.patch, each.state) for each in history]


def past(snapshot, after=None):
    """Its steps in every form, but for each vertex only those after a version."""
    after = after or {}
    events = snapshot.sql("select vertex, version, sender, sender_version, command, patch from events").fetchall()
    folded = snapshot.fold_events("puppet", lambda old, new, acc: [*acc, (old, new)], [])
    commands = snapshot.fold_commands("puppet", lambda command, acc: [*acc, command], [])
    answers = {"events": sorted(row for row in events if row[1] > after.get(row[0], 0))}
    for address in EVERYONE:
        history = snapshot.history(address)
        kept = [step for step in history if step.version > after.get(address, 0)]
        good = slice(-count, None) if (count := sum(step.error is None for step in kept)) else slice(0)
        if not after:
            assert len(folded.get(address, [])) == len(commands.get(address, [])) == count
        own = history.fold_events(lambda old, new, acc: [*acc, (old, new)], [])
        cell = [(each.version, each.value) for each in history.cell("a") if each.version > after.get(address, 0)]
        answers[address] = steps(kept), folded.get(address, [])[good], commands.get(address, [])[good], own[good], cell
    return answers


def changes(diff):
    return list(diff.rows())


def watched(watch):
    """Each vertex's changes, in the order in which they came."""
    found = {}
    while some := watch.poll():
        for change in some:
            found.setdefault(change.vertex, []).append((change.version, change.state, change.edges))
    return found
