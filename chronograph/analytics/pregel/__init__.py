"""Pregel: a function runs at each vertex, in supersteps, on a private copy of a snapshot or a view."""

from chronograph.analytics.pregel.run import Run
from chronograph.analytics.pregel.vertex import PregelVertex

__all__ = ["PregelVertex", "Run"]
