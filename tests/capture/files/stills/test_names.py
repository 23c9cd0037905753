from pathlib import Path

import numpy as np
import pytest

from fusenode import InputError
from fusenode.capture.files.inputs import holds_both_cameras
from testbed import flir_files
from testbed.file_pairs import read_pairs
from testbed.harness import numbered_frames, write_images

SHOTS = {
    "dji": [
        ("DJI_20240501120000_0001_W", "DJI_20240501115959_0001_T"),
        ("DJI_20240501120002_0002_W", "DJI_20240501120002_0002_T"),
        ("DJI_20240501150000_0001_W", "DJI_20240501150001_0001_T"),
    ],
    "dji with a suffix": [
        (f"DJI_2024050112000{n}_000{n}_V_roof", f"DJI_2024050112000{n + 1}_000{n}_T_roof")
        for n in (1, 2, 3)
    ],
    "older dji": [
        ("DJI_0002", "DJI_0001_R"),
        ("DJI_0004", "DJI_0003_R"),
        ("DJI_0008", "DJI_0007_R"),
    ],
    "flir duo": [(f"20190101_12000{n}_8b", f"20190101_12000{n}_R") for n in (0, 2, 4)],
    "autel": [(f"MAX_000{n}", f"IRX_000{n}") for n in (1, 2, 5)],
    "flir": [(f"DC_{n + 1}", f"IR_{n}") for n in (97, 99, 101)],
    "suffixes": [(f"{name}_rgb", f"{name}-thermal") for name in ("barn", "gate", "yard")],
    "prefixes": [(f"VIS{n}", f"IR{n}") for n in (1, 2, 10)],
}


def write(folder, names):
    return str(
        write_images(
            folder, {f"{n}.png": f for n, f in zip(names, numbered_frames(9), strict=False)}
        )
    )


def numbers(visible, ir):
    return [(pair.visible[0, 0], pair.ir[0, 0]) for pair in read_pairs(visible, ir)]


@pytest.mark.parametrize("is_one_folder", [False, True])
@pytest.mark.parametrize("camera", SHOTS)
def test_cameras_names_pair_and_a_lost_file_is_noticed(tmp_path, caplog, camera, is_one_folder):
    visible, ir = (
        write(tmp_path / ("both" if is_one_folder else side), names)
        for side, names in zip("vi", zip(*SHOTS[camera], strict=True), strict=True)
    )
    assert numbers(visible, ir) == [(0, 0), (1, 1), (2, 2)]
    assert holds_both_cameras(visible) == is_one_folder
    assert "in order" not in caplog.text
    Path(ir, f"{SHOTS[camera][1][1]}.png").unlink()
    with pytest.raises(InputError, match=f"{SHOTS[camera][1][0]}.png has no partner"):
        read_pairs(visible, ir)


def test_a_pattern_chooses_among_a_drones_cameras(tmp_path):
    folder = write(tmp_path, [f"DJI_000{n}_{band}" for n in (1, 2) for band in "TWZ"])
    assert numbers(folder, folder) == [(1, 0), (4, 3)]
    assert numbers(f"{folder}/*_Z.png", folder) == [(2, 0), (5, 3)]


def test_flirs_numbered_files_are_told_apart_by_their_contents(tmp_path):
    for n in (1, 3):
        counts = flir_files.counts_of(np.full((6, 8), 10 * n))
        (tmp_path / f"FLIR000{n}.jpg").write_bytes(flir_files.jpeg(counts))
        write_images(tmp_path, {f"FLIR000{n + 1}.jpg": np.full((8, 8), n, np.uint8)})
    assert numbers(str(tmp_path), str(tmp_path)) == [(1, 28315), (3, 30315)]


def test_ordinary_names_are_one_cameras_and_pairing_by_order_is_announced(tmp_path, caplog):
    visible, ir = write(tmp_path / "v", ["r", "t", "v"]), write(tmp_path / "i", ["a", "b", "c"])
    assert numbers(visible, ir) == [(0, 0), (1, 1), (2, 2)]
    assert "paired in order" in caplog.text


@pytest.mark.parametrize(
    "names",
    [
        ("{}.png", "{}.tif"),
        ("MAX_{}.png", "IRX_{}.tiff", "IRX_{}.jpg"),
        ("rgb{}3.png", "ir{}7.tif"),
    ],
)
def test_one_folder_is_separated_by_its_suffixes_or_its_words_alone(tmp_path, names):
    for n in (1, 2):
        frames = [np.full((8, 8), v, t) for v, t in ((n, "u1"), (1000 * n, "u2"), (0, "u1"))]
        write_images(tmp_path, {name.format(n): f for name, f in zip(names, frames, strict=False)})
    assert holds_both_cameras(str(tmp_path))
    assert numbers(str(tmp_path), str(tmp_path)) == [(1, 1000), (2, 2000)]
