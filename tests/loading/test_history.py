"""A load leaves what the same rows would leave as single commands."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import chronograph as cg
from chronograph.engine import linking, names
from chronograph.gateway.files import spool
from chronograph.runtime import checkpoints
from chronograph.wire.commands import BULK, OP
from tests.loading.bulks import bulk

START = datetime(2020, 1, 1, tzinfo=UTC)
KEYS = ["a", "b", "c", "d", "007", 'q"uo,te', "é\n/"]
ADDRESSES = [f"{kind}/{key}" for kind in ("typed", "plain", "bare") for key in KEYS]
QUERIES = [
    "select vertex, version, time, sender, command, patch, error from events",
    "select source, target, label, op, props, time from edge_events",
    "select * from edges",
    "select * from vertices",
]


class Old(cg.State):
    n: int | str = 0
    text: str = ""


class New(cg.State):
    n: int = 0
    text: str = ""
    added: bool = True


def make(state):
    graph = cg.Graph("twin", partitions=2)

    def look(v, msg):
        if "link" in msg:
            v.link(msg["link"], props={"by": "step"})
            v.table("linked")[msg["link"]] = 1
        v.reply(sorted([edge.target, edge.label, edge.props, edge.count, str(edge.time)] for edge in v.edges))

    @graph.behavior
    def typed(v: cg.Vertex[state], msg):
        look(v, msg)

    graph.behavior(look, kind="plain")
    return graph


def act(rng, g, load):
    time = START + timedelta(microseconds=rng.randrange(-(10**9), 10**9))
    vertex, other, label = rng.choice(ADDRESSES), rng.choice(ADDRESSES), rng.choice(("", "", "l"))
    match rng.choices(("load", "link", "unlink", "remove", "step", "misfit", "large"), (9, 2, 2, 3, 3, 1, 0.4))[0]:
        case "load":
            kind, target_kind = rng.choices(("typed", "plain", "bare"), k=2)
            rows = [
                (rng.choice(KEYS), rng.choice(KEYS), time + timedelta(seconds=rng.randrange(-9, 9)), weight)
                for weight in rng.choices((None, None, 1.5, 2.0), k=rng.choice((1, 5, 40)))
            ]
            if load:
                table = pa.table(dict(zip("stwx", map(list, zip(*rows, strict=True)), strict=True)))
                try:
                    g.load(table, "s", "t", "w", kind, target_kind=target_kind, label=label, again=True)
                except cg.StepsFailed:
                    return
            for source, target, when, weight in () if load else rows:
                g.link(f"{kind}/{source}", f"{target_kind}/{target}", label, weight and {"x": weight}, when)
        case "link":
            g.link(vertex, other, label, time=time)
        case "unlink":
            g.unlink(vertex, other, label, time)
        case "remove":
            g.remove(vertex, time)
        case "step":
            g.send(vertex, {"link": other}, time)
        case "misfit":
            g.put(f"typed/{rng.choice(KEYS)}", {"n": "no number"}, time)
        case "large":
            g.put(vertex, {"text": "x" * 2000}, time)


def live_edges(g):
    found = {}
    for address in ADDRESSES[: 2 * len(KEYS)]:
        try:
            found[address] = g.ask(address, {}, time=START)
        except cg.StepFailed:
            found[address] = None
    return found


def play(seed, path, load):
    """Each connection restores from the log, or from checkpoints. The last has a type that some states do not fit."""
    rng = random.Random(seed)
    for state in (Old, Old, New):
        with make(state).connect(path) as g:
            for _ in range(14):
                act(rng, g, load)
            g.settle(strict=False)
    with make(New).connect(path) as g:
        edges, snapshot = live_edges(g), g.snapshot()
        steps = [(s.version, s.op, s.time, s.command, s.state, s.error) for s in snapshot.history("typed/a")]
        letters = Counter((letter.vertex, letter.version, letter.error, letter.value) for letter in g.dead_letters())
        return edges, steps, letters, *(Counter(snapshot.sql(query).fetchall()) for query in QUERIES)


@pytest.mark.parametrize("seed", range(6))
def test_a_load_is_its_links(seed, tmp_path, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(spool, "PIECE_ROWS", 16)
    if seed % 2:
        monkeypatch.setattr(checkpoints, "is_due", lambda replica: replica.logged > 2500)
    ways, run = Counter(), linking.run

    def counted(*arguments):
        links = run(*arguments)
        ways[links is not None] += 1
        return links

    monkeypatch.setattr(linking, "run", counted)
    assert play(seed, tmp_path / "loaded", True) == play(seed, tmp_path / "linked", False)
    assert ways[True] > 5


@pytest.mark.parametrize("collide", [False, True])
def test_each_text_keeps_one_number(collide, monkeypatch):
    if collide:
        monkeypatch.setattr(names, "hashes", lambda texts: np.array([len(text) % 3 for text in texts.to_pylist()]))
    rng, table, known = random.Random(0), names.Names(), {}
    for _ in range(12):
        texts = list(dict.fromkeys("x" * rng.randrange(20) + "é" * rng.randrange(9) for _ in range(40)))
        numbers = table.numbers(pa.array(texts))
        assert numbers.tolist() == [known.setdefault(text, len(known)) for text in texts]
        assert table.texts(numbers).to_pylist() == texts


def produce(g, value, shard=0):
    graph = g.stored(create=True)
    graph.log.append(graph.topics.commands, shard, value, b"node/a", [(OP, BULK.encode())])


def test_rows_are_taken_once_and_in_order_however_they_are_cut(connect, name):
    g = connect(cg.Graph(name, partitions=3))
    rows = [(f"node/{number % 5}", number, "", f"node/{number}") for number in range(1200)]
    for start, stop in ((0, 10), (0, 10), (700, 1200), (5, 700), (600, 1200)):
        produce(g, bulk("link", rows[start:stop], first=start).encode())
    with pytest.raises(cg.StepsFailed, match="the rows 10 to 699 of this load never arrived"):
        g.settle()
    found = g.snapshot().sql("select epoch_us(time) from events order by vertex, version").fetchall()
    assert [time for (time,) in found] == sorted(range(1200), key=lambda number: number % 5)


def test_a_damaged_bulk_command_is_a_dead_letter_or_valid_history(tmp_path):
    rng, graph = random.Random(1), cg.Graph("fuzzed", partitions=1)
    rows = [("n/a", 1, '{"w":1}', "n/b"), ("n/b", 2, "", "n/a"), ("n/a", 3, '{"w": [2]}', "n/b")]
    with graph.connect(tmp_path / "g") as g:
        for number in range(1500):
            op = rng.choice(("link", "link", "put"))
            share = rows[: rng.randint(2, 3)] if op == "link" else [row[:3] for row in rows]
            data = bytearray(bulk(op, share, f"{number:04}").encode())
            for _ in range(rng.randint(1, 2)):
                data[rng.randrange(len(data))] = rng.choice((0, 1, 2, 255, 47, 34, rng.randrange(256)))
            produce(g, bytes(data))
        g.settle(strict=False)
        assert sum("no valid bulk command" in letter.error for letter in g.dead_letters()) > 500
        before = [Counter(g.snapshot().sql(query).fetchall()) for query in QUERIES]
        assert min(map(len, before)) > 1
        state = g.get("n/a")
    with graph.connect(tmp_path / "g") as g:
        assert g.get("n/a") == state


def test_a_small_record_cannot_stand_for_endless_history():
    with cg.Graph("g", partitions=1).connect(":memory:") as g:
        produce(g, bulk("link", [("n/a", 0, '{"x":"%s"}' % ("x" * 100_000), "n/b")] * 1000).encode())
        with pytest.raises(cg.StepsFailed, match="more than the limit of 64 MiB"):
            g.settle()
