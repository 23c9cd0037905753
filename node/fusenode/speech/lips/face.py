"""Finds a face now and then, follows it in between, and cuts out the mouth.

A pose is the similarity (a 2x3 matrix) from face coordinates, in which the detector's box is
(0, 0) to (80, 80), to the picture's pixels. It is fitted to the eyes and nose, which speech
leaves still.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.speech.lips.face_search import FaceSearch, Square, largest_face, reduced_grey


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int


RIGID = Region(16, 18, 48, 36)
MOUTH = Region(18, 46, 44, 42)
_FACE = 80
_MARGIN = 14  # round the box, for the chin and for movement
_CHECK_NS = 4_000_000_000  # how long a face is followed before the detector must confirm it
_MIN_LIKENESS = 0.75  # to the same face moments ago
_MIN_TYPICAL_LIKENESS = 0.5  # to the average face of the training clips


class FaceTracker:
    """Follows the largest face. `typical` is `average_face`'s result, which steadies the cut."""

    def __init__(self, typical: Floats | None = None) -> None:
        self._typical = None if typical is None else _Template(typical)
        self._key: _Template | None = None
        self._pose: Floats = np.eye(2, 3)
        self._search = FaceSearch()
        self._seen_ns = 0

    def mouth(self, picture: Pixels, stamp_ns: int) -> Floats | None:
        """The mouth region in units of the face's contrast, or None with no face in view."""
        view = self._follow(picture)
        if view is None or stamp_ns >= self._seen_ns + _CHECK_NS:
            followed = _square_of(self._pose) if view else None
            if face := self._search.find(picture, stamp_ns, followed):
                view, self._seen_ns = self._adopt(picture, _pose_of(face), view), stamp_ns
            elif stamp_ns >= self._seen_ns + 2 * _CHECK_NS:
                view = self._key = None
        if view is None:
            return None
        mean, deviation = cv2.meanStdDev(view.cut(self._pose, RIGID))
        return (view.cut(self._pose, MOUTH) - mean.item()) / (deviation.item() + 1)

    def _follow(self, picture: Pixels) -> "_View | None":
        if self._key is None:
            return None
        view = _View(picture, self._pose)
        self._pose, likeness = self._key.fit(view, self._pose, iterations=8)
        if likeness < _MIN_LIKENESS:
            self._key = None
            return None
        return view

    def _adopt(self, picture: Pixels, pose: Floats, view: "_View | None") -> "_View":
        found = _View(picture, pose)
        if self._typical is not None:
            fitted, likeness = self._typical.fit(found, pose, iterations=30)
            if likeness > _MIN_TYPICAL_LIKENESS and _is_near(fitted, pose):
                pose = fitted
        if view is not None and _is_near(pose, self._pose):
            # A jump of the cut would read as a movement of the lips, so drift is undone gently.
            pose = 0.8 * self._pose + 0.2 * pose
        self._pose, self._key = pose, _Template(found.cut(pose, RIGID))
        return found


def average_face(pictures: Iterable[Pixels]) -> Floats | None:
    """The mean rigid region of the faces in these pictures, each aligned to that mean in turn."""
    poses = ((picture, _pose_of(face)) for picture in pictures if (face := largest_face(picture)))
    faces = [(_View(picture, pose), pose) for picture, pose in poses]
    if not faces:
        return None
    mean = np.mean([_standard(view.cut(pose, RIGID)) for view, pose in faces], axis=0)
    for _ in range(3):
        template = _Template(mean)
        cuts = [view.cut(template.fit(view, pose, 30)[0], RIGID) for view, pose in faces]
        mean = np.mean([_standard(cut) for cut in cuts], axis=0)
    return np.asarray(mean, np.float32)


class _View:
    """The grey surroundings of a face, reduced to about one pixel per face coordinate."""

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

    def cut(self, pose: Floats, region: Region) -> Floats:
        matrix = pose / self._step
        matrix[:, 2] = (pose @ (region.x, region.y, 1) - self._origin) / self._step
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cut: Any = cv2.warpAffine(
            self._pixels, matrix, region[2:], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        return cut  # type: ignore[no-any-return]


class _Template:
    """Inverse compositional Lucas-Kanade for a similarity, blind to gain and to shading.

    With T the template and J its derivative by (scale, angle, x, y), each step solves
    J d = cut - T by least squares and composes the pose with the inverse of d.
    """

    def __init__(self, rigid: Floats) -> None:
        template = _standard(rigid)
        y, x = np.mgrid[: RIGID.height, : RIGID.width] + np.array(RIGID[1::-1])[:, None, None]
        dy, dx = np.gradient(cv2.GaussianBlur(template, (0, 0), 0.7))
        motion = [dx * x + dy * y, dy * x - dx * y, dx, dy]
        light = [template, np.ones_like(x), x, y]
        jacobian = np.stack(motion + light).reshape(8, -1)
        solver = np.linalg.pinv(jacobian @ jacobian.T, hermitian=True) @ jacobian
        self._rows = np.vstack([solver[:4], template.ravel() / template.size]).astype(np.float32)

    def fit(self, view: _View, pose: Floats, iterations: int) -> tuple[Floats, float]:
        """The better pose, and the correlation with the template there."""
        start, likeness = pose, 0.0
        for _ in range(iterations):
            grow, turn, x, y, likeness = self._rows @ _standard(view.cut(pose, RIGID)).ravel()
            step = np.array([[1 + grow, -turn, x], [turn, 1 + grow, y], [0, 0, 1]], float)
            pose = pose @ np.linalg.inv(step)
            if max(abs(x + 40 * (grow - turn)), abs(y + 40 * (grow + turn))) < 0.1:
                break
        plausible = 0.7 < _scale(pose) / _scale(start) < 1.4
        return (pose, float(likeness)) if plausible else (start, 0.0)


def _pose_of(face: Square) -> Floats:
    return np.array([[face.size / _FACE, 0, face.left], [0, face.size / _FACE, face.top]])


def _square_of(pose: Floats) -> Square:
    size, (x, y) = _FACE * _scale(pose), pose @ (_FACE / 2, _FACE / 2, 1)
    return Square(size, y - size / 2, x - size / 2)


def _standard(pixels: Floats) -> Floats:
    mean, deviation = cv2.meanStdDev(pixels)
    return (pixels - mean.item()) / (deviation.item() + 1e-3)


def _scale(pose: Floats) -> float:
    return float(np.hypot(pose[0, 0], pose[1, 0]))


def _is_near(pose: Floats, other: Floats) -> bool:
    distance = np.linalg.norm((pose - other) @ (_FACE / 2, _FACE / 2, 1))
    return bool(
        distance < 0.15 * _FACE * _scale(other) and 0.8 < _scale(pose) / _scale(other) < 1.25
    )
