import cv2
import numpy as np
import pytest

from fusenode.core.errors import InputError
from fusenode.imaging.registration.lens_file import read_lens

MATRIX = np.array([[500.5, 0, 320], [0, 501, 240], [0, 0, 1]])
DISTORTION = np.array([-0.25, 0.1, 1e-5, 0, 0])
ROS_FILE = """\
image_width: 640
image_height: 480
camera_name: front
camera_matrix:
  rows: 3
  cols: 3
  data: [500.5, 0., 320,
         0., 501, 240, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.25, 0.1, 1e-05, 0, 0]
"""
ROS_ECHO = """\
header:
  frame_id: front
height: 480
width: 640
distortion_model: plumb_bob
d: [-0.25, 0.1, 1.0e-05, 0.0, 0.0]
k: [500.5, 0.0, 320.0, 0.0, 501.0, 240.0, 0.0, 0.0, 1.0]
---
height: 4"""


def read(text, tmp_path):
    (path := tmp_path / "lens").write_text(text, encoding="utf-8")
    return read_lens(path)


def assert_is_the_lens(lens):
    np.testing.assert_array_equal(lens.camera_matrix, MATRIX)
    np.testing.assert_array_equal(lens.distortion, DISTORTION[: len(lens.distortion)])
    assert lens.size == (640, 480)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_reads_what_opencv_writes(suffix, model, tmp_path):
    path = tmp_path / f"lens.{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon 12:30:00")
    storage.writeComment("flags: +fix_principal_point")
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("fisheye_model", int(model == "fisheye"))
    storage.write("camera_matrix", MATRIX)
    storage.write("distortion_coefficients", DISTORTION[: 4 if model == "fisheye" else 5, None])
    storage.release()
    assert_is_the_lens(lens := read_lens(path))
    assert lens.model == model


@pytest.mark.parametrize(
    "text",
    [
        ROS_FILE,
        ROS_ECHO,
        "\ufeff" + ROS_FILE.replace("\n", "\r\n"),
        "%YAML:1.0\n" + ROS_FILE.replace("matrix:", "matrix: !!opencv-matrix"),
        f'{{"mtx": {MATRIX.tolist()}, "dist": [{DISTORTION.tolist()}], "imageSize": [640, 480]}}',
    ],
)
def test_reads_ros_and_hand_made_files(text, tmp_path):
    assert_is_the_lens(read(text, tmp_path))


def test_ros_calls_a_fisheye_equidistant(tmp_path):
    assert read(ROS_FILE.replace("plumb_bob", "equidistant"), tmp_path).model == "fisheye"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no camera_matrix"),
        ("a: [1", "not YAML"),
        ("<a><b></a>", "not YAML, XML"),
        (ROS_FILE.replace("distortion_coefficients", "other"), "no distortion_coefficients"),
        (ROS_FILE.replace("plumb_bob", "omni"), "distortion_model is unknown"),
        (ROS_FILE.replace("500.5", "wide"), "does not hold numbers"),
        (ROS_FILE.replace("500.5, ", ""), "3 rows of 3"),
        (ROS_FILE.replace("0, 0, 1]", "320, 240, 1]"), "last row"),
        (f"K: {[0] * 9}\nD: []", "calibrate that camera first"),
    ],
)
def test_a_bad_file_is_explained_in_one_line(text, reason, tmp_path):
    with pytest.raises(InputError, match=reason) as caught:
        read(text, tmp_path)
    assert "\n" not in str(caught.value)


KALIBR_CAMERA = """\
cam{}:
  camera_model: pinhole
  distortion_coeffs: [-0.25, 0.1, 1.0e-05, 0]
  distortion_model: {}
  intrinsics: [{}, 501, 320, 240]
  resolution: [640, 480]
"""


def test_a_kalibr_chain_needs_a_choice_only_among_several_cameras(tmp_path):
    assert_is_the_lens(lens := read(KALIBR_CAMERA.format(0, "radtan", 500.5), tmp_path))
    assert lens.model == "pinhole"
    chain = KALIBR_CAMERA.format(0, "radtan", 9) + KALIBR_CAMERA.format(1, "equidistant", 500.5)
    with pytest.raises(InputError, match="2 cameras; choose one, as lens#cam0 or lens#cam1"):
        read(chain, tmp_path)
    assert_is_the_lens(lens := read_lens(tmp_path / "lens#cam1"))
    assert lens.model == "fisheye"
    with pytest.raises(InputError, match="no camera 'cam2'"):
        read_lens(tmp_path / "lens#cam2")
    with pytest.raises(InputError, match="camera_model is not pinhole"):
        read(KALIBR_CAMERA.format(0, "radtan", 9).replace("pinhole", "omni"), tmp_path)


def write_storage(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in {"image_width": 640, "image_height": 480, **values}.items():
        storage.write(key, value)
    storage.release()


@pytest.mark.parametrize(
    ("keys", "cameras"),
    [("M{} D{}", "1 2"), ("cameraMatrix{} distCoeffs{}", "1 2"), ("{}_K {}_D", "left right")],
)
def test_one_camera_of_opencvs_stereo_calibration_is_chosen(tmp_path, keys, cameras):
    names = [key.format(camera) for camera in cameras.split() for key in keys.split()]
    values = dict(zip(names, [np.eye(3), np.ones(5), MATRIX, DISTORTION], strict=True))
    write_storage(path := tmp_path / "stereo.yml", R=np.eye(3), **values)
    with pytest.raises(InputError, match="2 cameras"):
        read_lens(path)
    assert_is_the_lens(read_lens(f"{path}#{cameras.split()[1]}"))


def test_four_coefficients_need_a_model(tmp_path):
    write_storage(path := tmp_path / "a#1.yml", K=MATRIX, D=DISTORTION[:4])
    with pytest.raises(InputError, match=r"ambiguous.*a#1.yml#fisheye or a#1.yml#pinhole"):
        read_lens(path)
    for model in ("fisheye", "pinhole"):
        assert read_lens(f"{path}#{model}").model == model


@pytest.mark.parametrize("model", ["fisheye_model: true", "model: fisheye"])
def test_a_rigs_file_may_name_its_cameras_by_band(tmp_path, model):
    (tmp_path / "rig.yml").write_text(
        "K_rgb: [600, 0, 320, 0, 600, 240, 0, 0, 1]\nD_rgb: [0.1, 0, 0, 0]\n"
        f"K_ir: [150, 0, 80, 0, 150, 60, 0, 0, 1]\nD_ir: [0.2, 0, 0, 0]\n{model}"
    )
    lens = read_lens(tmp_path / "rig.yml#ir")
    assert (lens.camera_matrix[0, 0], lens.distortion[0], lens.model) == (150, 0.2, "fisheye")
