"""What each system is asked, and the process that times it. Only the standard library is used: the peer runs it too.

A system is a module with `load(file, store)`, `opened(store)` and, for each question, a function of the opened graph
and the `Times`. That does the work, and returns a function that turns the result into plain values, off the clock.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

QUESTIONS = {
    "degrees": "Degrees as of a time",
    "pagerank": "PageRank",
    "triangles": "Triangles",
    "rolling": "20 rolling PageRanks",
    "components": "Components",
    "counts": "Edge counts",
}
WINDOWS = 20
ITERATIONS = 20

_WARM_RUNS, _WARM_SECONDS = 5, 1.0
_SLOW_SECONDS = 4.0
"""An answer that takes longer is not asked for again. Its time, less imports and opening, stands for the warm one."""


class Times(NamedTuple):
    """Of the first and the last event, in seconds."""

    first: int
    last: int

    @property
    def middle(self) -> int:
        return (self.first + self.last) // 2

    @property
    def size(self) -> int:
        """Of each of the windows, which together hold every event."""
        return (self.last - self.first) // WINDOWS + 1


def main(system: str, tasks: str, file: str, store: str, first: str, last: str, output: str) -> None:
    began = time.perf_counter()
    module = importlib.import_module(f"benchmarks.temporal.{system}")
    if tasks == "load":
        results = {"load": {"new": module.load(file, store)}}
    else:
        with module.opened(store) as graph:
            opening, times = time.perf_counter() - began, Times(int(first), int(last))
            results = {task: _timed(partial(getattr(module, task), graph, times), opening) for task in tasks.split(",")}
    Path(output).write_text(json.dumps(results))
    os._exit(0)  # Freeing a large graph takes seconds that nobody measures.


def _timed(ask: Callable[[], Callable[[], object]], opening: float) -> dict[str, object]:
    began = time.perf_counter()
    plain = ask()
    took = time.perf_counter() - began
    warm = [took] if took > _SLOW_SECONDS else []
    while len(warm) < _WARM_RUNS and sum(warm) < _WARM_SECONDS:
        began = time.perf_counter()
        ask()
        warm.append(time.perf_counter() - began)
    return {"new": opening + took, "warm": warm, "answer": plain()}


if __name__ == "__main__":
    main(*sys.argv[1:])
