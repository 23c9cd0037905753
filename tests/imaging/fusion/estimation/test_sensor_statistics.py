"""Noise and motion, estimated from the pictures alone."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fusenode.imaging.fusion import ImageFusion
from fusenode.imaging.fusion.estimation.optical_flow import residual_variances
from fusenode.imaging.fusion.estimation.sensor_statistics import noise_in_picture
from tests.imaging.fusion.scenes import SHAPE, Camera, as_picture, box, detail, rms, texture

WORLD = 128 + texture(1, 30, (400, 700))


def view(x, y):
    shift = np.c_[np.eye(2), (x - 200, y - 80)]
    return cv2.warpAffine(np.float32(WORLD), shift, SHAPE[::-1], flags=cv2.INTER_CUBIC)


def watch(frames, fusion=None):
    """Returns the fusion that has seen the frames, and the camera's motion between them."""
    fusion, positions = fusion or ImageFusion(), []
    for frame in frames:
        fusion.update(frame, None)
        positions.append(fusion._stage.method._position)
    return fusion, np.diff(positions, axis=0)


def test_a_patchs_residual_is_what_least_squares_leaves():
    random = np.random.default_rng(0)
    now, before = random.uniform(0, 255, (2, 10, 10))
    dy, dx = (slope[1:-1, 1:-1].ravel() for slope in np.gradient((now + before) / 2))
    fit = np.linalg.lstsq(np.c_[dx, dy, np.ones(64)], (now - before)[1:-1, 1:-1].ravel())
    residuals = residual_variances(as_picture(now), as_picture(before), 0, 0)
    assert residuals[0, 0] == pytest.approx(fit[1][0] / 64, rel=1e-3)


@pytest.mark.parametrize("pan", [(0, 0), (0.6, 0), (2.3, -0.7), (-11.4, 3.2)])
def test_pan_and_noise_are_found_together(pan):
    camera = Camera(6)
    fusion, motions = watch(camera(view(*np.multiply(pan, n))) for n in range(8))
    assert_allclose(motions, np.tile(pan, (7, 1)), 0, 0.25)
    assert fusion.noise["visible"][0] == pytest.approx(0.89 * 6**2, rel=0.2)


def test_a_walker_is_neither_a_pan_nor_noise():
    camera = Camera(2)
    fusion, motions = watch(camera(view(0, 0) + 100 * box(60 + 3 * n, 60)) for n in range(8))
    assert not motions.any()
    assert fusion.noise["visible"][0] == pytest.approx(0.89 * 2**2, rel=0.25)


def test_repeated_frames_are_no_evidence_of_zero_noise():
    camera = Camera(8)
    fusion, _ = watch(camera(view(0, 0)) for _ in range(6))
    frame = camera(view(0, 0))
    noise = list(watch([frame], fusion)[0].noise["visible"])
    assert watch([frame] * 40, fusion)[0].noise["visible"] == noise


def test_a_rise_in_gain_is_followed_within_a_second():
    camera = Camera()
    fusion, _ = watch(camera(view(0, 0), 1 if n < 20 else 10) for n in range(50))
    assert fusion.noise["visible"][0] == pytest.approx(0.89 * 10**2, rel=0.3)


@pytest.mark.parametrize("sigma", [4, 12])
def test_noise_is_found_in_one_picture_that_is_half_clipped(sigma):
    picture = Camera(sigma)(view(0, 0) + 1000 * box(0, 160, (0, 240)))
    assert noise_in_picture(picture) == pytest.approx(sigma**2, rel=0.25)


def test_texture_is_not_taken_for_noise():
    picture = Camera(0)(view(0, 0))
    assert noise_in_picture(picture) < 0.02 * rms(detail(picture, 1.5)) ** 2


def test_the_variance_follows_noise_that_grows_with_brightness():
    scene = np.broadcast_to(np.linspace(30, 220, SHAPE[1]), SHAPE)
    camera, fusion = Camera(), ImageFusion("ml")
    for _ in range(8):
        picture = camera(scene, 0.5 * np.sqrt(scene))
        result = fusion.update(picture, picture)
    sensor = fusion._stage.method.sensors[0]
    at_black, slope = sensor._table[0, :2]
    for level in 60, 190:
        assert at_black + slope * level == pytest.approx(0.89 * 0.25 * level, rel=0.25)
    assert result.variance[:, -60:].mean() > 2 * result.variance[:, :60].mean()
