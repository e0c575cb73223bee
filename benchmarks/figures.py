"""Repeated measurements as cells of a table."""

import statistics
from collections.abc import Sequence


def spread(values: Sequence[float]) -> str:
    """The median and, of several, the lowest and highest."""
    median, low, high = map(_rounded, (statistics.median(values), min(values), max(values)))
    return f"{median} ({low} to {high})" if len(values) > 1 else median


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
