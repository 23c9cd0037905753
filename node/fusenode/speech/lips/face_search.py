"""Finds the largest face in a picture, with scikit-image's LBP cascade.

There are three levels: a small copy of the picture for large faces, and larger copies for smaller
faces. Trying every window of the largest copy takes 0.3 s. So a glance tries a quarter of them,
and only the surroundings of what it finds are searched in full.
"""

from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Pixels

_AREAS_PX = (120 * 90, 240 * 180, 480 * 360)  # by level
_REST_NS_PER_PX = 25_000  # after a search that found nothing; it bounds the load on the CPU
_CASCADE_PX = 24  # the smallest face that the detector sees
_MOST_GLIMPSES = 4


class Square(NamedTuple):
    size: float  # first, so that the largest sorts last
    top: float
    left: float

    def times(self, scale: float) -> "Square":
        return Square(*(scale * each for each in self))


class FaceSearch:
    """At most one level for each picture of a stream, and the costlier levels more rarely."""

    def __init__(self) -> None:
        self._due_ns = [0] * len(_AREAS_PX)  # when each level may be searched again
        self._level = 0  # that last found a face
        self._missed = False

    def find(self, picture: Pixels, stamp_ns: int, followed: Square | None) -> Square | None:
        """With a face being `followed`, it looks for that one and for larger ones."""
        levels = range(self._level + 1 if followed else len(_AREAS_PX))
        level = next((level for level in levels if stamp_ns >= self._due_ns[level]), None)
        if level is None:
            return None
        glance = level > 0 or self._missed
        face = _detect(picture, level, glance=glance, followed=followed)
        rest_ns = _AREAS_PX[level] * _REST_NS_PER_PX
        self._due_ns[level] = stamp_ns + (rest_ns // 4 if face else rest_ns)
        self._level, self._missed = level if face else self._level, not face
        return face


def largest_face(picture: Pixels) -> Square | None:
    faces = (_detect(picture, level, glance=False) for level in range(len(_AREAS_PX)))
    return next(filter(None, faces), None)


def reduced_grey(picture: Pixels, width: int, height: int) -> Pixels:
    grey = picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)


def _detect(
    picture: Pixels, level: int, *, glance: bool, followed: Square | None = None
) -> Square | None:
    """Finer levels look only for what coarser ones cannot see."""
    height, width = picture.shape[:2]
    if level and height * width <= _AREAS_PX[level - 1]:
        return None
    scale = max((height * width / _AREAS_PX[level]) ** 0.5, 1)
    small = reduced_grey(picture, max(round(width / scale), 1), max(round(height / scale), 1))
    largest_px = 5 * _CASCADE_PX // 2 if level else min(small.shape)
    if glance:
        places = sorted(_faces(small, largest_px, stride=2, votes=1))[-_MOST_GLIMPSES:]
        places += [followed.times(1 / scale)] if followed else []
        faces = [face for place in places for face in _faces_around(place, small, largest_px)]
    else:
        faces = _faces(small, largest_px)
    return max(faces).times(scale) if faces else None


def _faces_around(place: Square, grey: Pixels, largest_px: int) -> list[Square]:
    top, left = (max(round(start - place.size / 2), 0) for start in (place.top, place.left))
    size = round(2 * place.size)
    faces = _faces(grey[top : top + size, left : left + size], largest_px)
    return [Square(face.size, top + face.top, left + face.left) for face in faces]


def _faces(grey: Pixels, largest_px: int, stride: int = 1, votes: int = 4) -> list[Square]:
    """A face needs `votes` windows that overlap."""
    if (largest_px := min(largest_px, *grey.shape)) <= _CASCADE_PX:
        return []
    sizes = (_CASCADE_PX,) * 2, (largest_px,) * 2
    boxes = _cascade().detect_multi_scale(
        np.ascontiguousarray(grey), 1.2, stride, *sizes, min_neighbor_number=votes
    )
    return [Square(box["width"], box["r"], box["c"]) for box in boxes]


@cache
def _cascade() -> Any:
    from skimage import data, feature  # a model without lips never pays for this import

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())
