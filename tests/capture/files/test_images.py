import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.files.images import ImageFiles
from fusenode.capture.files.stills.folders import list_images
from testbed.harness import texture, write_images
from testbed.needs import shared_data


def read(source, kind="camera", **options):
    return list(ImageFiles("a/image", str(source), kind=kind, **options).read(Clock(start_ns=1000)))


@pytest.mark.parametrize(
    "names",
    [
        ["frame2.png", "Frame9.JPG", "frame10.png", "früh 1.png"],
        ["1700000000.25.png", "1700000000.5.png", "1700000001.125.png"],
        ["1700000000000000001.png", "1700000000000000002.png", "a.png"],
    ],
)
def test_images_come_in_natural_order_without_the_clutter(tmp_path, names):
    write_images(tmp_path, dict.fromkeys(reversed(names), texture(0)))
    for clutter in ("._frame2.png", "Thumbs.db", "notes.txt", "FLIR0001.seq"):
        (tmp_path / clutter).write_text("clutter")
    assert [path.name for path in list_images(tmp_path)] == names


def test_a_folder_is_stamped_at_its_rate(tmp_path):
    write_images(tmp_path, {f"{n}.png": texture(n) for n in range(3)})
    assert [image.stamp_ns for image in read(tmp_path, rate_hz=10)] == [
        1000 + n * 10**8 for n in range(3)
    ]


def test_ir_keeps_its_depth_and_the_camera_gets_eight_bits(tmp_path):
    write_images(tmp_path, {"a.tif": np.full((4, 6), 0x9234, np.uint16)})
    assert read(tmp_path, "thermal")[0].data.tolist() == [[0x9234] * 6] * 4
    assert read(tmp_path)[0].data.tolist() == [[0x92] * 6] * 4


def test_a_twelve_bit_camera_is_not_black_and_does_not_pump(tmp_path):
    write_images(tmp_path, {f"{n}.png": np.uint16([[v]]) for n, v in enumerate((4000, 400))})
    assert [image.data.item() for image in read(tmp_path)] == [250, 25]


@pytest.mark.slow
def test_a_raw_frame_needs_its_profile_and_gives_temperatures():
    folder = shared_data("visible-ir/raw-tc001/ir")
    with pytest.raises(InputError, match="name its camera"):
        read(folder, "thermal")
    celsius = read(folder, "thermal", profile="tc001")[0].celsius()
    assert (celsius.min(), celsius.max()) == pytest.approx((16.0, 44.5), abs=0.1)


@pytest.mark.parametrize("content", [b"", b"\x89PNG not really"])
def test_a_damaged_image_is_named(tmp_path, content):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=r"bad\.png is damaged"):
        read(tmp_path)


def test_a_cameras_float_pixels_are_refused_by_name(tmp_path):
    write_images(tmp_path, {"a.tif": np.zeros((4, 4), np.float32)})
    with pytest.raises(InputError, match=r"a\.tif: .*float32"):
        read(tmp_path)


@pytest.mark.parametrize("depth", [np.uint16([[0, 1500]]), np.float32([[np.nan, 1.5]])])
def test_depth_is_unchanged_and_carries_its_intrinsics(tmp_path, depth):
    write_images(tmp_path, {"a.tif": depth})
    (image,) = read(tmp_path, "depth", intrinsics=(500, 500, 1, 0.5))
    np.testing.assert_array_equal(image.data, depth, strict=True)
    assert image.meta == {"intrinsics": [500, 500, 1, 0.5]}


@pytest.mark.parametrize("pixels", [np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3), np.uint16)])
def test_an_ordinary_picture_is_refused_as_depth(tmp_path, pixels):
    write_images(tmp_path, {"a.png": pixels})
    with pytest.raises(InputError, match=r"a\.png: .*not depths"):
        read(tmp_path, "depth")
