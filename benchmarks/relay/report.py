"""The results as lines and tables."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from rich import box
from rich.table import Table

from benchmarks.figures import spread
from benchmarks.relay.measures import MEASURES, MEDIAN, P99, RATE, Outcome

WORKERS = (1, 2)
_SPEEDS = (RATE, MEDIAN, P99)
_OURS, _IN_PYTHON = ("chronograph",), ("quix", "faust")
_PEERS = ("streams", "flink", *_IN_PYTHON)


@dataclass(frozen=True)
class Result:
    measure: str
    system: str
    workers: int
    commit_interval: int | None
    outcome: Outcome


@dataclass(frozen=True)
class Target:
    """A bound on Chronograph's best figure divided by the peers' best: a floor for rates, a ceiling for latencies."""

    measure: str
    figure: str
    bound: float
    workers: Collection[int] = (1,)
    peer_workers: Collection[int] = WORKERS
    peers: Collection[str] = _PEERS
    peer_measure: str | None = None


TARGETS = (
    Target("load", RATE, 2, workers=WORKERS),
    Target("latency-hops", MEDIAN, 1 / 4),
    Target("latency-hops", MEDIAN, 1 / 2, workers=(2,)),
    Target("backlog-hops", RATE, 2, peer_workers=(1,)),
    Target("backlog", RATE, 1, workers=(2,)),
    Target("backlog", RATE, 15, peer_workers=(1,), peers=_IN_PYTHON),
    Target("backlog-hops", RATE, 15, peer_workers=(1,), peers=_IN_PYTHON),
    Target("ask", MEDIAN, 2, peer_measure="latency"),
)


def setup(workers: int, commit_interval: int | None) -> str:
    return f"{workers} worker{'s' * (workers > 1)}" + ("" if commit_interval is None else f" at {commit_interval} ms")


def line(outcome: Outcome) -> str:
    figures = [f"{spread(outcome.values(figure))} {figure}" for figure in outcome.repeats[0]]
    return "; ".join(figures + ["fell behind"] * outcome.behind)


def tables(results: Sequence[Result], titles: Mapping[str, str]) -> Iterator[Table]:
    """Those that have rows. `titles` has each system's."""
    of_figures = ("Measure", "Workers", "Figure", *titles.values())
    of_targets = ("Measure", "Chronograph", "Best peer", "Ratio", "Target", "Met")
    for title, columns, rows in (
        ("Speed: median (lowest to highest), commit interval", of_figures, _figures(results, titles, speeds=True)),
        ("Costs", of_figures, _figures(results, titles, speeds=False)),
        ("Two workers against one", ("Measure", *titles.values()), _scaling(results, titles)),
        ("Targets", of_targets, _targets(results, titles)),
    ):
        table = Table(*columns, box=box.MARKDOWN, title=title, title_justify="left")
        for row in rows:
            table.add_row(*row)
        if table.rows:
            yield table


def _best(results: Sequence[Result], measure: str, systems: Collection[str], workers: Collection[int]) -> Result | None:
    found = (each for each in results if each.measure == measure and each.system in systems and each.workers in workers)
    return max(found, key=lambda each: each.outcome.merit, default=None)


def _figures(results: Sequence[Result], systems: Collection[str], speeds: bool) -> Iterator[list[str]]:
    for (key, measure), workers in product(MEASURES.items(), WORKERS):
        row = [_best(results, key, [system], [workers]) for system in systems]
        for figure in next((result.outcome.repeats[0] for result in row if result), ()):
            if (figure in _SPEEDS) == speeds:
                yield [measure.title, str(workers), figure, *(_cell(each, figure) if each else "" for each in row)]


def _cell(result: Result, figure: str) -> str:
    interval = [] if result.commit_interval is None or figure not in _SPEEDS else [f"{result.commit_interval} ms"]
    return ", ".join([spread(result.outcome.values(figure)), *interval] + ["fell behind"] * result.outcome.behind)


def _scaling(results: Sequence[Result], systems: Collection[str]) -> Iterator[list[str]]:
    for key, measure in MEASURES.items():
        pairs = [(_best(results, key, [system], [2]), _best(results, key, [system], [1])) for system in systems]
        if both := next(filter(all, pairs), None):
            figure = RATE if RATE in both[0].outcome.repeats[0] else MEDIAN
            yield [f"{measure.title}, {figure}", *(_ratio(*pair, figure) if all(pair) else "" for pair in pairs)]


def _targets(results: Sequence[Result], titles: Mapping[str, str]) -> Iterator[list[str]]:
    for target in TARGETS:
        ours = _best(results, target.measure, _OURS, target.workers)
        theirs = _best(results, target.peer_measure or target.measure, target.peers, target.peer_workers)
        if ours and theirs:
            figure, floor = target.figure, target.figure == RATE
            margin = ours.outcome.median(figure) - target.bound * theirs.outcome.median(figure)
            met = not ours.outcome.behind and (margin >= 0 if floor else margin <= 0)
            yield [
                f"{MEASURES[target.measure].title}, {figure}",
                setup(ours.workers, None),
                f"{titles[theirs.system]}, {setup(theirs.workers, theirs.commit_interval)}",
                _ratio(ours, theirs, figure),
                f"{'at least' if floor else 'at most'} {target.bound:g}",
                "unknown" if theirs.outcome.behind else "yes" if met else "NO",
            ]


def _ratio(above: Result, below: Result, figure: str) -> str:
    """Of the medians, with the lowest and highest of any two repeats."""
    if above.outcome.behind or below.outcome.behind:
        return "none: one fell behind"
    ratios = [a / b for a, b in product(above.outcome.values(figure), below.outcome.values(figure))]
    median = above.outcome.median(figure) / below.outcome.median(figure)
    return f"{median:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
