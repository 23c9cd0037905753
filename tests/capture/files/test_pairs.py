import numpy as np
import pytest

from fusenode import InputError, Radiometry, read_thermal
from fusenode.capture.files.inputs import FileInput
from fusenode.capture.files.pairs import read_inputs
from testbed.file_pairs import read_pairs
from testbed.harness import numbered_frames, write_images, write_video


def folders(tmp_path, visible_names, ir_names):
    return [
        str(write_images(tmp_path / side, dict(zip(names, numbered_frames(9), strict=False))))
        for side, names in (("visible", visible_names), ("ir", ir_names))
    ]


def test_videos_pair_by_time(tmp_path, caplog):
    visible = write_video(tmp_path / "v.mkv", numbered_frames(60), 30)
    ir = write_video(tmp_path / "i.mkv", numbered_frames(10), 10)
    pairs = list(read_pairs(str(visible), str(ir)))
    assert [pair.ir[0, 0] for pair in pairs[:29]] == [round(n / 3) for n in range(29)]
    assert (len(pairs), pairs[-1].ir) == (60, None)
    assert "23 of 60 visible frames have no IR frame" in caplog.text


@pytest.mark.parametrize(
    ("visible", "ir"),
    [
        (["a.png", "b.png"], ["A.tif", "B.tif"]),
        (["rgb_2.png", "rgb_10.png"], ["ir_0002.png", "ir_0010.png"]),
        (["FLIR2.png", "FLIR4.png"], ["FLIR1.png", "FLIR3.png"]),
    ],
)
def test_folders_pair_by_name_number_or_order(tmp_path, visible, ir):
    pairs = read_pairs(*folders(tmp_path, visible, ir))
    assert [(pair.visible[0, 0], pair.ir[0, 0]) for pair in pairs] == [(0, 0), (1, 1)]


@pytest.mark.parametrize(
    ("visible", "ir", "reason"),
    [
        (["1.png", "2.png", "3.png"], ["1.png", "3.png", "4.png"], "has no partner"),
        (["v1.png", "v2.png"], ["t1.png", "t3.png"], "has no partner"),
        (["a.png", "b.png"], ["c.png"], "2 visible pictures but 1 IR"),
    ],
)
def test_a_missing_partner_is_not_papered_over(tmp_path, visible, ir, reason):
    with pytest.raises(InputError, match=reason):
        read_pairs(*folders(tmp_path, visible, ir))


@pytest.mark.parametrize(("count", "rate", "last"), [(60, "30", 59), (50, "25", 49)])
def test_a_folder_gets_30_hz_unless_it_has_the_videos_frames(tmp_path, caplog, count, rate, last):
    caplog.set_level("INFO")
    visible = write_video(tmp_path / "v.mkv", numbered_frames(50), 25)
    ir = write_images(tmp_path / "i", {f"{n}.png": f for n, f in enumerate(numbered_frames(count))})
    assert list(read_pairs(str(visible), str(ir)))[-1].ir[0, 0] == last
    assert f"at {rate} Hz" in caplog.text


@pytest.mark.parametrize(("bits", "shown"), [(None, 250), (12, 62), (16, 3), (8, 255)])
@pytest.mark.parametrize("name", ["a.png", "a.mkv"])
def test_a_stated_bit_depth_replaces_the_inferred_one(tmp_path, name, bits, shown):
    dark = np.full((16, 16), 1001, np.uint16)
    write_images(tmp_path, {"a.png": dark})
    write_video(tmp_path / "a.mkv", [dark])
    source = str(tmp_path / name)
    (pair,) = read_inputs([FileInput(source, "camera", bits=bits), FileInput(source, "thermal")])
    assert (pair.visible[0, 0], pair.ir[0, 0]) == (shown, 1001)


def test_a_palette_in_a_16_bit_picture_keeps_its_colours(tmp_path):
    colour = np.full((8, 8, 3), (10, 100, 250), np.uint8)
    write_images(tmp_path, {"a.png": colour.astype(np.uint16) * 257})
    (pair,) = read_pairs(str(tmp_path), str(tmp_path))
    np.testing.assert_array_equal(pair.ir, colour, strict=True)


def test_a_scale_applies_to_grey_that_is_stored_as_colour(tmp_path):
    write_images(tmp_path, {"a.png": np.full((8, 8, 3), 50, np.uint8)})
    (image,) = read_thermal(tmp_path, Radiometry(scale=0.5, offset=-10))
    np.testing.assert_allclose(image.celsius(), 15, atol=0.006)
