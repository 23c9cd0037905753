import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Lens, project
from fusenode.imaging.registration import RegistrationError
from fusenode.imaging.registration.points import calibrate_points
from fusenode.imaging.registration.points_file import PointPair, read_points
from tests.imaging.registration.rigs import IR_SIZE, VISIBLE_SIZE, error_px, mount

SPOTS = np.array([[9, 9], [150, 12], [145, 110], [12, 105], [80, 60], [50, 20], [110, 90.0]])
CLEAN = "visible_x,visible_y,ir_x,ir_y\n100.5,200,10,20\n300,400,30.25,40\n"


def fitted(visible, ir, **lenses):
    pairs = [PointPair(tuple(a), tuple(b)) for a, b in zip(visible, ir, strict=True)]
    return calibrate_points(pairs, VISIBLE_SIZE, IR_SIZE, **lenses)


@given(st.integers(3, 7), st.floats(0.5, 2.4), st.floats(-180, 180), st.booleans())
def test_three_or_more_pairs_give_any_mounting(count, scale, roll_deg, mirrored):
    truth = mount(scale, roll_deg, mirrored)
    assert error_px(fitted(project(truth, SPOTS[:count]), SPOTS[:count]), truth) < 1e-6


@pytest.mark.parametrize(("count", "confidence"), [(4, 0.5), (7, 1)])
def test_perspective_is_fitted_but_four_pairs_cannot_confirm_it(count, confidence):
    truth = mount() @ [[1, 0, 0], [0, 1, 0], [5e-4, 2e-4, 1]]
    found = fitted(project(truth, SPOTS[:count]), SPOTS[:count])
    assert error_px(found, truth) < 1e-3
    assert found.confidence == confidence


def test_an_unsteady_hand_lowers_the_confidence():
    found = fitted(project(mount(), SPOTS), SPOTS + np.random.default_rng(0).normal(0, 0.8, (7, 2)))
    assert error_px(found, mount()) < 1
    assert 0.5 < found.confidence < 0.95


def test_points_are_picked_in_the_distorted_picture():
    lens = Lens([[500, 0, 320], [0, 500, 240], [0, 0, 1]], [-0.3, 0.1, 0, 0])
    visible = Calibration(mount(), visible_lens=lens).to_visible(SPOTS)
    found = fitted(visible, SPOTS, visible_lens=lens)
    np.testing.assert_allclose(found.ir_to_visible, mount(), atol=1e-3)


@pytest.mark.parametrize(
    ("visible", "ir", "reason"),
    [
        (SPOTS[:2], SPOTS[:2], "too few"),
        (SPOTS, 3 * SPOTS, "outside the 160x120 IR picture"),
        (SPOTS[:, [1, 1]], SPOTS[:, [1, 1]], "one line"),
        (SPOTS * 0, SPOTS, "one line"),
        (3 * SPOTS, SPOTS + 15 * np.eye(7, 2, -4)[:, :1] * [1, 0], "check pair 5"),
        (3 * SPOTS[[0, 2, 1, 3]], SPOTS[:4], "a wrong pair"),
    ],
)
def test_bad_picks_are_refused(visible, ir, reason):
    with pytest.raises(RegistrationError, match=reason):
        fitted(visible, ir)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n\r\n").upper().encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace(",", "   ").encode(),
        f"Caméra 2,,,\n,,,\n{CLEAN}# the end\n".encode(),
        b'what,IR x (px),IR y (px),x_rgb,y_rgb\n"door, top",10,20,100.5,200\n,30.25,40,300,400',
    ],
)
def test_reads_the_file_as_people_save_it(data, tmp_path):
    (path := tmp_path / "points.csv").write_bytes(data)
    assert read_points(path) == [((100.5, 200), (10, 20)), ((300, 400), (30.25, 40))]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(encoding, tmp_path):
    (path := tmp_path / "points.csv").write_text(f"Caméra 2\n{CLEAN}", encoding)
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_points(path)


def test_three_decimals_are_no_thousands_where_other_numbers_show_it(tmp_path):
    (path := tmp_path / "points.csv").write_text(CLEAN + "1,2,3.125,4\n")
    assert read_points(path)[-1].ir == (3.125, 4)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1,2,3,4\n", "which column is which"),
        (CLEAN + "1,2,3\n", "line 4"),
        (CLEAN + "1,2,nan,4\n", "line 4"),
        (CLEAN + "#REF!,2,3,4\n", "line 4"),
        (CLEAN + "1,5,2,3,4\n", "line 4"),
        (CLEAN + '"1,490",2,3,4\n', "line 4: 1,490 may be over a thousand"),
        pytest.param(CLEAN + "1,2,3,4\n" * 500, "over 500", id="many"),
        pytest.param("x" * 2**21, "1 MB", id="large"),
    ],
)
def test_a_bad_file_is_explained(text, reason, tmp_path):
    (path := tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=reason):
        read_points(path)
