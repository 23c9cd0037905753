"""The filter over time, against its equations."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusenode.imaging.fusion.estimation import temporal_filter
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.kernels import Bands
from fusenode.jit.planes import plane
from tests.imaging.fusion.scenes import SEEDS, SHAPES, as_plane, texture


def stored(levels):
    return as_plane(np.rint(128 * levels).reshape(len(levels), -1, 2).swapaxes(1, 2), np.int16)


def restored(last):
    return last.swapaxes(1, 2).reshape(len(last), -1) / 128


@given(SHAPES, st.floats(0.5, 0.9), SEEDS)
def test_steady_is_a_kalman_step_with_a_limit(cells, most, seed):
    random, (rows, columns) = np.random.default_rng(seed), cells
    y = random.integers(60, 200, (4 * rows, 4 * columns))
    moves = np.kron(random.choice([1, 4, 40], cells), np.ones((4, 4)))
    last = stored(y + moves * random.uniform(-1, 1, y.shape))
    change, u, noise = restored(last) - y, random.random(cells), random.uniform(1, 9, cells)
    picture, shares, variance = as_plane(y, np.uint8), as_plane(u), plane(cells)
    scratch = plane((1, 2 * columns), np.int16)
    temporal_filter.filter_picture(
        0, 1, picture, as_plane(noise), most, 0, last, shares, scratch, variance
    )

    r = FUSION.level_noise_overlap * noise
    squared_change = np.square(change).reshape(rows, 4, columns, 4)[:, 1:3].mean((1, 3))
    allowed = FUSION.change_margin * (1 + u) * r + FUSION.change_tolerance
    keep = np.minimum(1 / (1 + u), most) * np.minimum(allowed / squared_change, 1) ** 2
    limit = FUSION.min_limit_levels + FUSION.limit_deviations * keep * np.sqrt(allowed)
    limit = np.kron(limit, np.ones((4, 4)))
    expected = y + np.clip(most * change, -limit, limit)
    assert_allclose(restored(last), expected, 0, 0.15)
    assert_allclose(picture, expected, 0, 0.65)
    assert_allclose(shares, keep**2 * u + (1 - keep) ** 2, 0, 0.02)
    lag = keep**2 * np.maximum(squared_change - (1 + u) * r, 0)
    assert_allclose(variance, shares * r + lag, 0.03, 0.1)


@given(st.floats(0.1, 50), st.sampled_from([-1.1, -0.9, 0.9, 1.1]), st.sampled_from([3, 7]))
def test_a_cut_is_a_large_change_in_most_of_the_picture(noise, factor, tenths):
    allowed = FUSION.change_margin * 2 * FUSION.level_noise_overlap * noise
    last = np.full((40, 40), 128.0)
    picture, noises = as_plane(last, np.uint8), as_plane(np.full((10, 10), noise))
    last[: 4 * tenths] += factor * np.sqrt(FUSION.cut_ratio * (allowed + FUSION.change_tolerance))
    assert temporal_filter.is_cut(picture, stored(last), noises) == (abs(factor) > 1 and tenths > 5)


def test_nothing_of_the_past_outlives_a_cut():
    steady, noise = temporal_filter.TemporalFilter((40, 80), Bands(1)), as_plane(np.ones((10, 20)))
    for seed in 0, 0, 0, 1:
        scene = np.uint8(128 + texture(seed, 30, (40, 80)))
        picture = as_plane(scene, np.uint8)
        steady.update(picture, noise, plane((10, 20)), repeats=0)
    assert np.array_equal(picture, scene)


@given(st.integers(-640, 640), st.integers(-640, 640))
def test_slide_is_cubic_interpolation(x_32nds, y_32nds):
    levels, dx, dy = (128 + texture(0, 25, (48, 70))), x_32nds / 32, y_32nds / 32
    moved = stored(0 * levels)
    temporal_filter.shift_picture(0, 1, stored(levels), dx, dy, plane((2, 35), np.int16), moved)
    shift, options = np.c_[np.eye(2), (dx, dy)], (None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    assert_allclose(
        restored(moved), cv2.warpAffine(np.float32(levels), shift, (70, 48), *options), 0, 0.2
    )
