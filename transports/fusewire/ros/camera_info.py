"""Builds the fields of a sensor_msgs/CameraInfo, without its header."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fusewire.ros.serial import Fields

_WHOLE_PICTURE = {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False}

# ROS marks a camera as uncalibrated by a K of zeros.
UNCALIBRATED: Fields = {
    "height": 0,
    "width": 0,
    "distortion_model": "",
    "d": [],
    "k": [0.0] * 9,
    "r": [0.0] * 9,
    "p": [0.0] * 12,
    "binning_x": 0,
    "binning_y": 0,
    "roi": _WHOLE_PICTURE,
}


def from_lens(lens: Mapping[str, Any], size: Any = None) -> Fields:
    """Converts a calibration file's lens. `size` is (width, height), if the lens states none."""
    matrix = np.array(lens["camera_matrix"], float).reshape(3, 3)
    ideal = np.array(lens.get("ideal_matrix") or matrix, float).reshape(3, 3)
    distortion = np.array(lens["distortion"], float).ravel().tolist()
    if lens.get("model") == "fisheye":
        model = "equidistant"
    else:
        model = "plumb_bob" if len(distortion) <= 5 else "rational_polynomial"
        distortion += [0.0] * (5 - len(distortion))
    width, height = lens.get("size") or size or (0, 0)
    return UNCALIBRATED | {
        "height": int(height),
        "width": int(width),
        "distortion_model": model,
        "d": distortion,
        "k": matrix.ravel().tolist(),
        "r": np.eye(3).ravel().tolist(),
        "p": np.c_[ideal, np.zeros(3)].ravel().tolist(),
    }


def resized(info: Fields, width: int, height: int) -> Fields:
    """Returns the CameraInfo for the same view at another size. Pixel centres are at integers."""
    roi = info["roi"]
    left, top = roi["x_offset"], roi["y_offset"]
    x = width / (roi["width"] or info["width"] or width)
    y = height / (roi["height"] or info["height"] or height)
    scaling = np.array([[x, 0, (x - 1) / 2 - left * x], [0, y, (y - 1) / 2 - top * y], [0, 0, 1]])
    return info | {
        "height": height,
        "width": width,
        "k": (scaling @ np.reshape(info["k"], (3, 3))).ravel().tolist(),
        "p": (scaling @ np.reshape(info["p"], (3, 4))).ravel().tolist(),
        "binning_x": 0,
        "binning_y": 0,
        "roi": _WHOLE_PICTURE,
    }
