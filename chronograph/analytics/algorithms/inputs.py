"""What an algorithm is given: a snapshot or view, a source, options. Each is checked before the work starts."""

import reprlib
from bisect import bisect_left
from numbers import Integral, Real
from typing import Protocol

import numpy as np
import pyarrow as pa

from chronograph.history.scope import Scope, scope_of
from chronograph.history.topology import Arrays
from chronograph.model.addresses import check_address
from chronograph.model.errors import InvalidValue, NotFound


class Viewed(Protocol):
    """A snapshot or a view."""

    _scope: Scope


def arrays_of(x: Viewed, weight: str | None = None, *, positive: bool = False) -> Arrays:
    """The graph's arrays, with weights of 0 or more, or with `positive` above 0."""
    graph = scope_of(x).arrays(weight)
    if graph.weight is not None:
        unfit = np.flatnonzero(~(np.isfinite(graph.weight) & (graph.weight > 0 if positive else graph.weight >= 0)))
        if len(unfit):
            source, target = (graph.ids[int(ends[unfit[0]])].as_py() for ends in (graph.source, graph.target))
            raise InvalidValue(
                f"this algorithm needs weights {'above 0' if positive else 'of 0 or more'}, but the edge from {source} "
                f"to {target} has {weight} = {graph.weight[unfit[0]]:g}; weigh by another property, or by none"
            )
    return graph


def number_of(ids: pa.Array, address: str) -> int:
    check_address(address)
    number = bisect_left(ids, address, key=lambda found: found.as_py())
    if number == len(ids) or ids[number].as_py() != address:
        raise NotFound(f"there is no vertex {address!r} in this snapshot or view; `vertices` in its SQL lists them")
    return number


def check_count(name: str, value: object, least: int = 0) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InvalidValue(f"{name} must be a whole number, {least} or more, not {reprlib.repr(value)}")


def check_between(name: str, value: object, least: float, most: float) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise InvalidValue(f"{name} must be a number from {least:g} to {most:g}, not {reprlib.repr(value)}")
