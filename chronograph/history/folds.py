"""Folds over every vertex of a kind. DuckDB sorts the steps, out of core, and they stream past once."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from chronograph.history.database import literal
from chronograph.history.steps import fold_documents, fold_messages
from chronograph.history.streaming import stream
from chronograph.history.timeline import COLUMNS, Timeline
from chronograph.history.views import STEPS
from chronograph.model.addresses import check_text
from chronograph.model.errors import InvalidValue

if TYPE_CHECKING:
    from chronograph.history.moment import Moment

T = TypeVar("T")


def fold_events(moment: "Moment", kind: str, f: Callable[[Any, Any, T], T], initial: T) -> dict[str, T]:
    folded = {}
    for address, steps in groupby(_steps(moment, kind, COLUMNS), itemgetter(0)):
        _, errors, *columns = zip(*steps, strict=True)
        folded[address] = fold_documents(Timeline(*columns), errors, f, deepcopy(initial))
    return folded


def fold_commands(moment: "Moment", kind: str, f: Callable[[Any, T], T], initial: T) -> dict[str, T]:
    return {
        address: fold_messages(map(itemgetter(1, 2), steps), f, deepcopy(initial))
        for address, steps in groupby(_steps(moment, kind, ["command"]), itemgetter(0))
    }


def _steps(moment: "Moment", kind: str, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """(vertex, error, *columns), by vertex and version."""
    if b"/" in check_text(kind, "the kind"):
        raise InvalidValue(f"{kind!r} is no kind; to fold one vertex, use the folds of history({kind!r})")
    steps = f"{STEPS} where vertex >= {literal(kind + '/')} and vertex < {literal(kind + '0')}"  # "0" follows "/".
    ((total,),) = moment.sql(f"select count(*) from {steps}").fetchall()
    relation = moment.sql(f"select vertex, error, {', '.join(columns)} from {steps} order by vertex, version")
    return stream(relation, f"Folding the steps of {kind!r}", total)
