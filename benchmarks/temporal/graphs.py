"""The two graphs, as CSV files of source, target and time. Ids are text, and times are epoch seconds."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

MATHOVERFLOW = Path("snap-sx-mathoverflow", "sx-mathoverflow.txt.gz")
"""SNAP's sx-mathoverflow (Paranjape, Benson and Leskovec, 2017), under `$CHRONOGRAPH_DATA`."""
_VERTICES, _PAIRS, _EVENTS, _FIRST, _LAST = 24_818, 239_978, 506_550, 1_254_192_988, 1_457_262_355

Numbers = NDArray[np.int64]


class EdgeList(NamedTuple):
    title: str
    path: Path
    rows: int
    first: int
    last: int


def mathoverflow(data: Path, path: Path) -> EdgeList:
    options = csv.ReadOptions(autogenerate_column_names=True), csv.ParseOptions(delimiter=" ")
    table = csv.read_csv(data / MATHOVERFLOW, *options)
    return _write("MathOverflow", path, *(column.to_numpy() for column in table.columns))


def generated(scale: float, path: Path) -> EdgeList:
    """So many times MathOverflow's vertices, pairs and events, over its years, with skewed degrees and in no order."""
    rng = np.random.default_rng(5)
    vertices, pairs, events = (int(scale * count) for count in (_VERTICES, _PAIRS, _EVENTS))
    popularity = (np.arange(vertices) + 50.0) ** -0.75
    ends = rng.permutation(vertices)[rng.choice(vertices, (2, pairs), p=popularity / popularity.sum())]
    chosen = rng.permutation(np.concatenate([np.arange(pairs), rng.integers(pairs, size=events - pairs)]))
    return _write(f"Generated, {scale:g} times its size", path, *ends[:, chosen], rng.integers(_FIRST, _LAST, events))


def _write(title: str, path: Path, source: Numbers, target: Numbers, time: Numbers) -> EdgeList:
    ends = [pc.binary_join_element_wise("u", pa.array(end).cast(pa.string()), "") for end in (source, target)]
    options = csv.WriteOptions(quoting_style="none", quoting_header="none")
    csv.write_csv(pa.table([*ends, time], ["source", "target", "time"]), path, options)
    return EdgeList(title, path, len(time), int(time.min()), int(time.max()))
