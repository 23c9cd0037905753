import cv2
import numpy as np
import pytest

from fusenode.imaging.thermal import PALETTES
from fusenode.imaging.thermal.palettes import COLOUR_PALETTES, colours
from testbed.needs import shared_data
from tests.imaging.thermal.footage import conditioned, recorded

pytestmark = pytest.mark.slow


def compressed(picture, quality=70):
    return cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def grey(picture):
    return picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


@pytest.fixture(scope="module")
def streets():
    return [grey(picture) for picture in recorded("roadscene")[:5]]


def test_every_palette_on_offer_can_be_read():
    assert set(PALETTES) == {"auto", "white-hot", "black-hot", *COLOUR_PALETTES}


@pytest.mark.parametrize("palette", COLOUR_PALETTES)
def test_a_compressed_palette_is_recognised_and_read(palette, streets):
    for heat in streets:
        picture = compressed(colours(palette)[heat])
        named = conditioned([picture], palette=palette)[0]
        assert np.abs(named - heat).mean() < 5
        np.testing.assert_array_equal(conditioned([picture])[0], named)


def test_a_real_cameras_ironbow_rises_with_its_counts():
    picture = cv2.imread(str(shared_data("visible-ir/raw-flir-pairs/original/0000.jpg")))
    counts = recorded("raw-flir-pairs")[0]
    heat = cv2.resize(conditioned([picture])[0].astype(np.uint8), counts.shape[::-1])
    assert np.corrcoef(heat.ravel(), counts.ravel())[0, 1] > 0.85


def test_a_real_cameras_rainbow_rises_with_its_counts_though_its_brightness_does_not():
    picture = cv2.imread(str(shared_data("visible-ir/raw-flir-pairs/original/0001.jpg")))
    counts = cv2.resize(recorded("raw-flir-pairs")[1], picture.shape[1::-1])
    clear = np.s_[70:430, 20:580]  # of the camera's captions
    heat = cv2.medianBlur(conditioned([picture])[0].astype(np.uint8), 15)  # it draws outlines
    assert np.corrcoef(heat[clear].ravel(), counts[clear].ravel())[0, 1] > 0.85
    assert np.corrcoef(grey(picture)[clear].ravel(), counts[clear].ravel())[0, 1] < 0.7


def test_a_change_of_palette_is_followed(streets):
    frames = [np.roll(streets[0], shift, axis=1) for shift in range(30)]
    pictures = [colours("jet")[heat] for heat in frames[:10]]
    pictures += [colours("ironbow")[heat] for heat in frames[10:20]]
    pictures += [cv2.merge([heat] * 3) for heat in frames[20:]]
    errors = np.abs(conditioned(pictures) - frames).mean(axis=(1, 2))
    assert errors[np.r_[:10, 16:30]].max() < 2


def test_a_recognised_palette_outlasts_a_featureless_view(streets):
    flat = [np.full_like(streets[0], level) for level in range(200, 220)]
    pictures = conditioned([colours("jet")[heat] for heat in [streets[0], *flat]])
    assert np.abs(pictures[1:] - flat).max() <= 2


def test_a_picture_in_no_known_palette_is_read_by_brightness(streets):
    sepia = (streets[0][..., None] * (0.6, 0.8, 1.0)).astype(np.uint8)
    captioned = cv2.putText(cv2.merge([streets[0]] * 3), "37.2 C", (9, 60), 0, 2, (0, 0, 255), 5)
    photographs = sorted(shared_data("visible-ir").glob("*/visible/*"))[::3]
    for picture in (sepia, captioned, *(cv2.imread(str(file)) for file in photographs)):
        np.testing.assert_array_equal(conditioned([picture])[0], grey(picture))


def test_white_hot_passes_through_unchanged(streets):
    video = cv2.VideoCapture(str(shared_data("visible-ir/m3svd-smoke/ir.mp4")))
    for picture in (streets[0], video.read()[1], *recorded("vifb"), *recorded("tno-stills")):
        np.testing.assert_array_equal(conditioned([picture])[0], grey(picture))


def test_black_hot_is_inverted_only_when_named(streets):
    for picture in (~streets[0], cv2.merge([~streets[0]] * 3)):
        np.testing.assert_array_equal(conditioned([picture], palette="black-hot")[0], streets[0])
        np.testing.assert_array_equal(conditioned([picture])[0], ~streets[0])
