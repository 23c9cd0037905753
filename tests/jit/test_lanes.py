"""Both ways of writing an operation run on any processor, so both are checked here."""

import platform

import numba
import numpy as np
import pytest

from fusenode.jit.lane_access import load_pairs, load_shorts, store, store_pairs
from fusenode.jit.lanes import SHORT_LANES, multiply_high, multiply_pairs


def operate(x, y, levels, high, pairs, split, swapped):
    for row in range(len(x)):
        first, second = load_shorts(x, (row, 0)), load_shorts(y, (row, 0))
        store(high, (row, 0), multiply_high(first, second))
        store(pairs, (row, 0), multiply_pairs(first, second))
        even, odd = load_pairs(levels, (row, 0))
        store(split, (row, 0), even)
        store(split, (row, SHORT_LANES), odd)
        store_pairs(swapped, (row, 0), odd + 63, even - 64)


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_operations_that_depend_on_the_processor_agree_with_numpy(machine, monkeypatch):
    compiled = numba.njit(operate)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    random, rows = np.random.default_rng(0), 500
    x, y = random.integers(-32767, 32768, (2, rows, 16), np.int16)
    x[0, :4], y[0, :4] = (-32768, -32768, 32767, -1), (32767, -32767, 32767, 1)
    levels = random.integers(0, 256, (rows, 32), np.uint8)
    high, pairs = np.empty_like(x), np.empty((rows, 8), np.int32)
    split, swapped = np.empty((rows, 32), np.int16), np.empty_like(levels)
    compiled(x, y, levels, high, pairs, split, swapped)
    products, columns = x.astype(int) * y, levels.reshape(rows, 16, 2).astype(int)
    np.testing.assert_array_equal(high, products >> 16)
    np.testing.assert_array_equal(pairs, products[:, ::2] + products[:, 1::2])
    np.testing.assert_array_equal(split, np.hstack([columns[..., 0], columns[..., 1]]) << 7)
    np.testing.assert_array_equal(swapped, columns[..., ::-1].reshape(rows, 32))
