"""Where the IR frame is believed: within its view, outside its masks, and while it is current."""

import numpy as np
import pytest
from hypothesis import given
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.fusion import ImageFusion
from fusenode.imaging.fusion.estimation import trust
from fusenode.imaging.thermal import ThermalSettings
from fusenode.jit.planes import halved
from testbed.fusion_metrics import grey
from tests.imaging.fusion.scenes import (
    SEEDS,
    SHAPES,
    Camera,
    as_picture,
    as_plane,
    box,
    detail,
    fuse,
    real_pairs,
    rms,
    texture,
)

GROUND, HEAT = 100 + texture(1, 8), 60 + texture(2, 12)


@given(SHAPES, SEEDS)
def test_trust_follows_its_equation(shape, seed):
    random, (rows, columns) = np.random.default_rng(seed), halved(shape)
    now, earlier = (as_picture(random.uniform(100, 112, shape)) for _ in range(2))
    _, before, in_view = planes = random.random((3, rows, columns))
    grid = as_plane(planes)
    trust.reduce_where_changed(now, earlier, 256, 20, 0.8, 0.3, grid)
    squares = np.pad(np.square((now - earlier) / 128 - 2), (1, 2), "edge")
    change = sliding_window_view(squares, (4, 4))[::2, ::2].mean((2, 3))
    current = np.minimum(0.8 * in_view / (1 + (change / 20) ** 4), before + 1 / 16)
    assert_allclose(grid[trust.CURRENT], current, 0, 0.005)
    assert_allclose(grid[trust.TRUST], np.maximum(current, 0.3 * 0.8 * in_view), 0, 0.005)


def test_there_is_no_seam_where_the_ir_view_ends():
    visible, ir = np.full((240, 320), 60, np.uint8), np.full((120, 160), 220, np.uint8)
    inset = Calibration(np.array([[1.3, 0.1, 50], [-0.1, 1.3, 50], [0, 0, 1]]))
    fused = fuse(visible, ir, calibration=inset)
    assert max(np.abs(np.diff(fused, axis=axis)).max() for axis in (0, 1)) <= 1
    assert fused[120, 160] > fused[0, 0] + 5


def test_nothing_of_the_ir_spills_far_beyond_its_view():
    visible, left_half = Camera(0)(GROUND), Calibration(np.eye(3))
    fused = fuse(visible, Camera()(HEAT[:, :160]), calibration=left_half)
    assert rms(detail(fused - visible)[:, 170:]) < 0.5 < 2 < rms(detail(fused - visible)[:, :140])


@pytest.mark.parametrize("method", ["map", "select"])
def test_a_calibration_that_puts_the_ir_outside_the_picture_is_refused(method):
    far_off = Calibration(np.array([[1, 0, 5000], [0, 1, 0], [0, 0, 1]]))
    with pytest.raises(InputError, match=r"outside the visible one.*fusenode calibrate"):
        fuse(Camera()(GROUND), Camera()(HEAT), method=method, calibration=far_off)


@pytest.mark.parametrize(
    ("visible_size", "ir_size", "warnings"),
    [((1920, 1080), (160, 120), 1), ((640, 480), (160, 128), 1), ((640, 480), (160, 120), 0)],
)
def test_a_calibration_for_another_aspect_ratio_warns_once(visible_size, ir_size, warnings, caplog):
    fusion = ImageFusion(output_size=(100, 100))
    for x in range(3):  # As when a calibration is being refined.
        fusion.calibration = Calibration(np.diag([4 + x / 10, 4, 1]), visible_size, ir_size)
        fusion.update(Camera()(GROUND), Camera()(HEAT))
    assert caplog.text.count("another shape") == warnings


def test_a_masked_clock_leaves_no_trace():
    visible, ir = Camera()(GROUND), Camera()(HEAT)
    stamped, options = ir.copy(), {"thermal": ThermalSettings(masks=((20, 20, 120, 40),))}
    stamped[24:56:2, 24:136] = 255
    fused = fuse(visible, stamped, **options)
    assert np.array_equal(fused, fuse(visible, ir, **options))
    assert rms(detail(fused - fuse(visible, None))[30:50, 30:130]) < 0.7


def walk(visible_contrast, ir_period, frames, step_px):
    """Yields each fused frame less the empty scene's, and the walker's place in each sensor."""
    camera, fusion = Camera(), ImageFusion()
    empty = fuse(camera(GROUND), camera(HEAT))
    for frame in range(frames):
        left = 40 + step_px * frame
        if frame % ir_period == 0:
            ir, ir_left = camera(HEAT + 130 * box(left)), left
        visible = camera(GROUND + visible_contrast * box(left))
        image = fusion.update(visible, ir, ir_age_s=frame % ir_period / 30).image
        yield (image - empty)[90:150], left, ir_left


@pytest.mark.parametrize(("ir_period", "step_px"), [(4, 5), (15, 6)])
def test_a_walker_has_no_ghost_in_an_old_ir_frame(ir_period, step_px):
    *_, (change, left, ir_left) = walk(80, ir_period, 2 * ir_period, step_px)
    assert abs(change[:, ir_left + 2 : ir_left + 10].mean()) < 0.15 * 130
    assert change[:, left + 4 : left + 26].mean() > 55


@pytest.mark.parametrize("visible_contrast", [4, 25, -70])
def test_a_walker_does_not_blink_at_the_ir_frame_rate(visible_contrast):
    bodies = [c[:, left + 8 : left + 20].mean() for c, left, _ in walk(visible_contrast, 3, 21, 2)]
    assert np.abs(np.diff(bodies[6:])).max() < 20
    assert min(bodies[6:]) > (100 if visible_contrast > 0 else 80)


@pytest.mark.slow
def test_a_pedestrian_at_night_stays_bright_with_a_slow_ir():
    pairs = real_pairs("m3svd-night", 9)
    fusion, legs = ImageFusion(), np.s_[300:480, 150:300]
    for frame, (visible, ir) in enumerate(pairs):
        age = frame % 3
        image = fusion.update(visible, pairs[frame - age][1], ir_age_s=age / 30).image
        assert grey(image)[legs][grey(ir)[legs] > 200].mean() > 180


def test_a_frozen_ir_fades_out_and_returns_without_a_flash():
    camera, fusion = Camera(), ImageFusion()
    frozen, means = camera(HEAT + 130 * box(150)), []
    for frame in range(80):
        ir, age_s = (frozen, frame / 30) if frame < 60 else (camera(HEAT + 130 * box(150)), 0)
        means.append(
            fusion.update(camera(GROUND), ir, ir_age_s=age_s).image[90:150, 155:175].mean()
        )
    assert np.abs(np.diff(means)).max() < 20
    assert means[59] == pytest.approx(GROUND[90:150, 155:175].mean(), abs=2)
    assert means[79] == pytest.approx(means[0], abs=5)
    assert means[0] > means[59] + 90


def test_an_old_ir_frame_pans_with_the_camera():
    camera, fusion, world = Camera(), ImageFusion(), 100 + texture(1, 8, (240, 400))
    ir = camera(60 + 130 * box(150))
    for frame in range(4):
        visible = camera(world[:, 6 * frame :][:, :320])
        image = fusion.update(visible, ir, ir_age_s=frame / 30).image
    lift = (np.float64(image) - visible)[90:150].mean(0)
    assert_allclose(np.flatnonzero(lift > 60)[[0, -1]], (150 - 18, 179 - 18), 0, 1)
