import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Lens, project, resizing

HOMOGRAPHY = [[3, 0.1, 70], [-0.1, 3, 60], [1e-4, 0, 1]]
PINHOLE = Lens([[170, 0, 80], [0, 170, 60], [0, 0, 1]], [-0.2, 0.05, 0.001, 0, 0])
FISHEYE = Lens([[400, 0, 320], [0, 400, 240], [0, 0, 1]], [0.05, 0.01, 0, 0], "fisheye")
RIG = Calibration(HOMOGRAPHY, (640, 480), (160, 120), 0.9, FISHEYE, PINHOLE)

sizes = st.tuples(st.integers(8, 2000), st.integers(8, 2000))
ir_pixels = st.tuples(st.floats(0, 159), st.floats(0, 119)).map(np.array)


@given(ir_pixels)
def test_to_ir_undoes_to_visible_through_both_lenses(pixel):
    np.testing.assert_allclose(RIG.to_ir(RIG.to_visible(pixel)), pixel, atol=1e-2)


@given(ir_pixels, sizes, sizes)
def test_resizing_keeps_each_spot_of_the_scene(pixel, visible_size, ir_size):
    moved = RIG.resized(visible_size, ir_size).to_visible(
        project(resizing(RIG.ir_size, ir_size), pixel)
    )
    back = project(resizing(visible_size, RIG.visible_size), moved)
    np.testing.assert_allclose(back, RIG.to_visible(pixel), atol=1e-2)


@pytest.mark.parametrize("size", [(1, 1), (333, 217), (1920, 1080)])
def test_the_maps_agree_with_the_mapping_inside_the_ir_picture(size):
    maps = np.dstack(RIG.ir_coordinates(size, (160, 120)))
    assert maps.shape == (*size[::-1], 2)
    pixels = np.dstack(np.meshgrid(*map(np.arange, size)))[::7, ::7]
    exact = RIG.resized(size, (160, 120)).to_ir(pixels)
    inside = ((exact >= 0) & (exact < (160, 120))).all(axis=2)
    assert inside.any()
    np.testing.assert_allclose(maps[::7, ::7][inside], exact[inside], atol=0.02)


def test_a_lens_polynomial_that_folds_back_shows_no_second_picture():
    assert np.isnan(
        Lens(PINHOLE.camera_matrix, [-0.3, 0, 0, 0]).distort(np.array([370.0, 60]))
    ).all()


def test_the_file_is_versioned_and_loses_nothing(tmp_path):
    RIG.save(path := tmp_path / "rig.json")
    assert json.loads(path.read_text())["version"] == 1
    assert Calibration.load(path) == RIG


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_hand_written_homography_is_enough(encoding, tmp_path):
    (path := tmp_path / "rig.json").write_text(json.dumps({"ir_to_visible": HOMOGRAPHY}), encoding)
    np.testing.assert_array_equal(Calibration.load(path).ir_to_visible, HOMOGRAPHY)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 2}, "upgrade"),
        ({"ir_to_visible": [[1, 0], [0, 1]]}, "3 rows of 3"),
        ({"ir_to_visible": [[1, 1, 1]] * 3}, "singular"),
        ({"ir_to_visible": None}, "finite numbers"),
        ({"ir_size": [160.5, 120]}, "whole pixels"),
        ({"confidence": 7}, "0 to 1"),
        ({"irsize": [160, 120]}, "unknown key"),
        ({"ir_lens": {"distortion": []}}, "camera_matrix"),
    ],
)
def test_a_bad_field_is_named(change, reason, tmp_path):
    (path := tmp_path / "rig.json").write_text(json.dumps(RIG.to_dict() | change))
    with pytest.raises(InputError, match=rf"rig\.json.*{reason}"):
        Calibration.load(path)


@pytest.mark.parametrize("data", [None, b"", b"\x89PNG", b"[1]"])
def test_a_file_that_is_no_calibration_is_an_input_error(data, tmp_path):
    path = tmp_path / "rig.json"
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(InputError, match=r"rig\.json"):
        Calibration.load(path)
