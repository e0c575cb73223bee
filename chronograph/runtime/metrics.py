"""A worker's Prometheus metrics, in prometheus-client's default registry, beside the application's own."""

from collections.abc import Mapping

from prometheus_client import Counter, Gauge, Histogram

from chronograph.engine.batch import Batch
from chronograph.log.protocol import Log
from chronograph.log.stored import WANTED_WORKERS, StoredGraph
from chronograph.runtime.observing import Glance, Observer
from chronograph.wire.records import Place
from chronograph.wire.topics import Topics

_GRAPH = ["graph"]
_STEPS = Counter("chronograph_steps", "Committed steps", _GRAPH)
_DEAD_LETTERS = Counter("chronograph_dead_letters", "Committed dead letters", _GRAPH)
_REJOINS = Counter("chronograph_rejoins", "Times that a failure made the worker join again and restore", _GRAPH)
_COMMITS = Histogram("chronograph_commit_seconds", "Time to write and commit a batch", _GRAPH)
_BATCHES = Histogram("chronograph_batch_steps", "Steps in a batch", _GRAPH, buckets=[4**n for n in range(10)])
_RESTORES = Histogram(
    "chronograph_restore_seconds",
    "Time from an assignment to running",
    _GRAPH,
    buckets=[0.1, 0.3, 1, 3, 10, 30, 100, 300],
)
_SHARDS = Gauge("chronograph_shards_owned", "Shards that run in this worker", _GRAPH)
_CALLS = Gauge("chronograph_pending_calls", "Calls of I/O vertices that wait or run", _GRAPH)
_REACHABLE = Gauge("chronograph_brokers_reachable", "1 if the brokers answered the last request for offsets", _GRAPH)
_WANTED = Gauge("chronograph_wanted_workers", "How many workers the scaling controller wants", _GRAPH)
_COMMAND_LAG = Gauge("chronograph_command_lag", "Offsets of commands not yet taken in", [*_GRAPH, "shard"])
_INGRESS_LAG = Gauge("chronograph_ingress_lag", "Offsets not yet taken in", [*_GRAPH, "topic", "partition"])


class Metrics(Observer):
    def __init__(self, graph: str) -> None:
        self._graph = graph
        self._commands = Topics(graph).commands
        self._stored: StoredGraph | None = None
        self._lagging: set[tuple[Gauge, tuple[object, ...]]] = set()
        for metric in (_STEPS, _DEAD_LETTERS, _REJOINS, _COMMITS, _BATCHES, _RESTORES, _SHARDS, _CALLS, _REACHABLE):
            metric.labels(graph)  # A series that starts at 0 shows its first rise.

    def committed(self, batch: Batch, seconds: float) -> None:
        _STEPS.labels(self._graph).inc(batch.steps)
        _DEAD_LETTERS.labels(self._graph).inc(len(batch.failures))
        _COMMITS.labels(self._graph).observe(seconds)
        if batch.steps:
            _BATCHES.labels(self._graph).observe(batch.steps)

    def restored(self, seconds: float) -> None:
        _RESTORES.labels(self._graph).observe(seconds)

    def rejoining(self) -> None:
        _REJOINS.labels(self._graph).inc()

    def measure(self, glance: Glance, log: Log) -> None:
        """Set the gauges. It asks the brokers, so a scrape need not, and raises if they do not answer."""
        _SHARDS.labels(self._graph).set(len(glance.commands))
        _CALLS.labels(self._graph).set(glance.pending_calls)
        positions = {(self._commands, shard): offset for shard, offset in glance.commands.items()} | glance.ingress
        lags: dict[Place, int] = {}
        reachable = False
        try:
            bounds = log.bounds(positions or [(self._commands, 0)], committed=True)
            lags, reachable = {place: max(0, bounds[place].end - at) for place, at in positions.items()}, True
        finally:
            _REACHABLE.labels(self._graph).set(reachable)
            self._show(lags)
        self._show_wanted(log)

    def _show_wanted(self, log: Log) -> None:
        """Every worker shows it, so the series outlives the one that decided."""
        self._stored = self._stored or StoredGraph(log, self._graph)
        if (wanted := self._stored.entries().get(WANTED_WORKERS)) is not None:
            _WANTED.labels(self._graph).set(wanted)

    def _show(self, lags: Mapping[Place, int]) -> None:
        """A partition that went to another worker leaves no series here, or a sum would count it twice."""
        before, self._lagging = self._lagging, set()
        for (topic, partition), lag in lags.items():
            gauge, place = (_COMMAND_LAG, []) if topic == self._commands else (_INGRESS_LAG, [topic])
            gauge.labels(self._graph, *place, partition).set(lag)
            self._lagging.add((gauge, (self._graph, *place, partition)))
        for gauge, labels in before - self._lagging:
            gauge.remove(*labels)
