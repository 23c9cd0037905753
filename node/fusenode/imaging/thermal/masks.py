"""Which pixels count: all but those under a burnt-in clock, logo or scale bar."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.thermal.settings import Box

_SAMPLE_SIZE = 2500
_SOFTEN_PX = (9, 9)


class Masks:
    """The boxes that fall within pictures of one size."""

    def __init__(self, boxes: tuple[Box, ...], shape: tuple[int, ...]) -> None:
        height, width = shape[:2]
        self._boxes = [
            np.s_[y : y + h, x : x + w] for x, y, w, h in boxes if x < width and y < height
        ]
        valid = np.full((height, width), 255, np.uint8)
        for box in self._boxes:
            valid[box] = 0
        self.valid = valid if self._boxes else None
        self.sample = _lattice(valid)
        self._hidden = np.flatnonzero(valid == 0)
        self._nearest = _nearest_valid(valid)[self._hidden] if self._boxes else self._hidden

    def covered(self, frame: NDArray[Any]) -> NDArray[Any]:
        """A contiguous copy of `frame`, each masked pixel replaced by the nearest valid one."""
        copy = frame.copy()
        if self._boxes:
            pixels = copy.reshape(-1).view(f"V{copy.strides[1]}")
            pixels[self._hidden] = pixels[self._nearest]
        return copy

    def softened(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Blurs the streaks that covering leaves, so that nothing takes them for detail."""
        if self._boxes:
            image = image.copy()
            for box in self._boxes:
                image[box] = cv2.blur(image[box], _SOFTEN_PX)
        return image


def _lattice(valid: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Flat indices of evenly spread valid pixels, sheared so that every column gets its turn."""
    step = max(round(math.sqrt(valid.size / _SAMPLE_SIZE)), 1)
    rows, columns = np.mgrid[step // 2 : valid.shape[0] : step, 0 : valid.shape[1] : step]
    indices = (rows * valid.shape[1] + (columns + rows // step) % valid.shape[1]).ravel()
    indices = indices[valid.ravel()[indices] > 0]
    return indices if indices.size else np.zeros(1, np.intp)


def _nearest_valid(valid: NDArray[np.uint8]) -> NDArray[np.intp]:
    """For each pixel, the flat index of the nearest valid one."""
    if not valid.any():
        return np.zeros(valid.size, np.intp)
    _, labels = cv2.distanceTransformWithLabels(
        ~valid, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.asarray(np.flatnonzero(valid)[labels.ravel().astype(np.intp) - 1])
