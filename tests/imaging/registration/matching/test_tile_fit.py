import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.imaging.calibration import Calibration, project
from fusenode.imaging.registration.edges import edge_field
from fusenode.imaging.registration.geometry import Pose
from fusenode.imaging.registration.mapping import RadialHomography, radial_displacement
from fusenode.imaging.registration.matching.estimate import refine
from fusenode.imaging.registration.matching.tiles import REACH_PX, correlate_tiles
from fusenode.imaging.registration.prepared_image import PreparedPair
from tests.imaging.registration.rigs import IR_SIZE, VISIBLE_SIZE, film, grid, mount, scene


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 6), st.integers(0, 99))
def test_tile_correlation_is_its_equation(rows, columns, tile, seed):
    random, shifts = np.random.default_rng(seed), 2 * REACH_PX + 1
    height, width = rows * tile, columns * tile
    ir = random.standard_normal((2, height, width), np.float32)
    visible = random.standard_normal((2, height + shifts - 1, width + shifts - 1), np.float32)
    surfaces = correlate_tiles(ir, visible, tile)
    for dy, dx in np.ndindex(shifts, shifts):
        products = ir * visible[:, dy : dy + height, dx : dx + width]
        sums = products.reshape(2, rows, tile, columns, tile).sum(axis=(0, 2, 4))
        np.testing.assert_allclose(surfaces[:, dy, dx], sums.ravel(), atol=1e-4)


@given(st.floats(0.5, 4), st.sampled_from([1, -1]), st.floats(-100, 100))
def test_edges_ignore_contrast_polarity_and_level(gain, sign, level):
    image = np.random.default_rng(0).uniform(0, 255, (32, 40)).astype(np.float32)
    inside = np.ones(image.shape, bool)
    changed = edge_field(np.float32(sign * gain * image + level), inside, 4)
    np.testing.assert_allclose(changed, edge_field(image, inside, 4), atol=1e-3)


@given(st.floats(0.1, 20), st.floats(-179, 179), st.booleans())
def test_a_pose_is_read_back_from_its_mapping(scale, roll_deg, mirrored):
    pose = Pose.of(mount(scale, roll_deg, mirrored), IR_SIZE)
    assert pose == pytest.approx((scale, roll_deg, mirrored), abs=1e-9)


@pytest.mark.slow
@given(st.floats(0.06, 0.15), st.sampled_from([1, -1]), st.floats(-180, 180), st.booleans())
def test_a_bend_survives_as_a_lens_at_any_size(amount, sign, roll_deg, mirrored):
    mapping, ideal = RadialHomography(mount(2, roll_deg, mirrored), sign * amount), grid(IR_SIZE)
    rig = mapping.applied_to(Calibration.stretched(VISIBLE_SIZE, IR_SIZE))
    rig = Calibration.from_dict(rig.resized((99, 77), (55, 44)).to_dict())
    seen = rig.resized(VISIBLE_SIZE, IR_SIZE).to_ir(project(mapping.homography, ideal))
    np.testing.assert_allclose(
        seen, ideal + mapping.radial * radial_displacement(ideal, IR_SIZE), atol=0.01
    )


def test_significance_is_a_z_score_for_unrelated_pictures():
    irs = [film(scene(seed)[1], mount()) for seed in range(6, 12)]
    unrelated = (PreparedPair.of(scene(seed)[0], ir) for seed in range(6) for ir in irs)
    scores = [
        refine([pair], RadialHomography(mount()), 128).guess_significance for pair in unrelated
    ]
    assert abs(np.mean(scores)) < 0.6
    assert 0.5 < np.std(scores) < 1.4
