"""The examples' answers equal a batch computation over exactly the epochs concerned."""

import json
import random
from collections import Counter

import networkx as nx
import pytest

from chronograph.log.reading import read
from chronograph.wire.topics import TopicSpec
from examples import distinct_count, trending
from tests.support.workers import eventually, owners

USERS = [f"user {number}/é" for number in range(60)]


def draw_mentions(rng, count):
    return [(rng.choice(USERS), rng.choice(USERS), rng.choice([None, "", "a b", *"abc"])) for _ in range(count)]


def batch_trends(mentions):
    trends = dict.fromkeys(USERS)
    for component in nx.connected_components(nx.Graph([mention[:2] for mention in mentions])):
        uses = Counter(tag for author, _, tag in mentions if author in component and tag is not None)
        count, tag = max(((count, tag) for tag, count in uses.items()), default=(0, None))
        trends |= dict.fromkeys(component, (tag, count))
    return trends


def send(g, mentions):
    for author, other, tag in mentions:
        g.send(f"user/{author}", trending.Mention(other, tag))


@pytest.mark.parametrize(("seed", "size"), [(0, 5), (1, 12), (2, 40)])
def test_trending(monkeypatch, seed, size):
    monkeypatch.setattr(trending.graph, "epoch_every", None)
    rng, past = random.Random(seed), []
    with trending.graph.connect(":memory:") as g:
        for _ in range(6):
            stale = batch_trends(past)
            send(g, mentions := draw_mentions(rng, size))
            past += mentions
            g.get([f"user/{name}" for name in USERS])  # The open epoch has now taken steps.
            assert {name: trending.trending(g, name) for name in USERS} == stale
            name = rng.choice(USERS)
            assert trending.trending(g, name, fresh=True) == batch_trends(past)[name]


def words_by_epoch(g, rng, epochs, size):
    counts = Counter()
    for _ in range(epochs):
        words = [str(int(rng.paretovariate(0.5)) % 50) for _ in range(size)]
        for word in words:
            g.send(f"item/{word}", distinct_count.Seen())
        epoch = g.close_epoch()
        counts.update((epoch, word) for word in words)
    return counts


def assert_counted(distinct, counts, expected):
    assert sorted((record["epoch"], record["item"]) for record in distinct) == sorted(expected)
    assert sorted(((record["epoch"], record["item"]), record["count"]) for record in counts) == sorted(expected.items())


def emitted(g, topic):
    log = g.stored().log
    places = [(topic, 0)] if log.partition_counts([topic]) else []
    return [json.loads(record.value()) for record in read(log, log.bounds(places))]


def test_distinct_count():
    with distinct_count.graph.connect(":memory:") as g:
        g.ask("item/early", distinct_count.Seen())
        assert (emitted(g, "distinct"), emitted(g, "counts")) == ([{"epoch": 0, "item": "early"}], [])
        expected = words_by_epoch(g, random.Random(0), 20, 100) + Counter({(0, "early"): 1})
        g.settle()
        assert_counted(emitted(g, "distinct"), emitted(g, "counts"), expected)


def test_both_on_kafka_with_several_workers_and_a_kill(kafka, workers, tmp_path, name):
    """One graph has the behaviours of both, so that one kill serves."""
    source = f"""
import chronograph as cg
from examples import distinct_count, trending

graph = cg.Graph({name!r}, 4, ordered=True, epoch_every=None)
for behavior in distinct_count.item, trending.user, trending.tally, trending.group:
    graph.behavior(behavior)
"""
    (tmp_path / "both.py").write_text(source)
    exec(source, module := {})
    rng, past, expected = random.Random(0), [], Counter()
    with module["graph"].connect(kafka.url) as g:
        g.stored().log.create([TopicSpec(topic, "", 1, {}, False, {}) for topic in ("distinct", "counts")])
        started = [workers.process("both.py", kafka.url) for _ in range(2)]
        eventually(lambda: len(owners(g)) == 2)
        for number in range(12):
            send(g, mentions := draw_mentions(rng, 6))
            past += mentions
            expected += words_by_epoch(g, rng, 1, 200)
            if number == 8:
                eventually(lambda: len(emitted(g, "counts")) > 50)
                started[0].end()
        g.settle()
        assert_counted(emitted(g, "distinct"), emitted(g, "counts"), expected)
        send(g, draw_mentions(rng, 30))
        g.get([f"user/{name}" for name in USERS])
        assert {name: trending.trending(g, name) for name in USERS[::4]}.items() <= batch_trends(past).items()
