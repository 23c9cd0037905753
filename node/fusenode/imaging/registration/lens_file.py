"""Reads lens calibrations from OpenCV's FileStorage (YAML, XML, JSON) and ROS's camera_info."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.imaging.calibration import Lens

# Keys are compared in lower case and without punctuation. K and D are those of a ROS message.
_MATRIX_KEYS = ("cameramatrix", "intrinsicmatrix", "k", "mtx")
_DISTORTION_KEYS = ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "d", "dist")
_MODELS = {
    "plumbbob": "pinhole",
    "rationalpolynomial": "pinhole",
    "pinhole": "pinhole",
    "equidistant": "fisheye",
    "fisheye": "fisheye",
}


def read_lens(path: str | Path) -> Lens:
    """Reads one camera's lens calibration, or raises `InputError` with the reason."""
    text = read_text(path)
    try:
        return _lens(_parse(text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        reason = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(
            f"{path} is not YAML, XML or JSON ({reason}); give an OpenCV or ROS lens calibration"
        ) from error


def _parse(text: str) -> Any:
    """Parses any of the formats into dictionaries, lists and strings."""
    if text.lstrip().startswith("<"):
        return _from_xml(ElementTree.fromstring(text.strip()))
    # OpenCV's `%YAML:1.0` is not YAML, nor are its JSON's comments; BaseLoader ignores its tags.
    text = re.sub(r"(?m)^\s*(%YAML|//).*", "", text).expandtabs(2)
    return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} or element.text or ""


def _lens(document: Any) -> Lens:
    items = document.items() if isinstance(document, dict) else ()
    fields = {_plain(key): value for key, value in items}
    matrix = _numbers(fields, *_MATRIX_KEYS)
    distortion = _numbers(fields, *_DISTORTION_KEYS)
    if matrix is None or distortion is None:
        missing = "camera_matrix" if matrix is None else "distortion_coefficients"
        raise InputError(f"it has no {missing}; give one camera's OpenCV or ROS lens calibration")
    if not any(matrix):
        raise InputError("its camera matrix is all zeros; calibrate that camera first")

    is_fisheye = _numbers(fields, "fisheyemodel") == [1]
    name = fields.get("distortionmodel") or ("fisheye" if is_fisheye else "pinhole")
    if not isinstance(name, str) or _plain(name) not in _MODELS:
        raise InputError(
            "its distortion_model is unknown; use plumb_bob, rational_polynomial or equidistant"
        )
    width, height = (_numbers(fields, f"image{side}", side) or [] for side in ("width", "height"))
    size = width + height or _numbers(fields, "imagesize", "cameraresolution", "resolution")
    model = _MODELS[_plain(name)]
    if model == "fisheye" and not any(distortion[4:]):
        distortion = distortion[:4]  # Some drivers pad the four coefficients to five.
    return Lens.from_dict(
        {
            "camera_matrix": matrix,
            "distortion": distortion or [0] * 4,
            "model": model,
            "size": size,
        }
    )


def _numbers(fields: dict[str, Any], *keys: str) -> list[float] | None:
    """The numbers, row after row, under the first of these keys that is present."""
    key = next((key for key in keys if key in fields), None)
    if key is None:
        return None
    value = fields[key]
    if isinstance(value, dict):
        value = value.get("data")
    rows = value.split() if isinstance(value, str) else value
    try:
        return [
            float(n) for row in rows[:16] for n in (row[:16] if isinstance(row, list) else [row])
        ]
    except (TypeError, ValueError) as error:
        raise InputError(f"{key} does not hold numbers; correct it") from error


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
