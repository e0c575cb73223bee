"""How long a round takes, and how fast `examples/trending.py` answers under load.

    python -m benchmarks.epochs [rounds | trending] [--rate 32000] [--users 20000] [--seconds 10]

Everything runs in real Faust workers on a local broker. Each answer is checked against a batch computation.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Producer
from rich.progress import track
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import chronograph as cg
from benchmarks.broker import committing, warm_broker
from benchmarks.figures import spread
from benchmarks.processes import workers
from chronograph.log.reading import read
from chronograph.wire.commands import CLOSE
from chronograph.wire.records import header, partition_of
from examples import trending

RUNS = 5
TAGS = 1000
QUERIES_A_SECOND = 10

graph = cg.Graph("rounds", epoch_every=None)
RING = [
    next(address for key in count() if partition_of((address := f"ring/{key}").encode(), graph.partitions) == shard)
    for shard in range(graph.partitions)
]


@graph.behavior
def ring(v: cg.Vertex[dict[str, int]], last: int) -> None:
    """In each round, each shard takes a notification and sends a message to the shard opposite."""
    v.state["round"] = v.round
    if v.sender == v.id:
        v.send(RING[RING.index(v.id) - len(RING) // 2], last)
    elif v.round < last:
        v.notify(last)


def round_ms(g: cg.Connection, rounds: int) -> float:
    start = time.perf_counter()
    for address in RING:
        g.send(address, rounds)
    g.settle()
    elapsed = time.perf_counter() - start
    if g.get(RING) != [{"round": rounds}] * len(RING):
        raise SystemExit("the ring did not reach its last round")
    return elapsed / rounds * 1000


def measure_rounds(url: str) -> None:
    """Rounds and commits like theirs take turns, since the machine's speed drifts."""
    with graph.connect(url) as g, committing(url, "commits") as commit_ms:
        with workers(g, "benchmarks.epochs", 1):
            alone = [round_ms(g, 1000) for _ in track(range(RUNS + 1), "Looping", transient=True)][1:]
        with workers(g, "benchmarks.epochs", 2):
            turns = [
                (round_ms(g, 100), commit_ms(100, len(RING))) for _ in track(range(RUNS + 1), "Looping", transient=True)
            ]
    across, commits = zip(*turns[1:], strict=True)
    print(f"A round on {len(RING)} shards of one worker: {spread([ms * 1000 for ms in alone])} µs")
    print(f"A round across two workers: {spread(across)} ms")
    print(f"A commit, until another client has read it: {spread(commits)} ms")
    print(f"Commits' time a round: {statistics.median(across) / statistics.median(commits):.1f}")


def produce(url: str, topic: str, rate: int, users: int, stop: Event) -> None:
    """One record a mention, at a steady rate. A few hashtags are common. A tenth of the users form cliques."""
    settings: dict[str, Any] = {"partitioner": "murmur2_random", "enable.idempotence": True, "linger.ms": 30}
    settings |= {"bootstrap.servers": url.removeprefix("kafka://"), "queue.buffering.max.messages": 10**7}
    producer = Producer(settings)
    rng, share, start = np.random.default_rng(1), max(1, rate // 100), time.monotonic()
    weights, apart = 1 / np.arange(1, TAGS + 1), users // 100 * 10
    for sent in count(0, share):
        if stop.wait(max(0.0, start + sent / rate - time.monotonic())):
            break
        authors, tags = rng.integers(users, size=share), rng.choice(TAGS, share, p=weights / weights.sum())
        near, far = authors // 10 * 10 + rng.integers(10, size=share), rng.integers(apart, users, size=share)
        for author, other, tag in np.column_stack([authors, np.where(authors < apart, near, far), tags]).tolist():
            producer.produce(topic, b'{"type":"Mention","other":"%d","tag":"%04d"}' % (other, tag), b"user/%d" % author)
        producer.poll(0)
    producer.flush()


class Answer(NamedTuple):
    user: int
    trend: trending.Trend | None
    epochs: range
    """It must be that of one of these."""
    ms: float


def query(g: cg.Connection, user: int, fresh: bool, due: float) -> Answer:
    replies = g._open().replies
    least = replies.epoch + fresh
    trend = trending.trending(g, str(user), fresh)
    return Answer(user, trend, range(least, replies.epoch + 1), (time.monotonic() - due) * 1000)


def ask(g: cg.Connection, users: int, fresh: bool, seconds: float) -> list[Answer]:
    """Queries start on time whether or not earlier ones have ended, and are timed from then."""
    asked, start = [], time.monotonic()
    chosen = np.random.default_rng(fresh).integers(users, size=int(seconds * QUERIES_A_SECOND)).tolist()
    with ThreadPoolExecutor(32) as pool:
        for number, user in enumerate(track(chosen, "Querying", transient=True)):
            due = start + number / QUERIES_A_SECOND
            time.sleep(max(0.0, due - time.monotonic()))
            asked.append(pool.submit(query, g, user, fresh, due))
    return [future.result() for future in asked]


def logged_mentions(g: cg.Connection) -> Any:
    """Rows of (epoch, author, other, tag, milliseconds), by the markers among the commands."""
    stored, rows = g.stored(), []
    epochs, decode = [0] * stored.partitions, msgspec.json.Decoder(trending.Mention).decode
    for record in read(stored.log, stored.log.bounds(stored.places(stored.topics.commands))):
        shard = record.partition()
        if key := record.key():
            mention = decode(record.value() or b"")
            rows.append((epochs[shard], int(key[5:]), int(mention.other), int(mention.tag or 0), record.timestamp()[1]))
        else:
            epochs[shard] = max(epochs[shard], int(header(record, CLOSE) or b"") + 1)
    return np.array(rows)


def check(answers: list[Answer], mentions: Any, users: int) -> None:
    wrong = set(answers)
    for epoch in track(sorted({epoch for answer in answers for epoch in answer.epochs}), "Checking", transient=True):
        if not (concerned := [answer for answer in wrong if epoch in answer.epochs]):
            continue
        _, authors, others, tags, _ = mentions[mentions[:, 0] <= epoch].T
        edges = coo_array((np.ones(len(tags), bool), (authors, others)), (users, users))
        _, components = connected_components(edges, directed=False)
        for answer in concerned:
            uses = np.bincount(tags[components[authors] == components[answer.user]], minlength=TAGS)
            top = TAGS - 1 - uses[::-1].argmax()
            if answer.trend == ((f"{top:04}", uses[top]) if uses.any() else None):
                wrong.remove(answer)
    if wrong:
        raise SystemExit(f"{len(wrong)} answers are those of no epoch that they could be, such as {wrong.pop()}")


def measure_trending(url: str, rate: int, users: int, seconds: float) -> None:
    context = multiprocessing.get_context("spawn")
    with trending.graph.connect(url) as g:
        with workers(g, "examples.trending", 1):
            stop = context.Event()
            arguments = url, g.stored().topics.commands, rate, users, stop
            producer = context.Process(target=produce, args=arguments, daemon=True)
            producer.start()
            try:
                # At first every user is new and groups merge all the time, which takes several times the steps.
                for _ in track(range(int(seconds)), "Warming up", transient=True):
                    time.sleep(1)
                g.settle()
                answers = {fresh: ask(g, users, fresh, seconds) for fresh in (False, True)}
                lag = sum(shard.lag for shard in g.status())
            finally:
                stop.set()
                producer.join()
        if producer.exitcode:
            raise SystemExit("the producer failed")
        mentions = logged_mentions(g)
    check(answers[False] + answers[True], mentions, users)
    reached = len(mentions) / np.ptp(mentions[:, 4]) * 1000
    print(f"{len(mentions):,} mentions among {users:,} users, {reached:,.0f} a second; {lag:,} waited at the end")
    for fresh, found in answers.items():
        median, high = np.percentile([answer.ms for answer in found], (50, 95))
        sort = "fresh" if fresh else "stale"
        print(f"{len(found)} {sort} queries, all right: median {median:.0f} ms, 95th percentile {high:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="?", choices=("rounds", "trending"))
    parser.add_argument("--rate", type=int, default=32_000, help="mentions a second")
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=10.0, help="of warming up, and of each sort of query")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, warm_broker(Path(folder)) as kafka:
        if options.only != "trending":
            measure_rounds(kafka.url)
        if options.only != "rounds":
            measure_trending(kafka.url, options.rate, options.users, options.seconds)


if __name__ == "__main__":
    main()
