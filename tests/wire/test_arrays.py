import numpy as np
import pytest

from chronograph.wire.arrays import stable_order


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("count", [0, 1, 2000])
def test_rows_are_ordered_by_each_key_in_turn_and_stably(dtype, count):
    rng, limits = np.random.default_rng(count), np.iinfo(dtype)
    spread = rng.integers(limits.min, limits.max, 20, dtype)
    first = rng.choice(np.append(spread, np.array([limits.min, limits.max, 0, 1], dtype)), count)
    second = rng.choice([-1, 0, 2**16 - 1, 2**16], count)
    rows = list(zip(first.tolist(), second.tolist(), strict=True))
    assert stable_order(first, second).tolist() == sorted(range(count), key=rows.__getitem__)
