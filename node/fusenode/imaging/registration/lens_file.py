"""Reads lens calibrations from OpenCV's FileStorage, ROS's camera_info and Kalibr."""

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
_DISTORTION_KEYS = (
    "distortioncoefficients",
    "distcoeffs",
    "distcoeff",
    "distortioncoeffs",
    "distortion",
    "d",
    "dist",
)
# A stereo calibration adds its camera's name to each key, as in M1, cameraMatrix2 or left_K.
_STEREO_CAMERAS = (
    *("0", "1", "2", "left", "right", "l", "r"),
    *("visible", "vis", "rgb", "color", "thermal", "ir"),
)
_STEREO_KEYS = {key: key for key in (*_MATRIX_KEYS, *_DISTORTION_KEYS)} | {"m": "k"}
_MODELS = {
    "plumbbob": "pinhole",
    "rationalpolynomial": "pinhole",
    "pinhole": "pinhole",
    "radtan": "pinhole",
    "radialtangential": "pinhole",
    "none": "pinhole",
    "equi": "fisheye",
    "equidistant": "fisheye",
    "fisheye": "fisheye",
}


def read_lens(source: str | Path) -> Lens:
    """Reads one camera's lens calibration, or raises `InputError` with the reason.

    Args:
        source: A file. If it holds several cameras, or states no model, those follow its name:
            `camchain.yaml#cam1`, `lens.yml#fisheye` or `stereo.yml#2#pinhole`.
    """
    path, choices = split_choices(source)
    model = next((_MODELS[choice] for choice in choices if choice in _MODELS), None)
    camera = next((choice for choice in choices if choice not in _MODELS), None)
    text = read_text(path)
    try:
        return _lens(_choose_camera(_fields(_parse(text)), camera, path), model, Path(source).name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        reason = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(
            f"{path} is not YAML, XML or JSON ({reason}); give a lens calibration"
        ) from error


def split_choices(source: str | Path) -> tuple[Path, list[str]]:
    """Splits FILE#CHOICE#CHOICE into the file and the choices."""
    path, choices = Path(source), []
    while "#" in path.name[1:] and not path.exists():
        name, _, choice = path.name.rpartition("#")
        path = path.with_name(name)
        choices.append(_plain(choice))
    return path, choices


def _parse(text: str) -> Any:
    """Parses any of the formats into dictionaries, lists and strings."""
    if text.lstrip().startswith("<"):
        return _from_xml(ElementTree.fromstring(text.strip()))
    # OpenCV's `%YAML:1.0` is not YAML, nor are its JSON's comments; BaseLoader ignores its tags.
    text = re.sub(r"(?m)^\s*(%YAML|//).*", "", text).expandtabs(2)
    return next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} or element.text or ""


def _fields(document: Any) -> dict[str, Any]:
    items = document.items() if isinstance(document, dict) else ()
    return {_plain(key): value for key, value in items}


def _choose_camera(fields: dict[str, Any], name: str | None, path: Path) -> dict[str, Any]:
    cameras = _cameras(fields)
    if name in cameras:
        return cameras[name]
    if name and not cameras:
        raise InputError(f"it has no camera or model {name!r}; after #, write pinhole or fisheye")
    if name or len(cameras) > 1:
        choices = " or ".join(f"{path.name}#{camera}" for camera in cameras)
        cause = f"it has no camera {name!r}" if name else f"it holds {len(cameras)} cameras"
        raise InputError(f"{cause}; choose one, as {choices}")
    return next(iter(cameras.values()), fields)


def _cameras(fields: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the fields of each named camera. A file of one camera usually names none."""
    if _is_camera(fields):
        return {}
    cameras = {name: _fields(value) for name, value in fields.items()}  # as Kalibr nests them
    for name in _STEREO_CAMERAS:
        cameras[name] = cameras.get(name, {}) | {
            plain_key: fields[written]
            for key, plain_key in _STEREO_KEYS.items()
            for written in (key + name, name + key)
            if written in fields
        }
    return {name: fields | own for name, own in cameras.items() if _is_camera(own)}


def _is_camera(fields: dict[str, Any]) -> bool:
    return any(key in fields for key in (*_MATRIX_KEYS, "intrinsics"))


def _camera_matrix(fields: dict[str, Any]) -> list[float] | None:
    if any(key in fields for key in _MATRIX_KEYS) or "intrinsics" not in fields:
        return _numbers(fields, *_MATRIX_KEYS)
    intrinsics = _numbers(fields, "intrinsics") or []
    if len(intrinsics) == 9:
        return intrinsics
    if _plain(str(fields.get("cameramodel") or "pinhole")) != "pinhole" or len(intrinsics) != 4:
        raise InputError(
            "its camera_model is not pinhole; calibrate as pinhole-radtan or pinhole-equi"
        )
    fx, fy, cx, cy = intrinsics
    return [fx, 0, cx, 0, fy, cy, 0, 0, 1]


def _stated_model(fields: dict[str, Any]) -> str | None:
    if name := fields.get("distortionmodel"):
        if not isinstance(name, str) or _plain(name) not in _MODELS:
            raise InputError(
                "its distortion_model is unknown; "
                "use plumb_bob, rational_polynomial, radtan or equidistant"
            )
        return _MODELS[_plain(name)]
    if flag := fields.get("fisheyemodel"):
        return "fisheye" if str(flag).strip().lower() in ("1", "1.", "1.0", "true") else "pinhole"
    # A camera model of "pinhole" says nothing of the distortion, as Kalibr's fisheyes have it too.
    names = (_plain(str(fields.get(key))) for key in ("model", "cameramodel"))
    return "fisheye" if "fisheye" in map(_MODELS.get, names) else None


def _lens(fields: dict[str, Any], chosen_model: str | None, name: str) -> Lens:
    matrix, distortion = _camera_matrix(fields), _numbers(fields, *_DISTORTION_KEYS)
    if matrix is None or distortion is None:
        missing = "camera_matrix" if matrix is None else "distortion_coefficients"
        raise InputError(f"it has no {missing}; give an OpenCV, ROS or Kalibr lens calibration")
    if not any(matrix):
        raise InputError("its camera matrix is all zeros; calibrate that camera first")

    model = chosen_model or _stated_model(fields)
    if model is None and len(distortion) == 4 and any(distortion):
        raise InputError(
            "four coefficients without a distortion_model are ambiguous, as both lens models have "
            f"four; give the file as {name}#fisheye or {name}#pinhole"
        )
    width, height = (_numbers(fields, f"image{side}", side) or [] for side in ("width", "height"))
    size = width + height or _numbers(fields, "imagesize", "cameraresolution", "resolution")
    if model == "fisheye" and not any(distortion[4:]):
        distortion = distortion[:4]  # Some drivers pad the four coefficients to five.
    return Lens.from_dict(
        {
            "camera_matrix": matrix,
            "distortion": distortion or [0] * 4,
            "model": model or "pinhole",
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
