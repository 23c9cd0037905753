"""The mapping between a rig's thermal and visible pictures, and its JSON file.

Pixel centres are at whole numbers, and sizes are (width, height).
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from fusenode.core.errors import InputError
from fusenode.core.files import read_json, replacing

Size = tuple[int, int]
Floats = NDArray[np.float64]

FORMAT_VERSION = 1
NOWHERE = -1e6  # The coordinate of a point that the other sensor cannot see.
_MAP_NODES = 240  # Maps are smooth: they are computed at this many columns and interpolated.
_COEFFICIENT_COUNTS = {"pinhole": (4, 5, 8, 12, 14), "fisheye": (4,)}
_UNDISTORT_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)


def resizing(source: Size, target: Size) -> Floats:
    """Returns the homography from a picture's pixels to those of a resized copy."""
    x, y = target[0] / source[0], target[1] / source[1]
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def project(homography: Floats, points: Floats) -> Floats:
    """Apply a homography (3, 3) to points (..., 2); those beyond its horizon become NaN."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    depth = mapped[..., 2:]
    return mapped[..., :2] / np.where(depth > 0, depth, np.nan)


def inverse(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix), np.float64)


def size_of(image: NDArray[Any]) -> Size:
    """Returns a picture's (width, height)."""
    return image.shape[1], image.shape[0]


@dataclass(frozen=True, eq=False)
class Lens:
    """A camera's lens distortion, in OpenCV's pinhole or fisheye model.

    Observed pixels are those in the camera's picture. Ideal pixels are those that a camera without
    distortion would give.

    Attributes:
        camera_matrix: The 3x3 intrinsic matrix, in pixels.
        distortion: OpenCV's coefficients: 4, 5, 8, 12 or 14 for a pinhole, and 4 for a fisheye.
        model: "pinhole" or "fisheye".
        size: The (width, height) at which the lens was calibrated, if known.
        ideal_matrix: The intrinsic matrix of the ideal pixels. None means `camera_matrix`.

    Raises:
        InputError: A field has the wrong shape or value.
    """

    camera_matrix: Floats
    distortion: Floats
    model: str = "pinhole"
    size: Size | None = None
    ideal_matrix: Floats | None = None

    def __post_init__(self) -> None:
        if self.ideal_matrix is not None:
            _set(self, ideal_matrix=_matrix(self.ideal_matrix, "ideal_matrix"))
        matrix = _matrix(self.camera_matrix, "camera_matrix")
        if tuple(matrix[2]) != (0, 0, 1):
            raise InputError("the last row of camera_matrix must be 0, 0, 1; is it transposed?")
        distortion = _numbers(self.distortion, "distortion").ravel()
        counts = _COEFFICIENT_COUNTS.get(str(self.model))
        if counts is None:
            raise InputError(f"unknown lens model {self.model!r}; use pinhole or fisheye")
        if distortion.size not in counts:
            raise InputError(
                f"a {self.model} lens takes {' or '.join(map(str, counts))} distortion "
                f"coefficients, not {distortion.size}; check the lens calibration"
            )
        _set(self, camera_matrix=matrix, distortion=distortion, size=_size(self.size, "size"))

    def resized(self, size: Size) -> Lens:
        """Returns the same lens for pictures of another (width, height)."""
        scaling = resizing(self.size or size, size)
        camera = scaling @ self.camera_matrix
        ideal = None if self.ideal_matrix is None else scaling @ self.ideal_matrix
        return replace(self, camera_matrix=camera, size=size, ideal_matrix=ideal)

    @property
    def _ray_to_ideal(self) -> Floats:
        return self.camera_matrix if self.ideal_matrix is None else self.ideal_matrix

    def undistort(self, pixels: Floats) -> Floats:
        """Converts observed pixels, of shape (..., 2), to ideal ones."""
        matrix, points = self.camera_matrix, np.nan_to_num(pixels).reshape(-1, 1, 2)
        # OpenCV 5 folded undistortPointsIter into undistortPoints.
        pinhole = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        invert: Any = cv2.fisheye.undistortPoints if self.model == "fisheye" else pinhole
        rays = invert(
            points, matrix, self.distortion, R=np.eye(3), P=np.eye(3), criteria=_UNDISTORT_UNTIL
        )
        ideal = project(self._ray_to_ideal, rays)
        return np.where(np.isnan(pixels), np.nan, ideal.reshape(pixels.shape))

    def distort(self, ideal: Floats) -> Floats:
        """Converts ideal pixels (..., 2) to observed ones, or to NaN beyond the model's range."""
        matrix = self.camera_matrix
        rays = project(inverse(self._ray_to_ideal), np.nan_to_num(ideal)).reshape(-1, 1, 2)
        if self.model == "fisheye":
            pixels = cv2.fisheye.distortPoints(rays, matrix, self.distortion)
        else:
            rays, still = np.dstack([rays, np.ones((len(rays), 1))]), np.zeros(3)
            pixels = cv2.projectPoints(rays, still, still, matrix, self.distortion)[0]
        observed = np.asarray(pixels, np.float64).reshape(ideal.shape)
        round_trip_px = np.linalg.norm(self.undistort(observed) - ideal, axis=-1, keepdims=True)
        return np.where(round_trip_px < 1, observed, np.nan)

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields as they are stored in a calibration file."""
        fields = {
            "model": self.model,
            "size": self.size and list(self.size),
            "camera_matrix": self.camera_matrix.tolist(),
            "distortion": self.distortion.tolist(),
            "ideal_matrix": None if self.ideal_matrix is None else self.ideal_matrix.tolist(),
        }
        return _without_nones(fields)

    @classmethod
    def from_dict(cls, fields: Any) -> Lens:
        """Builds a lens from the result of `to_dict`, or raises `InputError`."""
        _check_keys(fields, {"camera_matrix", "distortion"}, {"model", "size", "ideal_matrix"})
        return cls(**fields)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Where a rig's IR picture lies in its visible picture.

    Get one from `Calibration.load` or `fusenode.calibrate`. It cannot be changed. Pixel centres are
    at whole numbers.

    Attributes:
        ir_to_visible: The 3x3 homography from an IR pixel (x, y, 1) to a visible one. For a camera
            that has a lens below, it applies to undistorted pixels.
        visible_size: The (width, height) of the visible pictures that it was made for. If None, it
            is applied unscaled to pictures of any size.
        ir_size: The same, for the IR pictures.
        confidence: A score from 0 to 1, if known. It is not a probability; automatic calibration
            accepts 0.5 and above.
        visible_lens: The visible camera's lens distortion, if any.
        ir_lens: The IR camera's lens distortion, if any.

    Raises:
        InputError: The homography is not an invertible 3x3 matrix, or another field is invalid.
    """

    ir_to_visible: Floats
    visible_size: Size | None = None
    ir_size: Size | None = None
    confidence: float | None = None
    visible_lens: Lens | None = None
    ir_lens: Lens | None = None

    def __post_init__(self) -> None:
        homography = _matrix(self.ir_to_visible, "ir_to_visible")
        if self.confidence is not None:
            confidence = _numbers(self.confidence, "confidence")
            if confidence.ndim or not 0 <= confidence <= 1:
                raise InputError("confidence must be a number from 0 to 1; correct or remove it")
            _set(self, confidence=float(confidence))
        _set(
            self,
            ir_to_visible=_numbers(homography / (homography[2, 2] or 1), "ir_to_visible"),
            visible_size=_size(self.visible_size, "visible_size"),
            ir_size=_size(self.ir_size, "ir_size"),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Calibration) and self.to_dict() == other.to_dict()

    @classmethod
    def stretched(cls, visible_size: Size, ir_size: Size) -> Calibration:
        """Returns the calibration of two pictures that show exactly the same view.

        Args:
            visible_size: The visible picture's (width, height) in pixels.
            ir_size: The IR picture's (width, height) in pixels.
        """
        return cls(resizing(ir_size, visible_size), visible_size, ir_size)

    def resized(self, visible_size: Size, ir_size: Size) -> Calibration:
        """Returns the same mapping for the same views at other resolutions.

        Args:
            visible_size: The new visible (width, height) in pixels.
            ir_size: The new IR (width, height) in pixels.
        """
        own_visible_size, own_ir_size = self.visible_size or visible_size, self.ir_size or ir_size
        visible_lens, ir_lens = self.visible_lens, self.ir_lens
        return Calibration(
            resizing(own_visible_size, visible_size)
            @ self.ir_to_visible
            @ resizing(ir_size, own_ir_size),
            visible_size,
            ir_size,
            self.confidence,
            visible_lens and visible_lens.resized(own_visible_size).resized(visible_size),
            ir_lens and ir_lens.resized(own_ir_size).resized(ir_size),
        )

    def to_visible(self, ir_pixels: ArrayLike) -> Floats:
        """Maps points from the IR picture to the visible one.

        Args:
            ir_pixels: (x, y) positions in IR pixels, of shape (..., 2).

        Returns:
            Visible pixel positions of the same shape. They may lie outside the picture, and are NaN
                where the mapping is undefined.
        """
        return _transfer(ir_pixels, self.ir_lens, self.ir_to_visible, self.visible_lens)

    def to_ir(self, visible_pixels: ArrayLike) -> Floats:
        """Maps points from the visible picture to the IR one.

        Args:
            visible_pixels: (x, y) positions in visible pixels, of shape (..., 2).

        Returns:
            IR pixel positions of the same shape. They may lie outside the picture, and are NaN
                where the mapping is undefined.
        """
        visible_to_ir = inverse(self.ir_to_visible)
        return _transfer(visible_pixels, self.visible_lens, visible_to_ir, self.ir_lens)

    def ir_coordinates(
        self, output_size: Size, ir_size: Size
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Computes the maps with which `cv2.remap` warps the IR picture onto the visible view.

        Args:
            output_size: The warped picture's (width, height) in pixels.
            ir_size: The IR picture's (width, height) in pixels.

        Returns:
            The IR x and the IR y of each output pixel, as two float32 arrays of shape (height,
                width). Where the mapping is undefined, they lie far outside the picture.
        """
        width, height = output_size
        step = 1 << (max(width, height) // _MAP_NODES // 2).bit_length()
        columns, rows = ((np.arange(-1, n // step + 2) + 0.5) * step - 0.5 for n in output_size)
        nodes = self.resized(output_size, ir_size).to_ir(np.dstack(np.meshgrid(columns, rows)))
        nodes = np.nan_to_num(nodes, nan=NOWHERE).clip(NOWHERE, -NOWHERE)
        map_x, map_y = (
            cv2.resize(nodes[..., axis].astype(np.float32), None, fx=step, fy=step)[
                step : step + height, step : step + width
            ].astype(np.float32)
            for axis in (0, 1)
        )
        return map_x, map_y

    def to_dict(self) -> dict[str, Any]:
        """Returns the contents of the calibration file, as plain lists and numbers."""
        fields = {
            "version": FORMAT_VERSION,
            "ir_to_visible": self.ir_to_visible.tolist(),
            "visible_size": self.visible_size and list(self.visible_size),
            "ir_size": self.ir_size and list(self.ir_size),
            "confidence": self.confidence,
            "visible_lens": self.visible_lens and self.visible_lens.to_dict(),
            "ir_lens": self.ir_lens and self.ir_lens.to_dict(),
        }
        return _without_nones(fields)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Calibration:
        """Builds a calibration from the contents of its file.

        Args:
            fields: A mapping like the one that `to_dict` returns.

        Raises:
            InputError: A key is missing, unknown or invalid, or the format's version is unknown.
        """
        version = fields.get("version", FORMAT_VERSION) if isinstance(fields, Mapping) else None
        if version not in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
            raise InputError(
                f"calibration format {version!r:.20} is not format {FORMAT_VERSION}; "
                "upgrade fusenode, or calibrate again"
            )
        lenses = {"visible_lens", "ir_lens"}
        optional = {"version", "visible_size", "ir_size", "confidence", *lenses}
        _check_keys(fields, {"ir_to_visible"}, optional)
        values = {key: value for key, value in fields.items() if key != "version"}
        values |= {key: Lens.from_dict(fields[key]) for key in lenses if fields.get(key)}
        return cls(**values)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Writes the calibration as JSON. The file appears only once it is complete.

        Args:
            path: The file to write. An earlier calibration there is replaced.
            overwrite: Whether to replace a file that is not a calibration.

        Raises:
            InputError: The file cannot be written, or holds something else and `overwrite` is
                False.
        """
        if not overwrite:
            check_replaceable(Path(path))
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in self.to_dict().items())
        try:
            with replacing(Path(path)) as partial:
                partial.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}; check the path") from error

    @classmethod
    def load(cls, path: str | Path) -> Calibration:
        """Reads a calibration file.

        Args:
            path: A JSON file, as `save` or `fusenode calibrate` writes it.

        Raises:
            InputError: The file cannot be read, or is not a valid calibration.
        """
        remedy = "make one with `fusenode calibrate`"
        try:
            fields = read_json(path)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; {remedy}") from error
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{path} is not a JSON calibration ({error}); {remedy}") from error
        try:
            return cls.from_dict(fields)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def check_replaceable(path: Path) -> None:
    """Raises `InputError` if the file exists and holds anything but a calibration."""
    if path.is_file() and path.stat().st_size:
        try:
            Calibration.load(path)
        except InputError:
            raise InputError(
                f"{path} exists and is not a calibration; choose another name, or give --overwrite"
            ) from None


def _transfer(
    pixels: ArrayLike, source: Lens | None, homography: Floats, target: Lens | None
) -> Floats:
    points = np.asarray(pixels, np.float64)
    points = project(homography, source.undistort(points) if source else points)
    return target.distort(points) if target else points


def _without_nones(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _set(frozen: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


def _check_keys(fields: Any, required: set[str], optional: set[str]) -> None:
    if not isinstance(fields, Mapping) or required - fields.keys():
        raise InputError(f"expected a JSON object with {' and '.join(sorted(required))}")
    known = required | optional
    if unknown := fields.keys() - known:
        raise InputError(f"unknown key {min(unknown)!r:.40}; use {', '.join(sorted(known))}")


def _numbers(value: Any, name: str) -> Floats:
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers, in rows of one length; correct it")
    array.flags.writeable = False
    return array


def _matrix(value: Any, name: str) -> Floats:
    matrix = _numbers(value, name)
    if matrix.shape not in ((3, 3), (9,)):
        raise InputError(f"{name} must be 3 rows of 3 numbers; correct it")
    if np.linalg.matrix_rank(matrix.reshape(3, 3)) < 3:
        raise InputError(f"{name} is singular, so it flattens the picture; correct it")
    return matrix.reshape(3, 3)


def _size(value: Any, name: str) -> Size | None:
    if value is None:
        return None
    size = _numbers(value, name)
    if size.shape != (2,) or (size < 1).any() or (size % 1).any():
        raise InputError(f"{name} must be [width, height] in whole pixels; correct it")
    return int(size[0]), int(size[1])
