"""Views, in SQL and as arrays, against a model that replays the commands in the order of their times."""

import json
import random
from datetime import timedelta

import pytest

from chronograph.client.snapshot import Snapshot
from chronograph.model.times import to_datetime, to_micros
from chronograph.model.types import Link, Put, Remove, Unlink

ADDRESSES = ["puppet/a", "puppet/b", "puppet/é", "twin/a", "twin/b/c", "pup/a"]
LABELS = ["", "it's"]
BASE = 1_000_000


def at(tick):
    return to_datetime(0) + timedelta(milliseconds=BASE + tick)


def random_commands(rng, count, undoing):
    """(tick, source, actions). A step with several actions is a script; the few ticks make many ties."""

    def action():
        verb = rng.choices(["link", "unlink", "remove", "put"], [10, 3 * undoing, undoing, 1])[0]
        edge = [rng.choice(ADDRESSES), rng.choice(LABELS)]
        return {"link": [verb, *edge, {"w": rng.randrange(99)}], "unlink": [verb, *edge]}.get(verb, [verb])

    for _ in range(count):
        source = rng.choice(ADDRESSES[:-1])
        if rng.random() < 0.8:
            yield rng.randrange(12), source, [action()]
        else:
            script = [one for one in (action() for _ in range(4)) if one[0] in ("link", "unlink")]
            ending = rng.choice([[], [["fail"]], [["remove"]] * undoing])
            yield rng.randrange(12), source, [["set", "x", 1], *script, *ending]


def send(world, tick, source, actions):
    builtins = {"link": Link, "unlink": Unlink, "remove": Remove, "put": lambda: Put({"x": 1})}
    verb, *args = actions[0]
    world.send(source, builtins[verb](*args) if verb in builtins else actions, BASE + tick)


def replay(commands, undo):
    """The links that stand after these commands, in this order: (tick, source, target, label, props)."""
    links, gone = [], set()
    for tick, source, actions in commands:
        for verb, *args in [] if ["fail"] in actions else [["remove"]] if ["remove"] in actions else actions:
            if verb != "unlink":
                gone.discard(source)
            if verb == "link":
                links.append((tick, source, *args))
            elif verb == "unlink" and undo:
                links = [link for link in links if link[1:4] != (source, *args)]
            elif verb == "remove" and undo:
                links = [link for link in links if link[1] != source]
                gone.add(source)
    return [link for link in links if link[2] not in gone]


def grouped(links):
    edges = {}
    for tick, source, target, label, props in links:
        _, count, latest = edges.get((source, target, label), (None, 0, at(tick)))
        edges[source, target, label] = props, count + 1, max(latest, at(tick))
    return [(*edge, *facts) for edge, facts in sorted(edges.items())]


def check(view, links, contacts, vertices):
    edges = grouped(links)
    found = view.sql("from edges order by source, target, label").fetchall()
    assert [(*row[:3], json.loads(row[3]), *row[4:]) for row in found] == edges
    assert [id for (id,) in view.sql("select id from vertices order by id").fetchall()] == vertices
    assert (view.count_vertices(), view.count_edges()) == (len(vertices), len(edges))

    ids, source, target, counts = view._scope.arrays("count")
    assert ids.to_pylist() == vertices
    assert [(vertices[s], vertices[t], c) for s, t, c in zip(source, target, counts, strict=True)] == [
        (edge[0], edge[1], edge[4]) for edge in edges
    ]
    assert view._scope.arrays("w").weight.tolist() == [edge[3]["w"] for edge in edges]

    contacts = sorted((to_micros(at(tick)), source, target) for tick, source, target, *_ in contacts)
    ids, source, target, time = view._scope.contacts()
    assert list(zip(time, ids.take(source).to_pylist(), ids.take(target).to_pylist(), strict=True)) == contacts
    query = "select epoch_us(time), source, target from edge_events where op = 'link' order by all"
    assert view.sql(query).fetchall() == contacts


def check_random_view(rng, snapshot, commands):
    view, start, end, alive_at, kinds, labels, by_time = (
        snapshot,
        -1,
        99,
        None,
        {"puppet", "twin", "pup"},
        LABELS,
        False,
    )
    for verb in rng.choices(["as_of", "window", "kind", "label"], [3, 2, 1, 1], k=rng.randrange(1, 4)):
        by_time |= verb in ("as_of", "window")
        if verb == "as_of":
            tick = rng.randrange(13)
            view, alive_at = view.as_of(at(tick)), tick if alive_at is None else min(tick, alive_at)
        elif verb == "window":
            first, last = sorted(rng.choices(range(-1, 14), k=2))
            view, start, end = view.window(at(first), at(last)), max(start, first), min(end, last)
        elif verb == "kind":
            chosen = rng.sample(["puppet", "twin", "pup"], 2)
            view, kinds = view.subgraph(kind=chosen), kinds & set(chosen)
        else:
            label = rng.choice(LABELS)
            view, labels = view.subgraph(label=label), [label] if label in labels else []

    def kept(links):
        links = [link for link in links if start <= link[0] < end and link[3] in labels]
        return [link for link in links if {link[1].split("/")[0], link[2].split("/")[0]} <= kinds]

    known = sorted((one for one in commands if alive_at is None or one[0] <= alive_at), key=lambda one: one[0])
    links = kept(replay(known, undo=alive_at is not None) if by_time else replay(commands, undo=True))
    vertices = sorted({end for link in links for end in link[1:3]})
    if not by_time:
        vertices = [id for id in ids_of(snapshot) if id.split("/")[0] in kinds]
    check(view, links, kept(replay(known, undo=False)), vertices)


def ids_of(snapshot):
    return sorted(id for (id,) in snapshot.sql("select id from vertices").fetchall())


@pytest.mark.parametrize("seed", range(4))
def test_views_match_the_model(world, seed, request):
    if seed % 2:
        request.getfixturevalue("eager")
    rng, commands, snapshots = random.Random(seed), [], []
    for count in 25, 60:
        for command in random_commands(rng, count, undoing=seed > 0):
            commands.append(command)
            send(world, *command)
        snapshots.append((Snapshot(world.run()), list(commands)))
    for snapshot, known in snapshots:  # By now the first one's segments hold later steps too.
        check(snapshot, replay(known, undo=True), replay(known, undo=False), ids_of(snapshot))
        for _ in range(4):
            check_random_view(rng, snapshot, known)
        for tick in range(12):
            expected = grouped(replay(sorted((one for one in known if one[0] <= tick), key=lambda one: one[0]), True))
            assert snapshot.as_of(at(tick))._scope.arrays("count").weight.tolist() == [edge[4] for edge in expected]
