import cv2
import numpy as np
import pytest

from fusenode.capture.scene import KELVIN_PER_COUNT, Scene
from fusenode.capture.scene.cameras import IR_NOISE_KELVIN, VISIBLE_NOISE_LEVELS
from fusenode.core.errors import InputError

RATE_HZ = 16000


@pytest.fixture(scope="module")
def scene():
    return Scene()


def grey(picture):
    return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY).astype(np.float32)


def celsius(counts):
    return counts.astype(np.float32) * KELVIN_PER_COUNT - 273.15


def within(box):
    x, y, width, height = box
    return np.s_[y : y + height, x : x + width]


def detail(picture):
    return cv2.GaussianBlur(picture, (0, 0), 1.5) - cv2.GaussianBlur(picture, (0, 0), 6)


def test_frames_depend_only_on_the_seed_and_the_time(scene):
    other = Scene()
    for time_s in (1e5, 7.0):
        other.visible(time_s), other.ir(time_s)
    np.testing.assert_array_equal(other.visible(2.0), scene.visible(2.0))
    np.testing.assert_array_equal(other.ir(2.0), scene.ir(2.0))
    assert np.abs(celsius(Scene(seed=1).ir(2.0)) - celsius(scene.ir(2.0))).mean() > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("size", [(16, 16), (161, 121), (1280, 720), (16, 900), (900, 16)])
@pytest.mark.parametrize("time_s", [0.0, 6.1, 86400.0])
def test_any_size_is_drawn_at_any_time(size, time_s):
    scene = Scene(size)
    visible, ir = scene.visible(time_s), scene.ir(time_s)
    assert (visible.shape, visible.dtype) == ((*size[::-1], 3), np.uint8)
    assert (ir.shape, ir.dtype) == (size[::-1], np.uint16)
    assert -10 < celsius(ir).min() < celsius(ir).max() < 55


@pytest.mark.parametrize("size", [(0, 0), (640, 15), (5000, 480)])
def test_an_impossible_size_is_refused(size):
    with pytest.raises(InputError, match="from 16 to 4096"):
        Scene(size)


def test_a_smaller_thermal_picture_shows_the_same_view(scene):
    reduced = cv2.resize(celsius(scene.ir(3.0)), (320, 240), interpolation=cv2.INTER_AREA)
    small = celsius(Scene((320, 240)).ir(3.0))
    (x, y), _ = cv2.phaseCorrelate(reduced, small)
    assert np.hypot(x, y) < 0.5
    assert np.corrcoef(reduced.ravel(), small.ravel())[0, 1] > 0.95


def test_noise_has_the_stated_strength_and_is_new_in_each_frame(scene):
    instants = (1.0, 1.00001)
    visible = np.subtract(*map(scene.visible, instants), dtype=float)
    ir = np.subtract(*(celsius(scene.ir(time_s)) for time_s in instants))
    assert visible.std() / np.sqrt(2) == pytest.approx(3.0, rel=0.1)
    assert ir.std() / np.sqrt(2) == pytest.approx(0.06, rel=0.1)


def test_the_scene_moves_without_jumps():
    scene = Scene((160, 120))
    frames = np.array([celsius(scene.ir(time_s)) for time_s in np.arange(0, 32, 0.1)])
    change = np.abs(np.diff(frames, axis=0)).mean(axis=(1, 2))
    assert 0.1 < change.min() < change.max() < 2.0


def test_the_sensors_agree_in_polarity_in_some_places_and_disagree_in_others(scene):
    visible, ir = detail(grey(scene.visible(17.0))), detail(celsius(scene.ir(17.0)))
    both = (np.abs(visible) > 3) & (np.abs(ir) > 0.3)
    assert np.count_nonzero(both & (visible * ir < 0)) > 2000
    assert np.count_nonzero(both & (visible * ir > 0)) > 500


def test_only_the_camera_sees_the_moon(scene):
    moon = np.s_[40:85, 270:320]
    assert np.ptp(grey(scene.visible(0.0))[moon]) > 100
    assert np.ptp(celsius(scene.ir(0.0))[moon]) < 2


def test_only_the_thermal_camera_sees_the_deer_in_the_fog(scene):
    truth = scene.truth(0.0)
    deer = min((body for body in truth.bodies if body.label == "deer"), key=lambda b: b.distance_m)
    hind = within(deer.box)[0], slice(deer.box[0] + 25, deer.box[0] + 50)
    warm = celsius(truth.ir)[hind] > 20

    def contrast(picture):
        return np.abs(detail(picture)[hind][warm].mean())

    assert contrast(celsius(scene.ir(0.0))) > 40 * IR_NOISE_KELVIN
    assert contrast(grey(scene.visible(0.0))) < 2 * VISIBLE_NOISE_LEVELS


def test_the_truth_has_no_noise_and_boxes_each_warm_body(scene):
    labels = set()
    for time_s in (0.0, 3.0, 12.0, 44.0):
        truth = scene.truth(time_s)
        assert np.mean(truth.ir != scene.truth(time_s + 1e-5).ir) < 0.01
        for body in truth.bodies:
            if body.distance_m < 40:
                assert celsius(truth.ir)[within(body.box)].max() > 20
                labels.add(body.label)
    assert labels == {"person", "deer", "car"}


def test_sound_joins_exactly_however_it_is_cut_up(scene):
    whole = scene.sound(0, 12 * RATE_HZ, RATE_HZ)
    pieces = [scene.sound(first, 1600, RATE_HZ) for first in range(0, len(whole), 1600)]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)
    assert whole.dtype == np.int16
    assert scene.sound(5, 0, RATE_HZ).size == 0


def test_a_car_is_loudest_as_it_leaves_the_picture(scene):
    loudness = scene.sound(0, 12 * RATE_HZ, RATE_HZ).reshape(24, -1).std(axis=1)
    loudest_s = loudness.argmax() / 2
    cars = [body for body in scene.truth(loudest_s - 2).bodies if body.label == "car"]
    assert min(car.distance_m for car in cars) < 18
    assert 3 * loudness.min() < loudness.max() < 16000
