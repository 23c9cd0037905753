"""Tracks a face between occasional detections, and crops the mouth.

A pose is the similarity transform (a 2x3 matrix) from face coordinates to the picture's pixels.
In face coordinates the detector's box is (0, 0) to (80, 80). The pose is fitted to the rigid
region, the eyes and nose, which does not move during speech.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.speech.lips.face_detection import FaceDetector, Square, largest_face, reduced_grey
from fusenode.speech.lips.parameters import FACE


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int


RIGID = Region(16, 18, 48, 36)
MOUTH = Region(18, 46, 44, 42)
_FACE = 80  # the side of the detector's box
_MARGIN = 14  # around the box, for the chin and for movement


class FaceTracker:
    """Tracks the largest face. Aligning to `typical`, from `average_face`, steadies the crop."""

    def __init__(self, typical: Floats | None = None) -> None:
        self._typical = None if typical is None else _Template(typical)
        self._template: _Template | None = None
        self._pose: Floats = np.eye(2, 3)
        self._detector = FaceDetector()
        self._detected_ns = 0

    def mouth(self, picture: Pixels, stamp_ns: int) -> Floats | None:
        """Returns the mouth region, normalised by the face's brightness and contrast.

        It returns None if no face is visible.
        """
        area = self._track(picture)
        if area is None or stamp_ns >= self._detected_ns + FACE.redetect_ns:
            tracked = _square_of(self._pose) if area else None
            if face := self._detector.find(picture, stamp_ns, tracked):
                area, self._detected_ns = (
                    self._restart_from(picture, _pose_of(face), area),
                    stamp_ns,
                )
            elif stamp_ns >= self._detected_ns + 2 * FACE.redetect_ns:
                area = self._template = None
        if area is None:
            return None
        mean, deviation = cv2.meanStdDev(area.crop(self._pose, RIGID))
        return (area.crop(self._pose, MOUTH) - mean.item()) / (deviation.item() + 1)

    def _track(self, picture: Pixels) -> "_FaceArea | None":
        """Updates the pose by template matching. Returns None if the face is lost."""
        if self._template is None:
            return None
        area = _FaceArea(picture, self._pose)
        self._pose, correlation = self._template.fit(
            area, self._pose, iterations=FACE.tracking_iterations
        )
        if correlation < FACE.min_correlation:
            self._template = None
            return None
        return area

    def _restart_from(self, picture: Pixels, pose: Floats, area: "_FaceArea | None") -> "_FaceArea":
        """Restarts tracking from a detection at `pose`."""
        found = _FaceArea(picture, pose)
        if self._typical is not None:
            fitted, correlation = self._typical.fit(
                found, pose, iterations=FACE.alignment_iterations
            )
            if correlation > FACE.min_average_correlation and _is_near(fitted, pose):
                pose = fitted
        if area is not None and _is_near(pose, self._pose):
            # A jump of the crop would look like lip movement, so drift is corrected gradually.
            pose = 0.8 * self._pose + 0.2 * pose
        self._pose, self._template = pose, _Template(found.crop(pose, RIGID))
        return found


def average_face(pictures: Iterable[Pixels]) -> Floats | None:
    """Returns the mean rigid region of the faces, after aligning each to that mean."""
    poses = ((picture, _pose_of(face)) for picture in pictures if (face := largest_face(picture)))
    faces = [(_FaceArea(picture, pose), pose) for picture, pose in poses]
    if not faces:
        return None
    mean = np.mean([_standardised(area.crop(pose, RIGID)) for area, pose in faces], axis=0)
    for _ in range(3):
        template = _Template(mean)
        crops = [
            area.crop(template.fit(area, pose, FACE.alignment_iterations)[0], RIGID)
            for area, pose in faces
        ]
        mean = np.mean([_standardised(crop) for crop in crops], axis=0)
    return np.asarray(mean, np.float32)


class _FaceArea:
    """The grey area around a face, reduced to about one pixel per face coordinate."""

    def __init__(self, picture: Pixels, pose: Floats) -> None:
        scale = _scale(pose)
        step = max(round(scale), 1)
        size = max(round((_FACE + 2 * _MARGIN) * scale / step), 1)
        corner = np.rint(pose @ (_FACE / 2, _FACE / 2, 1) - size * step / 2).astype(int)
        left, top = np.clip(corner, 0, np.maximum(np.array(picture.shape[1::-1]) - step, 0))
        part = picture[top : top + size * step, left : left + size * step]
        height, width = max(part.shape[0] // step, 1), max(part.shape[1] // step, 1)
        part = part[: height * step, : width * step]
        self._pixels = reduced_grey(part, width, height).astype(np.float32)
        self._step = step
        self._origin = np.array([left, top]) + (step - 1) / 2

    def crop(self, pose: Floats, region: Region) -> Floats:
        matrix = pose / self._step
        matrix[:, 2] = (pose @ (region.x, region.y, 1) - self._origin) / self._step
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop: Any = cv2.warpAffine(
            self._pixels, matrix, region[2:], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return crop  # type: ignore[no-any-return]


class _Template:
    """Inverse compositional Lucas-Kanade alignment, invariant to gain and linear shading.

    With the template T and its Jacobian J for (scale, angle, x, y), each step solves J d = crop
    - T by least squares, and composes the pose with the inverse of d.
    """

    def __init__(self, rigid: Floats) -> None:
        template = _standardised(rigid)
        y, x = np.mgrid[: RIGID.height, : RIGID.width] + np.array(RIGID[1::-1])[:, None, None]
        dy, dx = np.gradient(cv2.GaussianBlur(template, (0, 0), 0.7))
        motion = [dx * x + dy * y, dy * x - dx * y, dx, dy]
        light = [template, np.ones_like(x), x, y]
        jacobian = np.stack(motion + light).reshape(8, -1)
        solver = np.linalg.pinv(jacobian @ jacobian.T, hermitian=True) @ jacobian
        self._rows = np.vstack([solver[:4], template.ravel() / template.size]).astype(np.float32)

    def fit(self, area: _FaceArea, pose: Floats, iterations: int) -> tuple[Floats, float]:
        """Returns the refined pose, and the correlation with the template at that pose."""
        start, correlation = pose, 0.0
        for _ in range(iterations):
            grow, turn, x, y, correlation = (
                self._rows @ _standardised(area.crop(pose, RIGID)).ravel()
            )
            step = np.array([[1 + grow, -turn, x], [turn, 1 + grow, y], [0, 0, 1]], float)
            pose = pose @ np.linalg.inv(step)
            if max(abs(x + 40 * (grow - turn)), abs(y + 40 * (grow + turn))) < 0.1:
                break
        plausible = 0.7 < _scale(pose) / _scale(start) < 1.4
        return (pose, float(correlation)) if plausible else (start, 0.0)


def _pose_of(face: Square) -> Floats:
    return np.array([[face.size / _FACE, 0, face.left], [0, face.size / _FACE, face.top]])


def _square_of(pose: Floats) -> Square:
    size, (x, y) = _FACE * _scale(pose), pose @ (_FACE / 2, _FACE / 2, 1)
    return Square(size, y - size / 2, x - size / 2)


def _standardised(pixels: Floats) -> Floats:
    mean, deviation = cv2.meanStdDev(pixels)
    return (pixels - mean.item()) / (deviation.item() + 1e-3)


def _scale(pose: Floats) -> float:
    return float(np.hypot(pose[0, 0], pose[1, 0]))


def _is_near(pose: Floats, other: Floats) -> bool:
    distance = np.linalg.norm((pose - other) @ (_FACE / 2, _FACE / 2, 1))
    return bool(
        distance < 0.15 * _FACE * _scale(other) and 0.8 < _scale(pose) / _scale(other) < 1.25
    )
