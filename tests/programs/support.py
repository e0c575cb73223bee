"""Classes from text, and the comparison of plain Python with the graph."""

import linecache
from collections import Counter, defaultdict, deque
from itertools import count
from textwrap import dedent

import numpy as np

import chronograph as cg

_cells = count()


def define(graph, source, **names):
    """Run source as a notebook runs a cell: it is in `linecache`, and in no file. Returns its variables."""
    source, name = dedent(source).lstrip("\n"), f"<cell {next(_cells)}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    known = {"Counter": Counter, "defaultdict": defaultdict, "deque": deque, "np": np}
    variables = {"__name__": "cell", "cg": cg, "graph": graph, **known, **names}
    exec(compile(source, name, "exec"), variables)
    return variables


def agree(g, plain, name, *args, **kwargs):
    """By `repr`, which also tells types and orders apart."""
    found = g.call(getattr(type(plain), name), *args, **kwargs)
    assert repr(found) == repr(getattr(plain, name)(*args, **kwargs))
    return found
