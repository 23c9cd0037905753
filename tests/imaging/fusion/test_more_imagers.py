"""A third and a fourth imager, each with its own size, place, age and noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fusenode import Calibration, ImageFusion, Imager
from fusenode.core.errors import InputError
from fusenode.imaging.fusion import METHODS
from testbed.fusion_data import known_scene
from testbed.fusion_metrics import detail_error, psnr_db
from tests.imaging.fusion.scenes import Camera, box, detail, rms, texture

pytestmark = pytest.mark.slow  # Each number of imagers has kernels of its own to compile.
SCENE = 128 + texture(0, 25)


def test_each_further_sensor_adds_a_decibel_and_has_its_own_noise():
    def accuracy_db(count):
        fusion = ImageFusion()
        for scene, *sensors in known_scene(SCENE, (12, 12, 12, 6)[:count], frames=10):
            error = detail_error(fusion.update(*sensors).image, scene)
        return psnr_db(error), fusion.noise

    (two, _), (three, _), (four, noise) = map(accuracy_db, (2, 3, 4))
    assert two + 1 < three < four - 1
    assert noise["imager3"][0] == pytest.approx(4 * noise["imager4"][0], rel=0.3)


@pytest.mark.parametrize("method", METHODS)
def test_a_second_thermal_camera_is_placed_by_its_own_calibration(method):
    camera, doubled = Camera(), Calibration(np.array([[2, 0, 40.5], [0, 2, 0.5], [0, 0, 1]]))
    fusion = ImageFusion(method, more=[Imager("side", thermal=True, calibration=doubled)])
    side = camera(60 + 150 * box(40, 10, (40, 80), (120, 160)))
    image = fusion.update(camera(90), camera(60), side).image
    is_warm = image > (np.median(image) + image.max()) / 2
    assert_allclose(np.argwhere(is_warm).mean(0), (119.5, 129.5), 0, 1)


@pytest.mark.parametrize("present", [0, 1, 2])
def test_any_one_imager_is_enough(present):
    frames = [None] * 3
    frames[present] = Camera(0)(SCENE)
    assert rms(detail(ImageFusion().update(*frames).image - SCENE)) < 2


def test_a_frame_that_is_too_old_or_masked_is_not_used():
    camera = Camera()
    for imager, age_s in (Imager("nir"), 2.0), (Imager("nir", masks=((0, 0, 320, 200),)), 0.0):
        frames = camera(100), camera(100), camera(SCENE)
        image = ImageFusion(more=[imager]).update(*frames, more_ages_s=[age_s]).image
        assert rms(detail(image)[:160]) < 1.5


def test_mistakes_are_explained():
    frame = Camera()(SCENE)
    with pytest.raises(InputError, match="at most 4"):
        ImageFusion().update(*[frame] * 5)
    with pytest.raises(InputError, match="one age for each"):
        ImageFusion().update(*[frame] * 4, more_ages_s=[0.1])
    with pytest.raises(InputError, match="a name of its own"):
        ImageFusion(more=[Imager("ir")])
    with pytest.raises(InputError, match=r"fusenode\.Imager"):
        ImageFusion(more=["nir"])
