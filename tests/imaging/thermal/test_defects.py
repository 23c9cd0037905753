import cv2
import numpy as np
import pytest

from fusenode.imaging.thermal.defects import DefectRepair
from tests.imaging.thermal.footage import conditioned, filmed, landscape, recorded

PLACES = {
    "pixels": (np.array([0, 30, 64, 119]), np.array([0, 77, 159, 20])),
    "cluster": np.s_[40:42, 50:52],
    "column": np.s_[:, 90],
    "row": np.s_[33],
}


def repaired(frames):
    repair = DefectRepair()
    return np.array([repair.update(frame) for frame in frames], int)


def broken(frames, place, value):
    frames = np.array(frames)
    for frame in frames:
        frame[place] = value
    return frames


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("level", "value"), [(29000, 0), (29000, 65535), (3000, 16383)])
def test_dead_and_saturated_pixels_are_repaired_in_the_first_frame(place, level, value):
    frames = filmed([landscape(level=level)] * 20)
    assert np.abs(repaired(broken(frames, PLACES[place], value)) - frames).max() < 80


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("value", [28000, 31000, 60000])
def test_stuck_pixels_are_repaired_from_the_sixth_frame(place, value):
    frames = filmed([landscape()] * 20)
    assert np.abs(repaired(broken(frames, PLACES[place], value)) - frames)[5:].max() < 80


def test_a_stuck_pixel_stays_repaired_through_a_flat_field_correction():
    frames = np.array(filmed([landscape()] * 40))
    faulty = broken(frames, PLACES["pixels"], 31000)
    frames[15:] -= 40
    faulty[15:] -= 40
    assert np.abs(repaired(faulty) - frames)[5:].max() < 80


def test_a_pixel_that_recovers_is_left_alone_again():
    frames = filmed([landscape()] * 30)
    faulty = [*broken(frames[:8], PLACES["pixels"], 0), *frames[8:]]
    np.testing.assert_array_equal(repaired(faulty)[-5:], frames[-5:])


@pytest.mark.parametrize(("excess", "blur"), [(400, 0), (5000, 0), (1500, 0.6), (200_000, 0.6)])
@pytest.mark.parametrize("speed", [0, 1])
def test_a_distant_target_of_one_pixel_is_kept(excess, blur, speed):
    scenes = []
    for index in range(20):
        point = np.zeros((120, 160))
        point[60, 70 + speed * index] = excess
        scenes.append(landscape() + (cv2.GaussianBlur(point, (5, 5), blur) if blur else point))
    frames = filmed(scenes)
    np.testing.assert_array_equal(repaired(frames), frames)


def test_a_saturated_object_keeps_its_corners():
    frames = broken(filmed([landscape()] * 14), np.s_[20:23, 30:33], 65535)
    np.testing.assert_array_equal(repaired(frames), frames)


def test_a_still_scene_without_noise_has_no_stuck_pixels():
    scene = landscape()
    scene[60, 80] += 3000
    frames = np.array(filmed([scene] * 14, noise=0))
    frames[:, :8, :8] += np.arange(14, dtype=np.uint16)[:, None, None]
    np.testing.assert_array_equal(repaired(frames), frames)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["raw-lepton-ffc", "raw-driving"])
def test_sound_real_sensors_are_all_but_untouched(name):
    frames = recorded(name)
    assert (repaired(frames) != frames).sum(axis=(1, 2)).max() <= 3


@pytest.mark.slow
def test_many_defects_change_neither_the_curve_nor_the_picture():
    frames = recorded("raw-lepton-ffc")[:40]
    chance = np.random.default_rng(0).random(frames[0].shape)
    faulty = broken(broken(frames, chance < 0.003, 0), chance > 0.997, 16383)
    errors = np.abs(conditioned(faulty) - conditioned(frames))
    assert errors.mean() < 0.5
    assert errors.max() < 40
