import csv

import cv2
import numpy as np
import pytest

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Lens, project, resizing, size_of
from fusenode.imaging.registration import RegistrationError, calibrate, clip
from fusenode.imaging.registration.geometry import Overlap
from fusenode.imaging.registration.matching.coarse_search import SWEEPS
from fusenode.imaging.thermal import ThermalSettings
from testbed.needs import shared_data
from tests.imaging.registration.rigs import IR_SIZE, error_px, film, grid, mount, noisy, scene

pytestmark = pytest.mark.slow

VISIBLE, HEAT = scene()
IR = film(HEAT, mount())


@pytest.fixture
def upright_only(monkeypatch):
    """A refusal takes every sweep, and the first is enough to show its cause."""
    monkeypatch.setattr(clip, "SWEEPS", SWEEPS[:1])


def real_pair(name, file):
    folder = shared_data(f"visible-ir/{name}")
    (visible,), (ir,) = (folder.glob(f"{side}/{file}.*") for side in ("visible", "ir"))
    return cv2.imread(str(visible)), cv2.imread(str(ir), cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize(
    "truth",
    [
        pytest.param(mount(2.5, 4, shift=(60, -40)), id="rolled"),
        pytest.param(mount(3, 178, mirrored=True), id="upside down and mirrored"),
        pytest.param(mount(2.8, -90), id="on its side"),
        pytest.param(mount(6), id="wider than the camera"),
        pytest.param(mount(3) @ np.diag([1, 0.92, 1]), id="oblong pixels"),
    ],
)
def test_finds_how_the_core_is_mounted(truth):
    found = calibrate([(VISIBLE, film(HEAT, truth))])
    assert error_px(found, truth) < 0.4
    assert 0.8 < found.confidence <= 1
    assert (found.visible_size, found.ir_size, found.ir_lens) == ((640, 480), IR_SIZE, None)


def test_raw_counts_at_a_twelfth_of_the_cameras_scale():
    visible, heat = scene(1, (1920, 1080))
    truth = mount(12, 1, on=(1920, 1080))
    counts = 29000 + 3 * film(heat, truth).astype(np.uint16)
    assert error_px(calibrate([(np.dstack([visible] * 3), counts)]), truth) < 0.4


def test_a_palette_picture_with_a_masked_clock():
    ir = cv2.applyColorMap(IR, cv2.COLORMAP_JET)
    cv2.putText(ir, "12:34", (2, 14), cv2.FONT_HERSHEY_PLAIN, 1, (255, 255, 255))
    found = calibrate([(VISIBLE, ir)], thermal=ThermalSettings(masks=((0, 0, 60, 18),)))
    assert error_px(found, mount()) < 0.4


@pytest.mark.parametrize("is_given", [False, True])
def test_a_barrel_shaped_ir_lens_is_corrected(is_given):
    lens = Lens([[170, 0, 79.5], [0, 170, 59.5], [0, 0, 1]], [-0.3, 0, 0, 0])
    truth = Calibration(mount(2.8), ir_lens=lens)
    x, y = np.float32(truth.to_visible(np.dstack(np.meshgrid(range(160), range(120))))).T
    ir = cv2.remap(cv2.GaussianBlur(HEAT, (0, 0), 1.4), x.T, y.T, cv2.INTER_LINEAR)
    found = calibrate([(VISIBLE, ir)], ir_lens=lens if is_given else None)
    points = grid(IR_SIZE)
    assert np.abs(found.to_ir(truth.to_visible(points)) - points).max() < 0.6
    if not is_given:  # Programs that read only the homography are still well served.
        plain = project(found.ir_to_visible, points) - truth.to_visible(points)
        assert np.median(np.linalg.norm(plain, axis=1)) < 2 * 2.8


def test_a_clip_succeeds_where_one_of_its_pairs_is_too_noisy(upright_only):
    pairs = [
        (scene(seed)[0], noisy(film(scene(seed)[1], mount()), 75, seed)) for seed in range(2, 12)
    ]
    with pytest.raises(RegistrationError):
        calibrate(pairs[:1])
    assert error_px(calibrate(pairs), mount()) < 0.6


def test_a_long_clip_is_thinned_evenly_and_its_dark_frames_are_skipped(monkeypatch):
    def keep(pair, *_):
        kept.extend(round(float(each.ir.thumbnail().min())) for each in pair)
        raise RegistrationError

    kept = []
    monkeypatch.setattr(clip, "estimate", keep)
    small = VISIBLE[::8, ::8]
    frames = (
        (small * (n >= 50), np.where(small > 128, 255, n).astype(np.uint8)) for n in range(240)
    )
    with pytest.raises(RegistrationError):
        calibrate(frames)
    assert 6 <= len(kept) <= 12
    assert min(kept) == 50
    assert set(np.diff(sorted(kept))) == {16}
    assert max(kept) > 220


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ([], "no pictures"),
        ([(VISIBLE // 100, IR)], "visible picture is too dark"),
        ([(VISIBLE, np.full_like(IR, 90))], "IR picture is featureless"),
        ([(VISIBLE, IR[:9, :9])], "IR picture is too small"),
        ([(VISIBLE[:30], IR)], "visible picture is too narrow"),
        ([(scene(1)[0], IR)], "too few edges"),
        ([(noisy(VISIBLE * 0 + 99, 40), noisy(IR * 0 + 99, 40, seed=1))], "too few edges"),
    ],
)
def test_refuses_with_the_reason(pairs, reason, upright_only):
    with pytest.raises(RegistrationError, match=reason):
        calibrate(pairs)


@pytest.mark.parametrize(
    "redraw",
    [
        pytest.param(lambda p: np.hstack([p[:, :320], p[:, 319::-1]]), id="symmetric"),
        pytest.param(lambda p: np.tile(p[:, 200:280], 8), id="repeating"),
    ],
)
def test_refuses_a_scene_that_fits_in_several_ways(redraw, upright_only):
    with pytest.raises(RegistrationError, match="more than one mapping"):
        calibrate([(redraw(VISIBLE), film(redraw(HEAT), mount()))])


def test_a_caption_burnt_into_both_pictures_is_no_evidence(upright_only):
    visible, ir = np.zeros_like(VISIBLE), scene(1)[1] // 4
    for picture in (visible, ir):
        cv2.putText(picture, "2024-05-17 23:41:07 GATE 2", (20, 50), 0, 1.1, 255, 2)
        picture[-1] = picture[:, -1] = 40
    with pytest.raises(RegistrationError):
        calibrate([(visible, ir)])


@pytest.mark.parametrize("visible", [np.float32(VISIBLE), VISIBLE[0], np.zeros((9, 9, 2), "u1")])
def test_an_array_that_is_no_picture_is_an_input_error(visible):
    with pytest.raises(InputError, match="grey or BGR"):
        calibrate([(visible, IR)])


@pytest.mark.parametrize("size", [(640, 512), (160, 128)])
def test_agrees_with_the_hand_alignment_of_real_road_scenes(size):
    errors = []
    with shared_data("visible-ir/roadscene-unregistered/ir-to-visible.csv").open() as file:
        for row in list(csv.reader(file))[1:]:
            visible, ir = real_pair("roadscene-unregistered", row[0])
            truth = np.array(row[2:11], float).reshape(3, 3) @ resizing(size, size_of(ir))
            found = calibrate([(visible, cv2.resize(ir, size, interpolation=cv2.INTER_AREA))])
            errors.extend(Overlap(truth, size_of(visible), size).errors_px(found.ir_to_visible))
    assert np.median(errors) <= 2


def test_different_scenes_from_one_real_rig_give_one_mapping():
    first, second = (calibrate([real_pair("metu-unregistered", n)]) for n in ("0000", "0002"))
    points = grid(first.ir_size)
    assert np.median(np.abs(second.to_ir(first.to_visible(points)) - points)) < 3


def test_a_real_cup_that_matches_its_mirror_image_is_refused(upright_only):
    with pytest.raises(RegistrationError):
        calibrate([real_pair("raw-flir-pairs", "0000")])
