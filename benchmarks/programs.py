"""Each translated example against the same job written as behaviours.

    python benchmarks/programs.py [--data FOLDER] [--repeats 3] [--scale 1.0]

Both sides run in this process on the in-memory log, where no broker hides the cost of translation. Each job is timed
from its first command until it has settled, and the two sides must give the same answer.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from figures import spread

import chronograph as cg

sys.path.append(str(Path(__file__).parents[1]))

from examples import logistic, recommender, window_count
from examples.logistic import Logistic
from examples.recommender import Recommender
from examples.window_count import LINES, WindowCount, words

PARTS = 8
RATIOS = (1, 5), (1, 2), (1, 1), (2, 1), (5, 1)

by_hand = cg.Graph("by_hand", PARTS)


class Rate(cg.Message):
    film: int
    rating: float


class Recommend(cg.Message):
    pass


class Pair(cg.Message):
    film: int
    others: list[int]


class Score(cg.Message):
    request: str
    row: dict[int, float]


class Scores(cg.Message):
    request: str
    scores: dict[int, float]


@by_hand.behavior
def user(v: cg.Vertex[dict[str, Any]], msg: Rate | Recommend | Scores) -> None:
    row = v.table("ratings", float)
    match msg:
        case Rate(film, rating):
            if row and str(film) not in row:
                v.send(f"together/{int(v.key) % PARTS}", Pair(film, list(map(int, row))))
            row[str(film)] = rating
        case Recommend():
            question = Score(str(v.version), {int(film): rating for film, rating in row.items()})
            for part in range(PARTS):
                v.send(f"together/{part}", question)
        case Scores(request, scores):
            waiting = v.table("waiting", dict[int, float])
            waiting[f"{request} {v.sender}"] = scores
            names = [f"{request} together/{part}" for part in range(PARTS)]
            if all(name in waiting for name in names):
                v.state["best"] = list(map(list, recommender.best([waiting.pop(name) for name in names], 10)))


@by_hand.behavior
def together(v: cg.Vertex[dict[str, Any]], msg: Pair | Score) -> None:
    table = v.table("counts", dict[int, int])
    match msg:
        case Pair(film, others):
            for other in others:
                for one, two in ((film, other), (other, film)):
                    counts = table.setdefault(str(one), {})
                    counts[two] = counts.get(two, 0) + 1
        case Score(request, row):
            scores: dict[int, float] = {}
            for film, rating in row.items():
                for other, count in table.get(str(film), {}).items():
                    if other not in row:
                        scores[other] = scores.get(other, 0) + rating * count
            v.reply(Scores(request, scores))


@by_hand.behavior
def batches(v: cg.Vertex[dict[str, Any]], msg: dict[str, Any]) -> None:
    table = v.table("batches")
    if "batch" in msg:
        table[str(len(table))] = msg["batch"]
    else:
        rows = [(np.array(features), np.array(labels)) for features, labels in table.values()]
        total, count = logistic.gradient(np.array(msg["weights"]), rows)
        v.reply({"part": [total.tolist(), count]})


@by_hand.behavior
def model(v: cg.Vertex[dict[str, Any]], msg: dict[str, Any]) -> None:
    state = v.state
    if "passes" in msg:
        state.update(passes=msg["passes"], weights=[0.0] * (msg["width"] + 1), parts=[])
    else:
        state["parts"].append(msg["part"])
        if len(state["parts"]) < PARTS:
            return
        parts = [(np.array(total), count) for total, count in state["parts"]]
        weights, _ = logistic.descend(np.array(state["weights"]), parts, 2.0)
        state.update(passes=state["passes"] - 1, weights=weights.tolist(), parts=[])
    for part in range(PARTS if state["passes"] else 0):
        v.send(f"batches/{part}", {"weights": state["weights"]})


@by_hand.behavior
def window(v: cg.Vertex[dict[str, Any]], msg: str) -> None:
    counts = v.table("counts", int)
    for each, count in Counter(words(msg)).items():
        counts[each] = counts.get(each, 0) + count


@by_hand.behavior
def line(v: cg.Vertex[dict[str, Any]], msg: str) -> None:
    for each in words(msg):
        v.send(f"word/{each}", 1)


@by_hand.behavior
def word(v: cg.Vertex[dict[str, Any]], msg: int) -> None:
    v.state["count"] = v.state.get("count", 0) + msg


hopping = cg.Graph("hopping", PARTS)


@hopping.program
class ByWord:
    """The worst case: a cut for each word, and next to nothing to do between cuts."""

    counts = cg.Partitioned(int)

    def add(self, text: str) -> None:
        for each in words(text):
            self.counts[each] += 1


Job = Callable[[Any, bool], tuple[Callable[[], int], Callable[[], object]]]
"""`job(g, translated)` prepares, and returns the timed work, which counts its units, and a way to get its answer."""


def recommending(
    ratings: list[tuple[int, int, float]], ratio: tuple[int, int], size: int, g: Any, translated: bool
) -> Any:
    def rate(user: int, film: int, rating: float) -> None:
        g.submit(Recommender.rate, user, film, rating) if translated else g.send(f"user/{user}", Rate(film, rating))

    def recommend(user: int) -> None:
        g.submit(Recommender.recommend, user) if translated else g.send(f"user/{user}", Recommend())

    def work() -> int:
        rng, new = random.Random(0), iter(ratings[size:])
        for read in rng.choices((True, False), ratio, k=size):
            recommend(rng.choice(ratings[:size])[0]) if read else rate(*next(new))
        return size

    def answer() -> object:
        if translated:
            return list(map(list, g.call(Recommender.recommend, ratings[0][0])))
        recommend(ratings[0][0])
        g.settle()
        return g.get(f"user/{ratings[0][0]}")["best"]

    for rating in ratings[:size]:
        rate(*rating)
    return work, answer


def training(rows: logistic.Rows, passes: int, g: Any, translated: bool) -> Any:
    def work() -> int:
        g.submit(Logistic.train, "m", 30, passes) if translated else g.send("model/m", {"passes": passes, "width": 30})
        return passes

    def answer() -> object:
        if translated:
            return g.call(Logistic.predict, "m", rows[0]).tolist()
        return (logistic.probability(np.array(g.get("model/m")["weights"]), rows[0]) > 0.5).tolist()

    for number, batch in enumerate(logistic.batches(rows)):
        if translated:
            g.submit(Logistic.add, *batch)
        else:
            g.send(f"batches/{number % PARTS}", {"batch": [each.tolist() for each in batch]})
    return work, answer


def counting(lines: list[str], g: Any, translated: bool) -> Any:
    def work() -> int:
        for number, text in enumerate(lines):
            g.submit(WindowCount.add, number, text) if translated else g.send(f"window/{number // LINES}", text)
        return len(lines)

    return work, lambda: g.get("window_count_counts/1")["value"] if translated else g.get("window/1")["counts"]


def counting_by_word(lines: list[str], g: Any, translated: bool) -> Any:
    def work() -> int:
        for number, text in enumerate(lines):
            g.submit(ByWord.add, text) if translated else g.send(f"line/{number % PARTS}", text)
        return len(lines)

    return work, lambda: g.get("by_word_counts/the")["value"] if translated else g.get("word/the")["count"]


def measure(graph: cg.Graph, job: Job, clock: Callable[[], float]) -> tuple[float, object]:
    with graph.connect(":memory:") as g:
        work, answer = job(g, graph is not by_hand)
        g.settle()
        start = clock()
        units = work()
        g.settle()
        return units / (clock() - start), answer()


def jobs(data: Path, scale: float) -> list[tuple[str, cg.Graph, Job]]:
    ratings = recommender.ratings(str(data / "movielens-small" / "ratings.csv.gz"), 100)
    rows, _ = logistic.split(str(data / "wdbc" / "wdbc.data"))
    lines = window_count.read_lines(data / "alice" / "11-0.txt")
    size = min(int(600 * scale), len(ratings) // 2)
    return [
        *(
            (
                f"Recommender, {ratio[0]}:{ratio[1]} reads to writes: calls",
                recommender.graph,
                partial(recommending, ratings, ratio, size),
            )
            for ratio in RATIOS
        ),
        ("Logistic regression: passes", logistic.graph, partial(training, rows, int(300 * scale))),
        ("Windowed word count: lines", window_count.graph, partial(counting, lines * max(1, int(4 * scale)))),
        ("Word count with a vertex a word: lines", hopping, partial(counting_by_word, lines * max(1, int(scale)))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("CHRONOGRAPH_DATA"), help="the public data sets")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of each job")
    parser.add_argument("--cpu", action="store_true", help="go by processor time, as on a busy machine")
    arguments = parser.parse_args()
    if arguments.data is None:
        parser.error("pass --data, or set CHRONOGRAPH_DATA")
    clock = time.process_time if arguments.cpu else time.perf_counter
    print("| Job: what is counted a second | Translated | As behaviours | Ratio |\n|---|---|---|---|")
    for name, graph, job in jobs(arguments.data, arguments.scale):
        runs = [(measure(graph, job, clock), measure(by_hand, job, clock)) for _ in range(arguments.repeats)]
        if any(ours[1] != theirs[1] for ours, theirs in runs):
            raise SystemExit(f"error: the two sides disagree on {name}")
        ours, theirs = ([rate for rate, _ in side] for side in zip(*runs, strict=True))
        ratio = statistics.median(ours) / statistics.median(theirs)
        print(f"| {name} | {spread(ours)} | {spread(theirs)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
