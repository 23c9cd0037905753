import cv2
import numpy as np
import pytest

from fusenode import Calibration, Clock, ImageFusion
from fusenode.capture.files.media import VideoFile
from testbed.harness import error_of, fusenode, texture, write_images, write_video
from testbed.needs import shared_data

pytestmark = pytest.mark.slow


def fuse(*arguments):
    result = fusenode("fuse", *arguments)
    assert result.returncode == 0, result.stderr
    return result


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def colour(seed, size=(160, 120)):
    return np.dstack([texture(seed + channel, size) for channel in range(3)])


@pytest.fixture
def stills(tmp_path):
    write_images(tmp_path, {"visible.png": colour(0), "ir.png": texture(1)})
    return tmp_path / "visible.png", tmp_path / "ir.png"


@pytest.mark.parametrize("method", ["map", "select"])
def test_a_still_is_what_the_python_interface_gives(tmp_path, stills, method):
    output = tmp_path / "new folder" / "fused.PNG"
    assert fuse(*stills, "-o", output, "--method", method).stdout == f"{output}\n"
    expected = ImageFusion(method).update(colour(0), texture(1)).image
    np.testing.assert_array_equal(read(output), expected)


def test_options_reach_the_fusion(tmp_path, stills):
    calibration = Calibration(np.array([[0.5, 0, 30], [0, 0.5, 20], [0, 0, 1]]))
    calibration.save(tmp_path / "rig.json")
    options = ["--calibration", tmp_path / "rig.json", "--reference", stills[0]]
    fuse(*stills, "-o", tmp_path / "out.png", *options, "--output-size", "81x61")
    fusion = ImageFusion(calibration=calibration, reference=colour(0), output_size=(81, 61))
    expected = fusion.update(colour(0), texture(1)).image
    np.testing.assert_array_equal(read(tmp_path / "out.png"), expected)


def test_unrelated_stills_in_a_folder_do_not_affect_each_other(tmp_path):
    visible = write_images(tmp_path / "v", {f"scene {n}.png": colour(10 * n) for n in range(3)})
    ir = write_images(tmp_path / "i", {f"scene {n}.png": texture(10 * n + 1) for n in range(3)})
    assert "100%" in fuse(visible, ir, "-o", tmp_path / "out").stderr
    for n in range(3):
        expected = ImageFusion().update(colour(10 * n), texture(10 * n + 1)).image
        np.testing.assert_array_equal(read(tmp_path / f"out/scene {n}.png"), expected)


def test_a_sequence_in_a_folder_goes_on_through_darkness(tmp_path):
    noise = np.random.default_rng(0).integers(0, 9, (2, 120, 160, 3), np.uint8)
    frames = [colour(0), *noise]
    visible = write_images(tmp_path / "v", {f"{n}.png": frames[n] for n in range(3)})
    ir = write_images(tmp_path / "i", {f"{n}.png": texture(1) + n for n in range(3)})
    fuse(visible, ir, "-o", tmp_path / "out")
    fusion = ImageFusion()
    expected = [fusion.update(frames[n], texture(1) + n).image for n in range(3)]
    np.testing.assert_array_equal(read(tmp_path / "out/2.png"), expected[2])


@pytest.mark.parametrize(
    ("name", "size"), [("a.mp4", (160, 120)), ("a.mkv", (161, 121)), ("a.avi", (160, 120))]
)
def test_a_video_keeps_its_frames_times_size_and_colours(tmp_path, name, size):
    times_ms = [0, 40, 80, 200, 240]
    visible = write_video(tmp_path / "v.mkv", [colour(0, size)] * 5, 25, times_ms)
    ir = write_video(tmp_path / "i.mkv", [texture(1, size)] * 3, 9)
    fuse(visible, ir, "-o", tmp_path / name)
    frames = list(VideoFile("a", str(tmp_path / name)).read(Clock()))
    assert [frame.stamp_ns // 10**6 for frame in frames] == times_ms
    expected = ImageFusion().update(colour(0, size), texture(1, size)).image
    assert np.abs(cv2.blur(frames[0].data.astype(float) - expected, (9, 9))).mean() < 3


def test_an_unaligned_pair_is_aligned_unasked(tmp_path):
    rig = shared_data("visible-ir/roadscene-unregistered")
    pair = [sorted((rig / side).iterdir())[0] for side in ("visible", "ir")]
    assert fusenode("calibrate", *pair, "-o", tmp_path / "rig.json").returncode == 0
    ways = {"auto": [], "given": ["--calibration", tmp_path / "rig.json"], "none": ["--no-align"]}
    for name, options in ways.items():
        fuse(*pair, "-o", tmp_path / f"{name}.png", *options)
    auto, given, none = (read(tmp_path / f"{name}.png").astype(int) for name in ways)
    assert np.abs(auto - given).mean() < np.abs(none - given).mean() / 4


def test_inputs_are_never_overwritten(tmp_path, stills):
    before = stills[0].read_bytes()
    for output in (stills[0], tmp_path):
        assert "choose another output" in error_of("fuse", *stills, "-o", output)
    assert stills[0].read_bytes() == before


def test_a_failure_leaves_the_old_output_and_no_partial_file(tmp_path):
    frames = write_images(tmp_path / "frames", {f"{n}.png": texture(0) for n in range(3)})
    (frames / "2.png").write_text("damaged")
    (tmp_path / "out.mp4").write_text("earlier result")
    result = fusenode("fuse", frames, frames, "-o", tmp_path / "out.mp4")
    assert result.returncode == 1
    assert "2.png is damaged" in result.stderr.splitlines()[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["frames", "out.mp4"]
    assert (tmp_path / "out.mp4").read_text() == "earlier result"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("visible.png missing.png -o out.png", "missing.png does not exist"),
        ("visible.png ir.png -o out.docx", "cannot write out.docx"),
        ("*.png *.png -o ../out.png", "cannot hold 2 pictures"),
        ("visible.png ir.png -o out.png --output-size big", "is not a size"),
        ("visible.png ir.png -o out.png --ir-profile lepton", "needs raw 16-bit frames"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, stills, arguments, message):
    assert message in error_of("fuse", *arguments.split(), cwd=tmp_path)
