"""Loading and temporal analytics beside Raphtory, on MathOverflow and on a larger generated graph.

    python -m benchmarks.temporal [--scale 10] [--only degrees pagerank]

MathOverflow is read from $CHRONOGRAPH_DATA. Raphtory is installed, once, in an environment of its own.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.environments import python_with
from benchmarks.figures import spread
from benchmarks.relay.workload import BenchmarkError
from benchmarks.temporal import graphs
from benchmarks.temporal.graphs import EdgeList
from benchmarks.temporal.job import QUESTIONS, WINDOWS

_RAPHTORY = "0.17.0"
_TARGETS = {"degrees": 2, "pagerank": 2, "triangles": 2, "rolling": 2, "components": 1, "counts": 1}
_REPEAT_SECONDS = 3.0
"""No further process is started for a figure that has had this long."""
_SHARED_ROWS = 2_000_000
"""Raphtory is so slow to open more events than this that it does so once, and that time is added to each answer."""
_ROOT = Path(__file__).parents[2]

Run = dict[str, Any]


class Row(NamedTuple):
    title: str
    ours: list[float]
    theirs: list[float]
    target: int | None
    """The least that their time divided by ours should be."""
    unfinished: bool = False
    """Whether they were stopped, so that their time is a lower bound."""


class System:
    def __init__(self, module: str, python: str | Path, edges: EdgeList, folder: Path, repeats: int) -> None:
        self._command = [python, "-m", "benchmarks.temporal.job", module]
        self._edges = edges
        self._folder = folder / module
        self._repeats = repeats

    def runs(self, task: str, prepare: Callable[[], object] = lambda: None) -> list[Run]:
        runs, began = [], time.monotonic()
        while not runs or (len(runs) < self._repeats and time.monotonic() - began < _REPEAT_SECONDS):
            prepare()
            runs.append(self.run([task])[task])
        return runs

    def erase(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()

    def erase_cache(self) -> None:
        shutil.rmtree(self._folder / "cache", ignore_errors=True)

    def run(self, tasks: Sequence[str]) -> dict[str, Run]:
        task = ",".join(tasks)
        edges, output = self._edges, self._folder / "result.json"
        command = [*self._command, task, edges.path, self._folder / "store", str(edges.first), str(edges.last), output]
        # An installed package has its bytecode, so a checkout must be allowed to keep its own.
        variables = os.environ | {"CHRONOGRAPH_CACHE": str(self._folder / "cache"), "PYTHONDONTWRITEBYTECODE": ""}
        done = subprocess.run(command, cwd=_ROOT, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise BenchmarkError(f"{self._folder.name} failed at {task}:\n{done.stderr[-3000:]}")
        return json.loads(output.read_text())


def measure(ours: System, peer: System, questions: Sequence[str], open_once: bool) -> Iterator[Row]:
    yield Row("Load and save", *(_new(system.runs("load", system.erase)) for system in (ours, peer)), 1)
    cold = _new(ours.runs(questions[0], ours.erase_cache))
    together = peer.run(questions) if open_once else None
    for question in questions:
        title, target = QUESTIONS[question], _TARGETS[question]
        both = ours.runs(question), [together[question]] if together else peer.runs(question)
        theirs = both[1][0]["answer"]
        unfinished = question == "rolling" and len(theirs) < WINDOWS
        if not all(_same(run["answer"][: len(theirs)] if unfinished else run["answer"], theirs) for run in both[0]):
            raise BenchmarkError(f"The answers differ: {title}.")
        if question == questions[0]:
            yield Row(f"{title}, new process, no cache yet", cold, _new(both[1]), None)
        yield Row(f"{title}, new process", *map(_new, both), target, unfinished)
        warm = ([took for run in runs for took in run["warm"]] for runs in both)
        yield Row(f"{title}, warm", *warm, target, unfinished)


def _new(runs: Sequence[Run]) -> list[float]:
    return [run["new"] for run in runs]


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_same(value, theirs[key]) for key, value in ours.items())
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    return math.isclose(ours, theirs, rel_tol=1e-9) if isinstance(ours, float) else ours == theirs


def _cells(row: Row) -> list[str]:
    ratio = statistics.median(row.theirs) / statistics.median(row.ours)
    verdict = ["", ""] if row.target is None else [f"{row.target}x", "yes" if ratio >= row.target else "NO"]
    ours, theirs = (spread([took * 1000 for took in side]) for side in (row.ours, row.theirs))
    over = "over " * row.unfinished
    return [row.title, ours, over + theirs, f"{over}{ratio:.1f}x", *verdict]


def _edge_lists(scale: float, path: Path) -> Iterator[EdgeList]:
    data = os.environ.get("CHRONOGRAPH_DATA")
    if data and (Path(data) / graphs.MATHOVERFLOW).exists():
        yield graphs.mathoverflow(Path(data), path)
    else:
        print(f"Leaving out MathOverflow: set CHRONOGRAPH_DATA to a folder with {graphs.MATHOVERFLOW}", file=sys.stderr)
    if scale > 0:
        yield graphs.generated(scale, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--scale", type=float, default=10, help="the generated graph's size in MathOverflows; 0 for none"
    )
    parser.add_argument("--only", nargs="+", choices=QUESTIONS, default=list(QUESTIONS), help="the questions to ask")
    parser.add_argument("--repeats", type=int, default=3, help="the most processes for one figure")
    arguments = parser.parse_args()
    pythons = {"ours": sys.executable, "peer": python_with("raphtory", _RAPHTORY)}
    with tempfile.TemporaryDirectory() as scratch:
        for edges in _edge_lists(arguments.scale, Path(scratch) / "edges.csv"):
            systems = (System(*system, edges, Path(scratch), arguments.repeats) for system in pythons.items())
            columns = "Measure", "Chronograph", f"Raphtory {_RAPHTORY}", "Speed-up", "Target", "Met"
            caption = "Milliseconds: the median (lowest to highest). The answers were equal."
            table = Table(*columns, box=box.MARKDOWN, title=f"{edges.title}: {edges.rows:,} events", caption=caption)
            with Console(stderr=True).status(edges.title) as status:
                for row in measure(*systems, arguments.only, edges.rows > _SHARED_ROWS):
                    table.add_row(*_cells(row))
                    status.update(f"{edges.title}. Done: {row.title}")
            Console(width=140).print(table)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
