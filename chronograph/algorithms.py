"""Graph algorithms. Each takes a snapshot or a view, and returns a mapping from address to value."""

from chronograph.analytics.algorithms.brandes import betweenness
from chronograph.analytics.algorithms.components import strong_components, weak_components
from chronograph.analytics.algorithms.cores import degrees, k_core
from chronograph.analytics.algorithms.modularity import louvain
from chronograph.analytics.algorithms.paths import bfs, shortest_paths
from chronograph.analytics.algorithms.propagation import label_propagation
from chronograph.analytics.algorithms.ranking import Hits, NotConverged, hits, pagerank
from chronograph.analytics.algorithms.temporal import Arrival, temporal_reach
from chronograph.analytics.algorithms.wedges import clustering, triangles
from chronograph.analytics.values import Values

__all__ = [
    "Arrival",
    "Hits",
    "NotConverged",
    "Values",
    "betweenness",
    "bfs",
    "clustering",
    "degrees",
    "hits",
    "k_core",
    "label_propagation",
    "louvain",
    "pagerank",
    "shortest_paths",
    "strong_components",
    "temporal_reach",
    "triangles",
    "weak_components",
]
