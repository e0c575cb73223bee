"""Bulk commands made by hand, as another producer would."""

import numpy as np
import pyarrow as pa

from chronograph.wire.avro import FORMAT
from chronograph.wire.bulk import Bulk, Coded, pack_numbers


def coded(column):
    codes = {value: code for code, value in enumerate(dict.fromkeys(column))}
    return Coded.of(pa.array(list(codes)), np.array([codes[value] for value in column]))


def bulk(op, rows, load="load", first=0, label=""):
    """Each row is (vertex, time, body) and, for a link, its target."""
    vertex, time, body, *target = zip(*rows, strict=True)
    columns = coded(vertex), pack_numbers(np.array(time)), coded(body), *map(coded, target)
    return Bulk(FORMAT, load, first, len(rows), op, *columns, label=label)
