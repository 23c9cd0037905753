import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fusenode.imaging.thermal.lookup import look_up
from fusenode.imaging.thermal.tone import ToneMapper
from tests.imaging.thermal.footage import conditioned, filmed, landscape, recorded


@pytest.mark.slow
@pytest.mark.parametrize("columns", [4, 16, 48, 64])
@pytest.mark.parametrize("excess", [1500, 30000, -4000])
def test_a_hot_or_cold_object_entering_leaves_the_background_alone(columns, excess):
    empty, entered = landscape(), landscape()
    entered[:, :columns] += excess
    pictures = conditioned(filmed([empty] * 10 + [entered] * 200 + [empty] * 20))
    background = pictures[:, :, 64:]
    assert np.abs(np.diff(background.mean(axis=(1, 2)))).max() < 0.5
    assert np.ptp(background.mean(axis=(1, 2))) < 5
    assert np.ptp(background.std(axis=(1, 2))) < 3


def test_a_person_stays_conspicuous_beside_a_fire():
    scene = landscape()
    scene[50:70, 100:106] = 30400
    burning = scene.copy()
    burning[60:, :40] = np.linspace(35000, 65000, 40)
    for picture in conditioned(filmed([scene] * 5 + [burning] * 200))[[4, -1]]:
        assert picture[50:70, 100:106].mean() > np.median(picture) + 100
        assert picture[50:70, 100:106].min() > np.percentile(picture[:50], 99) + 40


def test_a_hot_object_gains_its_own_detail():
    scene = landscape()
    entered = scene.copy()
    entered[40:80, :40] = np.linspace(33000, 37000, 40)
    picture = conditioned(filmed([scene] * 5 + [entered] * 100))[-1]
    assert picture[40:80, 35].mean() - picture[40:80, 5].mean() > 12


@pytest.mark.slow
def test_cold_sky_and_a_hot_bonnet_do_not_flatten_the_street():
    frames = recorded("raw-driving")
    picture, parked_cars = conditioned(frames)[-1], np.s_[230:370, 450:]
    stretched = cv2.normalize(frames[-1], None, 0, 255, cv2.NORM_MINMAX)
    assert picture[parked_cars].std() > 1.3 * stretched[parked_cars].std()
    assert np.mean((picture == 0) | (picture == 255)) < 0.03


@pytest.mark.slow
def test_a_still_scene_keeps_its_first_curve():
    for counts in (recorded("raw-driving")[0], *recorded("raw-flir-pairs")):
        pictures = conditioned(filmed([counts[::2, ::2]] * 120, noise=2))
        assert np.ptp(pictures.mean(axis=(1, 2))) < 2


def under_sky(sky_rows):
    scene = landscape()
    scene[:sky_rows] = np.linspace(25000, 25600, 120)[:sky_rows, None]
    return scene


@pytest.mark.parametrize("sky_rows", [30, 60, 72])
def test_the_ground_is_drawn_alike_under_any_share_of_sky(sky_rows):
    without, under = (conditioned(filmed([under_sky(rows)]))[0, 80:] for rows in (0, sky_rows))
    assert np.abs(under - without).mean() < 10


def test_the_ground_holds_steady_while_the_horizon_moves():
    tilting = [*range(20, 90), *range(90, 20, -1)]
    ground = conditioned(filmed(under_sky(rows) for rows in tilting))[:, 90:].mean(axis=(1, 2))
    assert np.abs(np.diff(ground)).max() < 2
    assert np.ptp(ground) < 15


def test_a_camera_that_starts_on_the_sky_settles_on_the_ground():
    frames = filmed(under_sky(rows) for rows in [*range(119, 50, -1), *[50] * 90])
    ground = conditioned(frames)[:, 119]
    assert np.abs(np.diff(ground.mean(axis=1))).max() < 16
    assert np.abs(ground[-1] - conditioned(frames[-1:])[0, 119]).mean() < 6


@pytest.mark.parametrize("spread", [0, 5, 25])
def test_a_scene_within_one_degree_is_not_blown_into_noise(spread):
    pictures = conditioned(filmed([landscape(spread=spread)] * 12))
    assert pictures.std(axis=0).mean() < 3.5
    assert 70 < pictures.mean() < 110


@pytest.mark.slow
def test_real_pipework_within_one_degree_is_still_plain_to_see():
    assert conditioned(recorded("raw-flir-pairs")[1:]).std() > 25


@pytest.mark.parametrize(
    ("level", "spread"), [(29000, 150), (33000, 150), (29000, 900), (29000, 30), (2900, 15)]
)
def test_the_first_frame_after_a_cut_is_nearly_right(level, spread):
    frames = filmed([landscape()] * 10 + [landscape(7, level, spread)])
    assert np.abs(conditioned(frames)[-1] - conditioned(frames[-1:])[0]).mean() < 3


def test_a_pan_into_a_warmer_place_is_followed_smoothly():
    wide = landscape(shape=(120, 760)) + np.linspace(0, 2000, 760)
    frames = filmed([wide[:, x : x + 160] for x in range(0, 600, 3)])
    pictures = conditioned(frames)
    same_ground = (pictures[1:, :, :-3] - pictures[:-1, :, 3:]).mean(axis=(1, 2))
    assert np.abs(same_ground).max() < 4
    assert np.abs(pictures[-1] - conditioned(frames[-1:])[0]).mean() < 10


@pytest.mark.parametrize("jump", [-800, -31, 200])
@pytest.mark.parametrize("shutter_frames", [0, 3])
def test_no_flash_follows_a_flat_field_correction(jump, shutter_frames):
    scene, shutter = landscape(), landscape(level=30000, spread=0)
    pictures = conditioned(filmed([scene] * 10 + [shutter] * shutter_frames + [scene + jump] * 5))
    assert np.abs(pictures[-5:].mean(axis=(1, 2)) - pictures[9].mean()).max() < 1


@pytest.mark.slow
def test_a_real_leptons_drift_and_correction_do_not_show():
    frames = recorded("raw-lepton-ffc")
    assert frames[29][:60].mean() - frames[30][:60].mean() > 25
    pictures = conditioned(frames)
    woods = pictures[:, :60].mean(axis=(1, 2))
    assert np.abs(np.diff(woods)).max() < 0.75
    assert np.ptp(woods) < 3
    assert pictures[30].max() > woods[30] + 120  # the hedgehog


def test_the_unit_and_offset_of_the_counts_do_not_matter():
    (frame,) = filmed([landscape(level=3000)])
    assert np.abs(conditioned([frame]) - conditioned([4 * frame + 9000])).max() <= 1


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=12))
def test_hotter_is_never_darker(data, shape):
    tone = ToneMapper(np.arange(shape[0] * shape[1]))
    for counts in data.draw(st.lists(arrays(np.uint16, shape), min_size=1, max_size=6)):
        with np.errstate(all="raise"):
            levels = tone.update(counts).ravel()[np.argsort(counts, axis=None)]
        assert (np.diff(levels.astype(int)) >= 0).all()


def test_lookup_works_with_an_opencv_that_has_only_small_tables(monkeypatch):
    random = np.random.default_rng(0)
    table, words = random.integers(0, 256, 65536, np.uint8), filmed([landscape()])[0]
    np.testing.assert_array_equal(look_up(words, table), table[words])

    def refuse(*_):
        raise cv2.error

    monkeypatch.setattr(cv2, "LUT", refuse)
    np.testing.assert_array_equal(look_up(words, table), table[words])
