"""Word count on Kafka, which grows from two partitions to three under load, and loses a worker during the move.

    python examples/wordcount_rescale.py ANY.txt

It starts three workers and, without --url, a broker, which needs the extra [broker]. It reads the text to them again
and again, and then checks that each count is exact, that the commonest words' histories have every step, and that an
older snapshot is as it was.
"""

import argparse
import os
import re
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from threading import Event

import chronograph as cg
from chronograph.broker import LocalKafka

graph = cg.Graph("wordcount", partitions=2)

LINES_A_SECOND = 500
HISTORIES = 12


class Word(cg.State):
    count: int = 0


def words_of(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower())


@graph.behavior
def line(v: cg.Vertex, text: str) -> None:
    for each in words_of(text):
        v.send(f"word/{each}", None)


@graph.behavior
def word(v: cg.Vertex[Word], msg: None) -> None:
    v.state.count += 1


@graph.operation
class GrowAndKill(cg.Operation):
    """What `g.rescale(3)` does, and an accident at the worst moment.

    `complete` runs when all shards stand at the cut, and the move starts as it returns. So the others send their
    vertices to a dead worker, and wait for its own, until its shard has a new owner.
    """

    workers: list[int]
    blocking = True

    def partitions_needed(self) -> int:
        return 3

    def at_shard(self, shard: cg.Shard) -> int:
        shard.spread()
        return os.getpid()

    def complete(self, pids: list[int]) -> int:
        victim = next(pid for pid in pids if pid != os.getpid() and pid in self.workers)
        with suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        return pids.index(victim)


@graph.operation
class Words(cg.Operation):
    def at_shard(self, shard: cg.Shard) -> int:
        return sum(1 for _ in shard.addresses("word"))


def read_out(g, lines: list[str], enough: Event) -> Counter[str]:
    """Send line after line until told to stop, and return the words that were sent."""
    sent: Counter[str] = Counter()
    for number, text in cycle(enumerate(lines, 1)):
        if enough.wait(1 / LINES_A_SECOND):
            break
        g.send(f"line/{number}", text)
        sent.update(words_of(text))
    return sent


def counts(snapshot) -> dict[str, int]:
    return dict(snapshot.sql("select key, count from word").fetchall())


def has_whole_history(g, key: str, count: int) -> bool:
    steps = [(step.version, step.state["count"]) for step in g.history(f"word/{key}")]
    return steps == [(number, number) for number in range(1, count + 1)]


def check(holds: bool, claim: str) -> None:
    if not holds:
        raise SystemExit(f"error: it is not true that {claim}")
    print(f"Checked: {claim}.")


def run(url: str, lines: list[str]) -> None:
    with graph.connect(url, timeout=120) as g, cg.controllers.LocalWorkers(__file__, url) as workers:
        if len(g.status()) != 2 or any(shard.steps or shard.lag for shard in g.status()):
            raise SystemExit(f"error: {url} has a graph named {graph.name!r} already; leave out --url")
        print("Starting three workers, of which one has no shard yet.", flush=True)
        while len({shard.owner for shard in g.status()} - {None}) < 2:
            workers.keep(3)
            time.sleep(0.2)

        with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
            stack.callback((enough := Event()).set)
            reading = pool.submit(read_out, g, lines, enough)
            time.sleep(1)
            g.settle()
            older = g.snapshot()
            older.save("two-partitions")
            counted = counts(older)
            print(f"Different words on each shard: {g.control(Words)}. Growing, while lines keep coming.", flush=True)
            shard = g.control(GrowAndKill(workers.pids), reason="the example")
            print(f"The worker of shard {shard} was killed during the move, and another ended it.")
            print(f"Different words on each shard: {g.control(Words)}.", flush=True)
            g.settle()  # From here on this connection sends over three partitions.
            time.sleep(0.5)
        sent = reading.result()
        g.settle()

        check(counts(g.snapshot()) == sent, f"the counts of all {sent.total():,} words are exact")
        check(counts(g.snapshot("two-partitions")) == counted, "the snapshot from before is as it was")
        whole = all(has_whole_history(g, each, count) for each, count in sent.most_common(HISTORIES))
        check(whole, "the commonest words' histories have every step once")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path, help="a text in UTF-8")
    parser.add_argument("--url", help="kafka://host:port of a broker that has no graph named wordcount")
    arguments = parser.parse_args()
    lines = [text for text in arguments.path.read_text("utf-8-sig").splitlines() if words_of(text)]
    if not lines:
        parser.error(f"{arguments.path} has no words")
    if arguments.url and not arguments.url.startswith("kafka://"):
        parser.error("several workers need Kafka; give --url as kafka://host:port")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        run(arguments.url or stack.enter_context(LocalKafka(folder)).url, lines)


if __name__ == "__main__":
    try:
        main()
    except (cg.ChronographError, OSError, UnicodeDecodeError) as error:
        raise SystemExit(f"error: {error}") from None
