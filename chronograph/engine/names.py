"""Numbers for texts, given out a column at a time: a hash table in arrays, with linear probing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from chronograph.wire.arrays import contents, from_numpy, to_numpy
from chronograph.wire.bulk import Numbers
from chronograph.wire.hashing import hashes

_FREE = -1


class Names:
    def __init__(self) -> None:
        self._count = 0
        self._text = np.empty(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._hashes = np.empty(0, np.int64)
        self._slots = np.full(1, _FREE, np.int32)

    def texts(self, numbers: Numbers) -> pa.Array:
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._text)]
        return pa.Array.from_buffers(pa.large_string(), self._count, buffers).take(from_numpy(numbers))

    def numbers(self, texts: pa.Array) -> Numbers:
        """The texts MUST be distinct."""
        codes = hashes(texts)
        numbers = self._find(texts, codes)
        if len(new := np.flatnonzero(numbers == _FREE)):
            numbers[new] = np.arange(self._count, self._count + len(new))
            self._add(texts.take(from_numpy(new)), codes[new])
        return numbers

    def _find(self, texts: pa.Array, codes: Numbers) -> Numbers:
        numbers, rows, places = np.full(len(codes), _FREE), np.arange(len(codes)), codes
        while len(rows):
            met = self._slots[places & len(self._slots) - 1].astype(np.int64)
            rows, places, met = (each[met != _FREE] for each in (rows, places, met))
            same = self._hashes[met] == codes[rows]
            if same.any():
                same[same.copy()] = to_numpy(pc.equal(self.texts(met[same]), texts.take(from_numpy(rows[same]))))
                numbers[rows[same]] = met[same]
            rows, places = rows[~same], places[~same] + 1
        return numbers

    def _add(self, texts: pa.Array, codes: Numbers) -> None:
        first, end = self._count, int(self._offsets[self._count])
        self._text = _extended(self._text, end, np.frombuffer(contents(texts), np.uint8))
        self._offsets = _extended(self._offsets, first + 1, end + np.cumsum(to_numpy(pc.binary_length(texts))))
        self._hashes = _extended(self._hashes, first, codes)
        self._count += len(codes)
        if 3 * self._count > len(self._slots):
            self._slots, first = np.full(1 << (4 * self._count).bit_length(), _FREE, np.int32), 0
        numbers = np.arange(first, self._count)
        places = self._hashes[numbers]
        while len(numbers):  # Of those that want one free slot, one gets it. The rest try the next.
            places = places & len(self._slots) - 1
            free = self._slots[places] == _FREE
            self._slots[places[free]] = numbers[free]
            waiting = self._slots[places] != numbers
            numbers, places = numbers[waiting], places[waiting] + 1


def _extended(array: np.ndarray, used: int, more: np.ndarray) -> np.ndarray:
    """It doubles when it is full."""
    if used + len(more) > len(array):
        array = np.concatenate([array[:used], np.empty(used + len(more), array.dtype)])
    array[used : used + len(more)] = more
    return array
