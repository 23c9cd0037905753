"""Each pass over the pixels, against its equation in floating point."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusenode.imaging.fusion import pyramid
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.sharpening import sharpen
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


def stacked(pictures):
    stack = as_plane(pictures, pictures[0].dtype)
    for picture in stack:
        pyramid.repeat_edges(picture)
    return stack


def sensors(random, shape, kind, count):
    """Returns the fine stack, the coarse stack, and each sensor's detail."""
    fine = [as_picture(random.uniform(64, 192, shape), kind) for _ in range(count)]
    coarse = [as_picture(random.uniform(64, 192, halved(shape))) for _ in range(count)]
    details = [levels_of(f) - expanded(c, f) for f, c in zip(fine, coarse, strict=True)]
    return stacked(fine), stacked(coarse), details


@given(SHAPES, KINDS, SEEDS)
def test_reduce_is_a_binomial_blur_of_the_even_pixels(shape, kind, seed):
    fine = as_picture(np.random.default_rng(seed).choice([0, 99, 255], shape), kind)
    coarse = plane(halved(shape), np.int16)
    pyramid.reduce(0, 1, fine[None], coarse[None], plane((2, coarse.shape[1]), np.int16))
    assert_allclose(
        levels_of(coarse), filtered(levels_of(fine), (1, 4, 6, 4, 1))[::2, ::2], 0, 0.03
    )


@given(SHAPES, SEEDS)
def test_double_is_linear_interpolation(shape, seed):
    half = as_picture(np.random.default_rng(seed).uniform(0, 255, shape), np.uint8)
    whole = plane((2 * shape[0], 2 * shape[1]), np.uint8)
    pyramid.double(half, whole)
    assert_allclose(whole, cv2.resize(np.float32(half), whole.shape[::-1]), 0, 0.52)


@given(WHOLE_CELLS, KINDS, st.integers(2, 4), SEEDS)
def test_measure_gives_each_cells_moments_and_salience(shape, kind, count, seed):
    random, (rows, columns) = np.random.default_rng(seed), halved(shape, 2)
    fine, coarse, details = sensors(random, shape, kind, count)
    moments = plane((rows, pyramid.PRODUCT + count, count, columns))
    finer = as_plane(random.uniform(0, 9, (2 * rows, pyramid.PRODUCT, count, 2 * columns)))
    table = np.zeros((count, len(pyramid.SENSOR_FIELDS)), np.float32)
    table[:, pyramid.NOISE_AT_BLACK], table[:, pyramid.NOISE_SLOPE] = 30, 0.2
    scratch = plane((1, count, 8, 2 * columns), np.int16)
    pyramid.measure(0, 1, fine, coarse, table, finer, scratch, moments)
    for i in range(count):
        for j in range(i + 1):
            product = cell_means(details[i] * details[j])
            assert_allclose(moments[:, pyramid.PRODUCT + j, i], product, 0, 4)
        brightness = levels_of(coarse[i, 1::2]).reshape(rows, -1, 2).mean(2)
        assert_allclose(moments[:, pyramid.BRIGHTNESS, i], brightness, 1e-4)
        noise = FUSION.salience_threshold * (30 + 0.2 * brightness)
        salience = np.sqrt(np.maximum(moments[:, pyramid.PRODUCT + i, i] - noise, 0))
        if kind == np.int16:
            salience += FUSION.finer_salience_gain * cell_means(finer[:, pyramid.SALIENCE, i], 2)
        assert_allclose(moments[:, pyramid.SALIENCE, i], salience, 1e-4, 0.02)


@given(SHAPES, KINDS, SEEDS)
def test_blend_adds_the_weighted_details_to_the_coarser_picture(shape, kind, seed):
    def enlarged(values, times, to):
        return np.kron(values, np.ones((times, times)))[: to[0], : to[1]]

    random, quads, is_finest = np.random.default_rng(seed), halved(shape), kind == np.uint8
    fine, coarse, details = sensors(random, shape, kind, 2)
    reference = as_picture(random.uniform(-40, 40, shape))
    below = as_picture(random.uniform(0, 255, quads))
    leads, cell_rows = as_plane(random.random((quads[0], 2, quads[1]))), halved(shape, 2)[0]
    weights = as_plane(random.uniform(-3000, 3000, (cell_rows, 4, quads[1])), np.int16)
    weights[:, 2] = np.abs(weights[:, 2])
    fused = plane(shape, kind)
    pyramid.blend(0, 1, (False, True), fine, coarse, reference, weights, leads, below, fused)

    w = [cv2.resize(weights[:, n] / 4096, (quads[1], 2 * cell_rows))[: quads[0]] for n in range(4)]
    if not is_finest:
        w[:2] = (w[n] + w[2] * leads[:, n] for n in range(2))
    del w[2]
    terms = zip(w, (*details, levels_of(reference)), strict=True)
    expected = sum(enlarged(weight, 2, shape) * x for weight, x in terms) + expanded(below, fused)
    assert_allclose(levels_of(fused), expected.clip(0, 255), 0, 0.8 if is_finest else 0.3)


@given(WHOLE_CELLS, SEEDS)
def test_sharpen_raises_two_levels_of_detail_but_not_below_the_floor(shape, seed):
    random = np.random.default_rng(seed)
    (image,), (half,), _ = sensors(random, shape, np.uint8, 1)
    quarter, amounts, floors = map(as_picture, random.integers(0, 230, (3, *halved(shape, 2))))
    amount, floor = (np.kron(levels_of(values), np.ones((4, 4))) for values in (amounts, floors))
    before, soft = levels_of(image), (levels_of(half) + expanded(quarter, half)) / 2
    raised = before + amount / 128 * (before - expanded(as_picture(soft), image))
    sharpen(image, half, quarter, amounts, floors)
    assert_allclose(image, raised.clip(np.minimum(before, floor), 255), 0, 0.7)
