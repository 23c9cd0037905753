"""Hides burnt-in clocks, logos and scale bars, and chooses the pixels for statistics."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.thermal.parameters import THERMAL
from fusenode.imaging.thermal.settings import Box


class Masks:
    """The masks for pictures of one size.

    Attributes:
        valid: 0 under the masks and 255 elsewhere, or None if no mask lies in the picture.
        sample: The flat indices of evenly spread pixels outside the masks.
    """

    def __init__(self, boxes: tuple[Box, ...], shape: tuple[int, ...]) -> None:
        height, width = shape[:2]
        self._boxes = [
            np.s_[y : y + h, x : x + w] for x, y, w, h in boxes if x < width and y < height
        ]
        valid = np.full((height, width), 255, np.uint8)
        for box in self._boxes:
            valid[box] = 0
        self.valid = valid if self._boxes else None
        self.sample = _sample_grid(valid)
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
        """Blurs the streaks that `covered` leaves, so that they are not mistaken for detail."""
        if self._boxes:
            image = image.copy()
            for box in self._boxes:
                image[box] = cv2.blur(image[box], THERMAL.mask_blur_px)
        return image


def _sample_grid(valid: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Returns flat indices of valid pixels on a grid, sheared so as to sample every column."""
    step = max(round(math.sqrt(valid.size / THERMAL.sample_pixels)), 1)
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
