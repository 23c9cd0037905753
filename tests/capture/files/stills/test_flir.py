import struct

import cv2
import numpy as np
import pytest

from fusenode import InputError, Radiometry, read_flir, read_thermal
from testbed import flir_files
from testbed.harness import texture, write_images
from testbed.needs import shared_data

CELSIUS = 15 + cv2.GaussianBlur(texture(0, (80, 60)).astype(float), (0, 0), 2) / 4
COUNTS = flir_files.counts_of(CELSIUS)


def written(path, content):
    path.write_bytes(content)
    return path


def test_a_scene_within_256_counts_gets_the_right_byte_order(tmp_path):
    counts = texture(0, (80, 60)).astype(np.uint16) // 2 + 0x4140
    for png in ("right", "swapped"):
        (frame,) = read_flir(written(tmp_path / f"{png}.fff", flir_files.frame(counts, png=png)))
        np.testing.assert_array_equal(frame.counts(), counts)
    write_images(tmp_path, {"a.png": counts.byteswap()})
    np.testing.assert_array_equal(next(read_thermal(tmp_path / "a.png")).data, counts)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("png", [None, "right", "swapped"])
@pytest.mark.parametrize(
    ("name", "make"), [("a.JPG", flir_files.jpeg), ("a.fff", flir_files.frame)]
)
def test_every_layout_gives_the_temperatures(tmp_path, order, png, name, make):
    (image,) = read_thermal(written(tmp_path / name, make(COUNTS, order=order, png=png)))
    np.testing.assert_allclose(image.celsius(), CELSIUS, atol=0.02)


def test_the_users_surface_replaces_the_cameras(tmp_path):
    counts = flir_files.counts_of(CELSIUS, emissivity=0.6, reflected_celsius=-10)
    path = written(tmp_path / "a.jpg", flir_files.jpeg(counts, emissivity=0.95))
    assert np.abs(next(read_thermal(path)).celsius() - CELSIUS).min() > 5
    (image,) = read_thermal(path, Radiometry(emissivity=0.6, reflected_celsius=-10))
    np.testing.assert_allclose(image.celsius(), CELSIUS, atol=0.02)


def test_a_cut_sequence_plays_its_whole_frames_at_their_times(tmp_path, caplog):
    times_ms = [900, 1010, 1130, 1240]
    frames = [flir_files.frame(COUNTS + 99 * n, time_ms=ms) for n, ms in enumerate(times_ms)]
    images = list(read_thermal(written(tmp_path / "a.seq", b"".join(frames)[:-100])))
    assert [image.stamp_ns // 10**6 for image in images] == [0, 110, 230]
    assert images[0].data.mean() < images[1].data.mean() < images[2].data.mean()
    assert "after 3 frames" in caplog.text


def test_damage_anywhere_gives_a_picture_or_one_line(tmp_path):
    whole, random = flir_files.frame(COUNTS[:8, :8]), np.random.default_rng(0)
    for trial in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(0, 260 if trial % 2 else len(whole), 6)] = random.integers(
            0, 256, 6
        )
        path = written(tmp_path / f"{trial}.fff", damaged.tobytes())
        try:
            list(read_thermal(path))
        except InputError as error:
            problem = str(error)
            assert problem.count(path.name) == 1


def test_a_huge_stated_size_is_refused(tmp_path):
    size, huge = struct.pack("<3H", 2, 80, 60), struct.pack("<3H", 2, 60000, 60000)
    path = written(tmp_path / "a.fff", flir_files.frame(COUNTS).replace(size, huge))
    with pytest.raises(InputError, match="over the limit"):
        next(read_thermal(path))


def test_an_extracted_png_gets_its_bytes_back_in_order(tmp_path, caplog):
    shifted, noise = (
        texture(1).astype(np.uint16) << 8,
        np.random.default_rng(0).normal(8187, 1.5, (60, 80)),
    )
    pictures = [COUNTS, shifted, noise.astype(np.uint16)]
    write_images(tmp_path, {f"{n}.png": picture for n, picture in enumerate(pictures)})
    assert all(map(np.array_equal, (image.data for image in read_thermal(tmp_path)), pictures))
    assert not caplog.text
    write_images(tmp_path, {"0.png": COUNTS.byteswap()})
    np.testing.assert_array_equal(next(read_thermal(tmp_path)).data, COUNTS)
    assert "bytes swapped" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(("name", "span"), [("0000", (25.95, 62.32)), ("0001", (24.36, 25.47))])
def test_real_cameras_agree_with_another_reader(name, span):
    """The spans are those that the package flyr 5.1 gives."""
    folder = shared_data("visible-ir/raw-flir-pairs")
    (frame,) = read_flir(folder / f"original/{name}.jpg")
    np.testing.assert_array_equal(frame.counts(), cv2.imread(str(folder / f"ir/{name}.png"), -1))
    assert (frame.celsius().min(), frame.celsius().max()) == pytest.approx(span, abs=0.01)
    photograph = cv2.imread(str(folder / f"visible/{name}.png"))
    assert np.abs(frame.photograph().astype(int) - photograph).mean() < 1
