"""The results as tables."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from rich import box
from rich.table import Table

from benchmarks.relay.measures import MEASURES, MEDIAN, RATE, Figures


@dataclass(frozen=True)
class Result:
    commit_interval: int | None
    repeats: list[Figures]

    def median(self, figure: str) -> float:
        return statistics.median(repeat[figure] for repeat in self.repeats)

    @property
    def merit(self) -> float:
        """Higher is better."""
        return self.median(RATE) if RATE in self.repeats[0] else -self.median(MEDIAN)


# By measure and system.
Results = Mapping[tuple[str, str], Result]


@dataclass(frozen=True)
class Target:
    """A bound on Chronograph's figure divided by a peer's: a floor for rates, a ceiling for latencies."""

    measure: str
    figure: str
    peer: str
    peer_measure: str
    bound: float


TARGETS = (
    Target("backlog", RATE, "quix", "backlog", 10),
    Target("backlog-hops", RATE, "streams", "backlog-hops", 1),
    Target("latency-hops", MEDIAN, "streams", "latency-hops", 1 / 3),
    Target("ask", MEDIAN, "streams", "latency", 2),
)


def figures_table(results: Results, titles: Mapping[str, str]) -> Table:
    caption = "The median of the repeats, (lowest to highest), and a peer's commit interval."
    table = Table("Measure", "Figure", *titles.values(), box=box.MARKDOWN, caption=caption)
    for key, measure in MEASURES.items():
        row = [results.get((key, system)) for system in titles]
        for figure in next((result.repeats[0] for result in row if result), ()):
            table.add_row(measure.title, figure, *(_cell(result, figure) if result else "" for result in row))
    return table


def targets_table(results: Results, titles: Mapping[str, str]) -> Table:
    table = Table("Measure", "Chronograph against", "Ratio", "Target", "Met", box=box.MARKDOWN)
    for target in TARGETS:
        ours, theirs = results.get((target.measure, "chronograph")), results.get((target.peer_measure, target.peer))
        if ours and theirs:
            ratio = ours.median(target.figure) / theirs.median(target.figure)
            floor = target.figure == RATE
            met = ratio >= target.bound if floor else ratio <= target.bound
            bound = f"{'at least' if floor else 'at most'} {target.bound:.2f}"
            measure = f"{MEASURES[target.measure].title}, {target.figure}"
            table.add_row(measure, titles[target.peer], f"{ratio:.2f}", bound, "yes" if met else "NO")
    return table


def _cell(result: Result, figure: str) -> str:
    values = [repeat[figure] for repeat in result.repeats]
    median, low, high = (
        f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
        for value in (result.median(figure), min(values), max(values))
    )
    interval = "" if result.commit_interval is None else f", {result.commit_interval} ms"
    return f"{median} ({low} to {high}){interval}"
