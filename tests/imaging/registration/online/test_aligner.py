import subprocess
import sys
import weakref
from itertools import islice

import cv2
import numpy as np
import pytest

from fusenode.capture.scene import Scene
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.registration import Aligner, RegistrationError
from fusenode.imaging.registration.online import aligner
from testbed.file_pairs import read_pairs
from testbed.needs import shared_data
from tests.imaging.registration.rigs import (
    IR_SIZE,
    VISIBLE_SIZE,
    error_px,
    film,
    mount,
    noisy,
    scene,
)

VISIBLE, HEAT = scene()
FILLING = 4  # The scale at which the core sees just what the camera sees.


def changes(subject, truth, updates, seeds=(0, 1, 2)):
    """The calibrations that come of watching noisy scenes in turn through this mount."""
    results = []
    for n in range(updates):
        visible, heat = scene(seeds[n % len(seeds)])
        results.append(subject.update(noisy(visible, 3, n), noisy(film(heat, truth), 3, n)))
    return [result for result in results if result]


def calibrated(truth):
    return Aligner(Calibration(truth, VISIBLE_SIZE, IR_SIZE))


@pytest.fixture
def searches(monkeypatch):
    """Makes every search fail at once, and lists them."""

    def fail(clip, sweeps, _):
        made.append(sweeps)
        raise RegistrationError

    made = []
    monkeypatch.setattr(aligner, "estimate", fail)
    return made


def test_aligns_on_the_first_pair_and_then_stays_put():
    subject, truth = Aligner(), mount(2.7, -3, shift=(30, 10))
    assert subject.status == "searching"
    (found,) = changes(subject, truth, 1)
    assert error_px(found, truth) < 0.4
    assert changes(subject, truth, 30) == []
    assert subject.status == "aligned"


@pytest.mark.slow
def test_the_same_frames_give_the_same_calibration():
    first, second = (changes(Aligner(), mount(), 1) for _ in range(2))
    assert first == second != []


@pytest.mark.slow
@pytest.mark.parametrize("truth", [mount(FILLING, shift=(16, 0)), mount(3.6), mount(FILLING, 4)])
def test_a_pair_that_is_aligned_only_in_part_is_corrected(truth):
    (found,) = changes(Aligner(), truth, 1)
    assert error_px(found, truth) < 0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "step"),
    [("vifb", 1), ("roadscene", 1), ("tno-nato-camp", 16)],
)
def test_registered_stills_are_left_alone(name, step):
    folder = shared_data(f"visible-ir/{name}")
    for pair in islice(read_pairs(str(folder / "visible"), str(folder / "ir")), 0, None, step):
        assert Aligner().update(pair.visible, pair.ir) is None, pair.name


@pytest.mark.slow
def test_registered_video_is_left_alone_through_smoke(searches):
    folder, subject = shared_data("visible-ir/m3svd-smoke"), Aligner()
    pairs = read_pairs(str(folder / "visible.mp4"), str(folder / "ir.mp4"))
    assert not any(subject.update(pair.visible, pair.ir) for pair in islice(pairs, 0, None, 10))
    assert searches == []


def test_the_simulator_is_left_alone(searches):
    world, subject = Scene(), Aligner()
    assert not any(subject.update(world.visible(t), world.ir(t)) for t in range(20))
    assert searches == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "updates"),
    [
        pytest.param(mount(), mount(roll_deg=4, shift=(45, -30)), 2, id="knock"),
        pytest.param(mount(2.8, 90), mount(2.8, 93, shift=(20, 0)), 2, id="core on its side"),
        pytest.param(mount(), mount(shift=(1.8, 0)), 8, id="creep"),
    ],
)
def test_follows_a_rig_that_moves(before, after, updates):
    subject = calibrated(before)
    assert changes(subject, before, 8) == []
    (found,) = changes(subject, after, updates)
    assert error_px(found, after) < 0.3
    assert changes(subject, after, 12) == []


@pytest.mark.slow
def test_a_rig_that_needed_no_calibration_recovers_from_a_small_knock():
    subject, knocked = Aligner(), mount(FILLING, shift=(8, 0))
    assert changes(subject, mount(FILLING), 5) == []
    (found,) = changes(subject, knocked, 3)
    assert error_px(found, knocked) < 0.3


@pytest.mark.slow
def test_one_odd_pair_changes_nothing():
    subject = calibrated(mount())
    assert changes(subject, mount(shift=(30, 0)), 1) + changes(subject, mount(), 3) == []
    assert subject.status == "aligned"


@pytest.mark.slow
def test_a_turn_while_the_ir_is_frozen_is_no_knock():
    subject, frozen = calibrated(mount()), film(HEAT, mount(shift=(30, 0)))
    assert not any(subject.update(noisy(VISIBLE, 3, n), frozen) for n in range(3))
    assert subject.status == "holding: the IR picture is frozen"
    assert changes(subject, mount(), 2) == []


def test_two_depths_do_not_make_it_waver():
    near = np.hstack([HEAT[:, :320], np.roll(HEAT, 9, axis=1)[:, 320:]])
    subject, ir = calibrated(mount()), film(near, mount())
    results = [subject.update(noisy(VISIBLE, 3, n), noisy(ir, 3, n)) for n in range(40)]
    assert not any(results[20:])


@pytest.mark.parametrize(
    ("visible", "status"),
    [
        (noisy(VISIBLE * 0 + 5, 2), "holding: the visible picture is too dark"),
        (noisy(cv2.GaussianBlur(scene(1)[0], (0, 0), 25), 3), "holding: too few shared edges"),
    ],
)
def test_holds_through_darkness_and_smoke(visible, status):
    subject = calibrated(mount())
    assert not any(subject.update(visible, film(HEAT, mount())) for _ in range(2))
    assert subject.status == status
    assert changes(subject, mount(), 1) == []
    assert subject.status == "aligned"


def test_a_change_of_frame_size_needs_no_new_calibration(searches):
    subject = calibrated(mount())
    assert changes(subject, mount(), 2) == []
    ir = cv2.resize(film(HEAT, mount()), (320, 240))
    assert subject.update(cv2.resize(VISIBLE, (960, 720)), ir) is None
    assert (subject.status, searches) == ("aligned", [])


@pytest.mark.slow
def test_fruitless_searches_grow_rare_until_the_scene_changes(searches):
    subject, ir = calibrated(mount()), film(scene(5)[1], mount())
    for _ in range(70):
        subject.update(VISIBLE, ir)
    assert len(searches) == 6
    subject.update(scene(1)[0], ir)
    assert len(searches) == 7


def test_keeps_no_reference_to_its_frames(searches):
    subject, frames = Aligner(), [VISIBLE.copy(), film(scene(5)[1], mount())]
    references = [weakref.ref(frame) for frame in frames]
    subject.update(*frames)
    frames.clear()
    assert [reference() for reference in references] == [None, None]


def test_loads_neither_numba_nor_scipy():
    code = (
        "import sys, fusenode.imaging.registration; assert not {'numba', 'scipy'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
