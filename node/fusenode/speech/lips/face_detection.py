"""Finds the largest face in a picture, with scikit-image's LBP cascade.

The picture is searched at three levels: a small copy for large faces, and larger copies for
smaller faces. Trying every window of the largest copy takes 0.3 s. A sparse search therefore
tries a quarter of the windows, and then searches fully only around its candidates.
"""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.speech.lips.parameters import FACE

_CASCADE_PX = 24  # the smallest face that the detector sees


class Square(NamedTuple):
    size: float  # first, so that the largest sorts last
    top: float
    left: float

    def times(self, scale: float) -> "Square":
        return Square(*(scale * each for each in self))


class FaceDetector:
    """Searches at most one level in each picture of a stream, and the slower levels less often."""

    def __init__(self) -> None:
        self._due_ns = [0] * len(FACE.areas_px)  # when each level may be searched again
        self._level = 0  # the level that last found a face
        self._missed = False

    def find(self, picture: Pixels, stamp_ns: int, tracked: Square | None) -> Square | None:
        """Returns a face, if a search is due and finds one.

        While a face is `tracked`, it looks only for that face and for larger ones.
        """
        levels = range(self._level + 1 if tracked else len(FACE.areas_px))
        level = next((level for level in levels if stamp_ns >= self._due_ns[level]), None)
        if level is None:
            return None
        sparse = level > 0 or self._missed
        face = _detect(picture, level, sparse=sparse, tracked=tracked)
        rest_ns = FACE.areas_px[level] * FACE.rest_ns_per_px
        self._due_ns[level] = stamp_ns + (rest_ns // 4 if face else rest_ns)
        self._level, self._missed = level if face else self._level, not face
        return face


def largest_face(picture: Pixels) -> Square | None:
    faces = (_detect(picture, level, sparse=False) for level in range(len(FACE.areas_px)))
    return next(filter(None, faces), None)


def reduced_grey(picture: Pixels, width: int, height: int) -> Pixels:
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def _detect(
    picture: Pixels, level: int, *, sparse: bool, tracked: Square | None = None
) -> Square | None:
    """Searches one level. Finer levels look only for faces too small for the coarser ones."""
    height, width = picture.shape[:2]
    if level and height * width <= FACE.areas_px[level - 1]:
        return None
    scale = max((height * width / FACE.areas_px[level]) ** 0.5, 1)
    small = reduced_grey(picture, max(round(width / scale), 1), max(round(height / scale), 1))
    largest_px = 5 * _CASCADE_PX // 2 if level else min(small.shape)
    if sparse:
        candidates = sorted(_faces(small, largest_px, stride=2, votes=1))[-FACE.max_candidates :]
        candidates += [tracked.times(1 / scale)] if tracked else []
        faces = [
            face for candidate in candidates for face in _faces_around(candidate, small, largest_px)
        ]
    else:
        faces = _faces(small, largest_px)
    return max(faces).times(scale) if faces else None


def _faces_around(candidate: Square, grey: Pixels, largest_px: int) -> list[Square]:
    top, left = (
        max(round(start - candidate.size / 2), 0) for start in (candidate.top, candidate.left)
    )
    size = round(2 * candidate.size)
    faces = _faces(grey[top : top + size, left : left + size], largest_px)
    return [Square(face.size, top + face.top, left + face.left) for face in faces]


def _faces(grey: Pixels, largest_px: int, stride: int = 1, votes: int = 4) -> list[Square]:
    """Runs the cascade. A face needs `votes` overlapping detections."""
    if (largest_px := min(largest_px, *grey.shape)) <= _CASCADE_PX:
        return []
    sizes = (_CASCADE_PX,) * 2, (largest_px,) * 2
    boxes = _cascade().detect_multi_scale(
        np.ascontiguousarray(grey), 1.2, stride, *sizes, min_neighbor_number=votes
    )
    return [Square(box["width"], box["r"], box["c"]) for box in boxes]


@cache
def _cascade() -> Any:
    # imported here, because a model without lips does not need it
    from skimage import data, feature

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
