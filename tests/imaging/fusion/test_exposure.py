"""The lift of a dark picture, and the conversion to grey."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fusenode.imaging.fusion.colour import to_grey
from fusenode.imaging.fusion.exposure import Exposure, lift
from fusenode.jit.planes import plane
from tests.imaging.fusion.scenes import SEEDS, SHAPES, as_plane


@given(st.floats(1, 3.9))
def test_the_lift_is_a_parabola_applied_twice(slope):
    picture, levels = as_plane([np.arange(256)], np.uint8), np.arange(256) / 255
    lift(picture, slope, picture)
    for _ in range(2):
        levels += (slope**0.5 - 1) * levels * (1 - levels)
    assert_allclose(picture[0], 255 * levels, 0, 1)


def test_a_wavering_mean_does_not_change_the_lift():
    exposure, slopes = Exposure(), set()
    for mean in 30, 31, 29, 30:
        exposure.meter(np.full((40, 50, 3), mean, np.uint8))
        slopes.add(exposure.slope)
    assert slopes == {1.5}


@given(SHAPES, SEEDS)
def test_grey_is_opencvs_to_within_a_level(shape, seed):
    bgr, grey = np.random.default_rng(seed).integers(0, 256, (*shape, 3), "B"), plane(shape, "B")
    to_grey(bgr.reshape(len(bgr), -1), grey)
    assert_allclose(np.int16(grey), cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), 0, 1)
