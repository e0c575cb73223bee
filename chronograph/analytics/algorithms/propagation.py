"""Label propagation, as LDBC Graphalytics defines it."""

import re
from contextlib import closing

import numpy as np

from chronograph.analytics.algorithms.components import named
from chronograph.analytics.algorithms.inputs import Viewed, arrays_of, check_count
from chronograph.analytics.algorithms.sparse import both_ways, pack, run_starts, unpack
from chronograph.analytics.values import Values
from chronograph.history.progress import Bar

_is_integer = re.compile(r"-?[0-9]{1,100}").fullmatch


def label_propagation(x: Viewed, iterations: int = 10) -> Values[str]:
    """Each vertex's label, at first its own address, after all have taken their neighbours' commonest so many times.

    Each edge but a loop is a vote at both its ends. A tie goes to the least label, and keys that are whole numbers
    compare as numbers.
    """
    check_count("iterations", iterations)
    graph = arrays_of(x)
    keys = list(map(_order, graph.ids.to_pylist()))
    by_label = np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)
    label = np.argsort(by_label)
    proper = graph.source != graph.target
    listener, speaker = both_ways(graph.source[proper], graph.target[proper])
    with closing(Bar("Label propagation", iterations)) as bar:
        for done in range(iterations):
            votes = np.sort(pack(listener, label[speaker]))
            starts = run_starts(votes)
            vertex, candidate = unpack(votes[starts])
            firsts = run_starts(vertex)
            # The least of these has the most votes, and then the least label.
            _, winner = unpack(np.minimum.reduceat(pack(-np.diff(starts, append=len(votes)), candidate), firsts))
            if np.array_equal(label[vertex[firsts]], winner):
                break
            label[vertex[firsts]] = winner
            bar.show(done + 1)
    return named(graph.ids, by_label[label], "community")


def _order(address: str) -> tuple[str, bool, int]:
    """By kind, with whole numbers first. Addresses that tie keep the order of their text."""
    kind, _, key = address.partition("/")
    return (kind, False, int(key)) if _is_integer(key) else (kind, True, 0)
