"""What `ImageFusion` takes, and what it promises about its results."""

import gc
import os
import subprocess
import sys
import tracemalloc
import weakref

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.fusion import COLOURINGS, METHODS, ImageFusion
from tests.imaging.fusion.scenes import SEEDS, SHAPES, Camera, box, fuse, rms, texture

GREY, HEAT = Camera()(120 + texture(1, 20)), Camera()(60 + texture(2, 5) + 150 * box(150))
COLOUR = cv2.merge([GREY // 2, GREY, GREY // 2 + 60])


def shifted_rig(x):
    return Calibration(np.array([[1, 0, x], [0, 1, 0], [0, 0, 1.0]]))


@pytest.mark.slow
def test_fusing_needs_no_compiler_once_the_cache_is_warm():
    script = (
        "import fusenode, sys; fusenode.ImageFusion().warm_up(lambda: exit('compiled'));"
        "assert 'scipy.linalg' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_compilation_is_announced_before_it_starts(tmp_path):
    script = "import fusenode, os; fusenode.ImageFusion().warm_up(lambda: os._exit(7))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 7
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_path_in_place_of_a_calibration_says_how_to_load_it():
    with pytest.raises(InputError, match=r"Calibration\.load"):
        ImageFusion(calibration="rig.json")


@given(
    st.sampled_from(METHODS),
    st.sampled_from(COLOURINGS),
    st.lists(st.tuples(SHAPES, st.sampled_from([(), (3,)]), SHAPES), min_size=1, max_size=3),
    st.sampled_from([None, shifted_rig(0.75), Calibration(np.diag([9, 9, 1]))]),
    SEEDS,
)
def test_any_sizes_work_and_may_change(method, colouring, formats, calibration, seed):
    random = np.random.default_rng(seed)
    fusion = ImageFusion(method, colouring=colouring, calibration=calibration)
    for shape, channels, ir_shape in sorted(formats * 3):
        visible = random.integers(0, 256, shape + channels, np.uint8)
        result = fusion.update(visible, random.integers(0, 2**16, ir_shape, np.uint16))
        assert result.image.shape == shape + ((3,) if colouring == "warm" else channels)
        assert (result.image.dtype, result.variance.dtype) == (np.uint8, np.float32)
        assert result.variance.shape == shape
        assert np.isfinite(result.variance).all()
        assert (result.variance > 0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("level", [0, 77, 255])
def test_flat_pictures_stay_flat(method, level):
    fusion, flat = ImageFusion(method), np.full((99, 131), level, np.uint8)
    for _ in range(3):
        result = fusion.update(flat, flat)
        assert_array_equal(result.image, flat)
        assert level in (0, 255) or (result.variance < 1).all()  # A clipped sensor is blind.


@given(SHAPES, SEEDS)
def test_a_method_that_does_not_denoise_keeps_the_cameras_chroma(shape, seed):
    visible = np.random.default_rng(seed).integers(90, 160, (*shape, 3), np.uint8)
    fused = fuse(visible, np.full(shape, 120, np.uint8), method="average")
    assert_array_equal(np.diff(fused), np.diff(np.float64(visible)))


def test_chroma_noise_is_averaged_over_time_and_a_coloured_edge_stays_sharp():
    camera, fusion = Camera(3), ImageFusion()
    scene = np.full((64, 100, 3), 120.0)
    scene[:, 50:] += -60, 0, 60
    for _ in range(12):
        fused = np.float64(fusion.update(camera(scene), camera(scene[..., 1])).image)
    error = np.diff(fused) - np.diff(scene)
    assert rms(error[:, :45]) < 3 * 2**0.5 / 3
    assert np.abs(error.mean(0)).max() < 0.25 * 60


def test_warm_colouring_tints_the_warm_and_nothing_else():
    warm, natural = fuse(COLOUR, HEAT, colouring="warm"), fuse(COLOUR, HEAT)
    body = np.s_[90:150, 155:175]
    assert_allclose(warm[body], 0.3 * natural[body] + 0.7 * np.array([20, 150, 255]), 0, 30)
    assert_array_equal(warm[:, :140], natural[:, :140])


def test_output_size_can_be_set():
    small = fuse(COLOUR, HEAT, output_size=(160, 120))
    assert rms(small - cv2.resize(fuse(COLOUR, HEAT), (160, 120))) < 6


@pytest.mark.parametrize("zoom", [0.5, 1, 2, 7])
def test_calibration_puts_the_ir_in_its_place(zoom):
    ir_to_visible = np.array([[-zoom, 0, 330], [0, zoom, -10], [0, 0, 1.0]])
    size, flags = (int(340 / zoom), int(260 / zoom)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    spot = cv2.GaussianBlur(box(100, 40, (80, 120)), (0, 0), 5)
    ir = Camera(0)(cv2.warpPerspective(60 + 150 * spot, ir_to_visible, size, None, flags, 1))
    fused = fuse(Camera(0)(90), ir, calibration=Calibration(ir_to_visible))
    assert_allclose(np.argwhere(fused > 150).mean(0), (99.5, 119.5), 0, 0.5)


def test_a_new_calibration_applies_at_once_and_without_a_flash():
    fusion = ImageFusion(calibration=shifted_rig(0))
    before = [fusion.update(GREY, HEAT).image for _ in range(4)][-1]
    fusion.calibration = shifted_rig(0.3)
    assert fusion.update(GREY, HEAT).image.mean() == pytest.approx(before.mean(), abs=0.5)
    fusion.calibration = shifted_rig(-40)
    assert fusion.update(GREY, HEAT).image[90:150, 115:135].mean() > 200


def test_either_sensor_may_stall():
    fusion = ImageFusion()
    fusion.update(COLOUR, cv2.resize(HEAT, (160, 120)))
    assert rms(fusion.update(COLOUR, None).image - np.float64(COLOUR)) < 3.5  # It is denoised.
    assert rms(fusion.update(None, HEAT).image - np.float64(HEAT)[..., None]) < 3


@pytest.mark.parametrize("visible", [GREY, COLOUR], ids=["grey", "colour"])
def test_layout_of_the_inputs_does_not_matter(visible):
    def read_only(array):
        return np.frombuffer(array.tobytes(), np.uint8).reshape(array.shape)

    def upside_down_in_memory(array):
        return array[::-1].copy()[::-1]

    for layout in read_only, np.asfortranarray, upside_down_in_memory:
        assert_array_equal(fuse(layout(visible), layout(HEAT)), fuse(visible, HEAT))


def test_inputs_are_only_borrowed():
    fusion, other, camera = ImageFusion(), ImageFusion(), Camera()
    for frame in range(20):
        pair = [camera(GREY), camera(HEAT) if frame % 2 else HEAT.copy()]
        expected = other.update(*(picture.copy() for picture in pair))
        result = fusion.update(*pair)
        pair[0][:] = pair[1][:] = 0
        assert_array_equal(result.image, expected.image)
        assert_array_equal(result.variance, expected.variance)
    alive = [weakref.ref(picture) for picture in pair]
    del pair
    gc.collect()
    assert not any(reference() is not None for reference in alive)


def test_results_stay_valid_while_they_are_held():
    fusion, expected = ImageFusion(), ImageFusion().update(COLOUR, HEAT)
    held = fusion.update(COLOUR, HEAT)
    for _ in range(12):
        fusion.update(~COLOUR, Camera(9)(HEAT))
    assert_array_equal(held.image, expected.image)
    assert_array_equal(held.variance, expected.variance)
    assert held.image.flags.writeable
    assert held.variance.flags.writeable


def test_no_picture_is_allocated_while_results_are_dropped():
    fusion, camera = ImageFusion(), Camera()
    visible = [cv2.resize(camera(COLOUR), (1280, 960)) for _ in range(2)]
    pairs = [(visible[n % 2], camera(HEAT[::2, ::2])) for n in range(30)]
    for pair in pairs[:10]:
        fusion.update(*pair)
    tracemalloc.start()
    for pair in pairs[10:]:
        fusion.update(*pair)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 1280 * 960 / 8


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 3])
def test_threads_do_not_change_a_bit(channels):
    camera, world = Camera(4), 128 + texture(0, 30, (481, 700))
    one, two = ImageFusion(), ImageFusion(threads=2)
    for frame in range(8):
        view = world[:, 3 * frame :][:, :643]
        pair = np.dstack([camera(view) for _ in range(channels)]), camera(view[::-1])
        results = one.update(*pair), two.update(*pair)
        assert_array_equal(*(result.image for result in results))
        assert_array_equal(*(result.variance for result in results))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "median"}, "use one of map, ml"),
        ({"colouring": "jet"}, "natural or warm"),
        ({"threads": 0}, "from 1 up"),
        ({"output_size": (0, 10)}, "from 1 to 8192"),
        ({"output_size": "640x480"}, "a width and a height"),
        ({"reference": np.float32(GREY)}, "uint8"),
        ({"reference": GREY, "method": "ml"}, "no prior"),
    ],
)
def test_bad_options_are_explained(options, cause):
    with pytest.raises(InputError, match=cause):
        ImageFusion(**options)


@pytest.mark.parametrize(
    ("visible", "ir", "age_s", "cause"),
    [
        (None, None, 0, "both pictures"),
        ("frame.png", HEAT, 0, "numpy array"),
        (np.float32(GREY), HEAT, 0, "uint8"),
        (GREY[:0], HEAT, 0, "shape"),
        (np.dstack([GREY] * 4), HEAT, 0, "grey or BGR"),
        (np.zeros((2, 9000), np.uint8), HEAT, 0, "from 1 to 8192"),
        (GREY, HEAT, np.nan, "in seconds"),
    ],
)
def test_bad_frames_are_explained(visible, ir, age_s, cause):
    with pytest.raises(InputError, match=cause):
        ImageFusion().update(visible, ir, ir_age_s=age_s)
