"""Temperatures through `fuse`, a real node, its recording and its viewer."""

import cv2
import numpy as np
import pytest

from fusenode import ImageFusion, InspectionPicture, Radiometry, read_flir, read_thermal
from fusenode.recording.reader import own_recording
from fusenode.viewer.temperature import celsius_at
from testbed import flir_files
from testbed.harness import fusenode, texture, write_images, write_video

pytestmark = pytest.mark.slow

CELSIUS = texture(1, (80, 60)).astype(np.float32) / 8 + 10


def succeed(*arguments):
    result = fusenode(*arguments)
    assert result.returncode == 0, result.stderr
    return result


def test_a_flir_jpeg_alone_is_fused_with_its_photograph_at_its_offset(tmp_path):
    path, photo = tmp_path / "a.jpg", np.dstack([texture(0, (640, 480))] * 3)
    counts = flir_files.counts_of(CELSIUS)
    path.write_bytes(flir_files.jpeg(counts, photo=photo, placement=(2, 30, -10)))
    (frame,) = read_flir(path)
    assert frame.calibration().to_visible([-0.5, -0.5]).tolist() == [189.5, 109.5]
    options = ["--colouring", "inspection", "--span", "0,50", "--emissivity", "0.8"]
    succeed("fuse", path, "-o", tmp_path / "out.png", *options)
    celsius = frame.celsius(Radiometry(emissivity=0.8))
    expected = InspectionPicture((0, 50)).draw(celsius, frame.photograph(), frame.calibration())
    assert np.abs(cv2.imread(str(tmp_path / "out.png")).astype(int) - expected).mean() < 0.2


def test_a_thermal_source_alone_is_conditioned(tmp_path):
    write_images(tmp_path, {"a.tif": CELSIUS + 273.15})
    assert "as kelvin" in succeed("fuse", tmp_path / "a.tif", "-o", tmp_path / "out.png").stderr
    expected = ImageFusion().update(None, next(read_thermal(tmp_path / "a.tif")).data).image
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out.png"), -1), expected)


def test_temperatures_reach_a_recording_and_the_viewers_probe(tmp_path):
    gappy = CELSIUS.copy()
    gappy[:, :40] = np.nan
    write_images(tmp_path / "map", {f"{n}.tif": gappy for n in range(4)})
    write_video(tmp_path / "ir.mkv", [np.rint((CELSIUS + 40) * 8).astype("u2")] * 4)
    (tmp_path / "rig.toml").write_text(
        "ir = {source = 'ir.mkv', scale = 0.125, offset = -40}\n"
        "sensors.map = {kind = 'thermal', source = 'map'}\nfusion.colouring = 'inspection'"
    )
    succeed("run", tmp_path / "rig.toml", "--record", tmp_path / "a.mcap", "--record-fused")
    recording = own_recording(tmp_path / "a.mcap")
    ir, gaps, fused = (next(recording.messages([f"{n}/image"])) for n in ("ir", "map", "fused"))
    np.testing.assert_allclose(ir.celsius(), CELSIUS, atol=0.006)
    np.testing.assert_allclose(gaps.celsius(), gappy, atol=0.006)
    assert fused.data.shape == (360, 480, 3)
    assert celsius_at(ir, (0.999, 0.999), fused, None) == pytest.approx(CELSIUS[-1, -1], abs=0.06)
    assert celsius_at(gaps, (0.1, 0.5), gaps, None) is None
