"""Tells an object from its ground in teaching pictures, with no mask given."""

from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.arrays import Pixels
from fusenode.objects.boxes import Box
from fusenode.objects.colours import CODES, colour_codes

_PLAIN_SHARE, _PLAIN_TOLERANCE = 0.5, 14
_LEAST_SHARE = 0.15


def on_plain_ground(pixels: Pixels) -> Pixels:
    """What differs from the border's colour; or everything, if the border has no one colour."""
    colour = np.atleast_3d(cv2.GaussianBlur(pixels, (3, 3), 0)).astype(np.int16)
    differs = np.abs(colour - np.median(_border(colour), 0)).max(2) > _PLAIN_TOLERANCE
    if np.mean(~_border(differs)) < _PLAIN_SHARE or not differs.any():
        return np.ones(differs.shape, np.uint8)
    return _solid(differs)


def in_boxes(pictures: Sequence[Pixels], boxes: Sequence[Box]) -> list[Pixels]:
    """Within each box, the colours that recur in the object's boxes more than around them."""
    codes = [colour_codes(pixels) for pixels in pictures]
    insides = [_filled(code.shape, box) for code, box in zip(codes, boxes, strict=True)]
    counts = np.ones((2, CODES))
    for code, inside in zip(codes, insides, strict=True):
        counts += [np.bincount(code[where], minlength=CODES) for where in (inside, ~inside)]
    if all(inside.all() for inside in insides):
        return [inside.astype(np.uint8) for inside in insides]
    within, around = counts / counts.sum(1, keepdims=True)
    belonging = (within / (within + around)).astype(np.float32)
    masks = []
    for code, inside in zip(codes, insides, strict=True):
        mask = _solid(inside & (cv2.GaussianBlur(belonging[code], (0, 0), 1.5) > 0.6))
        masks.append(mask if mask.sum() > _LEAST_SHARE * inside.sum() else inside.astype(np.uint8))
    return masks


def _border(pixels: Pixels) -> Pixels:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _filled(shape: tuple[int, ...], box: Box) -> Pixels:
    x, y, width, height = box
    inside = np.zeros(shape, bool)
    inside[max(round(y), 0) : round(y + height), max(round(x), 0) : round(x + width)] = True
    return inside


def _solid(mask: Pixels) -> Pixels:
    """Without holes and specks."""
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    contours = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, contours), default=0)
    large = [contour for contour in contours if cv2.contourArea(contour) >= 0.1 * largest]
    return cv2.drawContours(np.zeros_like(closed), large, -1, (1,), cv2.FILLED)
