"""Each pass over the pixels, against its equation in floating point."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusenode.imaging.fusion import pyramid
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.planes import halved, plane
from tests.imaging.fusion.scenes import SEEDS, SHAPES, as_picture, as_plane, cell_means, levels_of

KINDS = st.sampled_from([np.uint8, np.int16])
WHOLE_CELLS = SHAPES.map(lambda shape: (4 * shape[0], 4 * shape[1]))


def filtered(picture, taps):
    taps = np.divide(taps, sum(taps))
    return cv2.sepFilter2D(np.float64(picture), -1, taps, taps, borderType=cv2.BORDER_REPLICATE)


def expanded(coarse, fine):
    taps = (0, 1, 2, 1, 0) if fine.dtype == np.uint8 else (1, 4, 6, 4, 1)
    spaced = np.zeros(2 * np.add(coarse.shape, 2))
    spaced[::2, ::2] = 4 * np.pad(levels_of(coarse), 1, "edge")
    return filtered(spaced, taps)[2:, 2:][: fine.shape[0], : fine.shape[1]]


def two_sensors(random, shape, kind):
    """(fine a, fine b, coarse a, coarse b), and the two details."""
    fine = [as_picture(random.uniform(64, 192, shape), kind) for _ in range(2)]
    coarse = [as_picture(random.uniform(64, 192, halved(shape))) for _ in range(2)]
    return fine + coarse, [levels_of(f) - expanded(c, f) for f, c in zip(fine, coarse, strict=True)]


@given(SHAPES, KINDS, SEEDS)
def test_reduce_is_a_binomial_blur_of_the_even_pixels(shape, kind, seed):
    fine = as_picture(np.random.default_rng(seed).choice([0, 99, 255], shape), kind)
    coarse = plane(halved(shape), np.int16)
    pyramid.reduce(0, 1, fine, coarse, plane((2, coarse.shape[1]), np.int16))
    assert_allclose(
        levels_of(coarse), filtered(levels_of(fine), (1, 4, 6, 4, 1))[::2, ::2], 0, 0.03
    )


@given(SHAPES, SEEDS)
def test_double_is_linear_interpolation(shape, seed):
    half = as_picture(np.random.default_rng(seed).uniform(0, 255, shape), np.uint8)
    whole = plane((2 * shape[0], 2 * shape[1]), np.uint8)
    pyramid.double(half, whole)
    assert_allclose(whole, cv2.resize(np.float32(half), whole.shape[::-1]), 0, 0.52)


@given(WHOLE_CELLS, KINDS, SEEDS)
def test_measure_gives_each_cells_moments_and_salience(shape, kind, seed):
    random, (rows, columns) = np.random.default_rng(seed), halved(shape, 2)
    pictures, (a, b) = two_sensors(random, shape, kind)
    moments = plane((rows, len(pyramid.MOMENTS), columns))
    finer = as_plane(random.uniform(0, 9, (2 * rows, len(pyramid.MOMENTS), 2 * columns)))
    pyramid.measure(0, 1, *pictures, 30, 60, finer, moments)
    for moment, product in (pyramid.AA, a * a), (pyramid.BB, b * b), (pyramid.AB, a * b):
        assert_allclose(moments[:, moment], cell_means(product), 0, 4)
    for moment, own, noise in (pyramid.SALIENCE_A, 0, 30), (pyramid.SALIENCE_B, 1, 60):
        salience = np.sqrt(np.maximum(moments[:, own] - FUSION.salience_threshold * noise, 0))
        salience += FUSION.finer_salience_gain * cell_means(finer[:, moment], 2)
        assert_allclose(moments[:, moment], salience, 1e-4)


@given(SHAPES, KINDS, SEEDS)
def test_blend_adds_the_weighted_details_to_the_coarser_picture(shape, kind, seed):
    random, (quad_rows, quad_columns) = np.random.default_rng(seed), halved(shape)
    pictures, (a, b) = two_sensors(random, shape, kind)
    reference = as_picture(random.uniform(-40, 40, shape))
    coarse = as_picture(random.uniform(0, 255, halved(shape)))
    lead, cell_rows = as_plane(random.random(halved(shape))), halved(shape, 2)[0]
    count = 3 if kind == np.uint8 else 5
    weights = as_plane(random.uniform(-4000, 4000, (cell_rows, count, quad_columns)), np.int16)
    fused = plane(shape, kind)
    pyramid.blend(0, 1, *pictures, reference, weights, lead, coarse, fused)

    size = quad_columns, 2 * cell_rows
    w = [cv2.resize(weights[:, n] / 4096, size)[:quad_rows] for n in range(count)]
    if count == 5:
        w[:2] = (lead * w[n] + (1 - lead) * w[3 + n] for n in range(2))
    weight_a, weight_b, of_known = (
        np.kron(x, np.ones((2, 2)))[: shape[0], : shape[1]] for x in w[:3]
    )
    expected = (
        weight_a * a + weight_b * b + of_known * levels_of(reference) + expanded(coarse, fused)
    )
    assert_allclose(levels_of(fused), expected.clip(0, 255), 0, 0.7 if kind == np.uint8 else 0.2)
