"""Separates the object from the background in example pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Ints, Pixels
from fusenode.objects.boxes import Box
from fusenode.objects.hierarchy.colours import CODES, colour_codes
from fusenode.objects.pictures import Cutout
from fusenode.objects.teaching.parameters import TEACHING

_MARGIN = 16  # around a box, which is more than the filters reach
_STRIP_ROWS = 256


class BoxCrop(NamedTuple):
    """What `masks_in_boxes` needs to know about one box, so that its picture can be freed."""

    pixels: Cutout
    inside: Pixels  # a mask of the box within the cutout
    colours: Ints  # (2, CODES): the counts within the box, and in the rest of the picture


def mask_on_plain_background(pixels: Pixels) -> Pixels:
    """Masks what differs from the border's colour, or everything if the border is not plain."""
    colour = np.atleast_3d(cv2.GaussianBlur(pixels, (3, 3), 0)).astype(np.int16)
    differs = np.abs(colour - np.median(_border(colour), 0)).max(2) > TEACHING.background_tolerance
    if np.mean(~_border(differs)) < TEACHING.min_plain_border or not differs.any():
        return np.ones(differs.shape, np.uint8)
    return _solid(differs)


def cut_boxes(pixels: Pixels, boxes: Sequence[Box]) -> list[BoxCrop]:
    everywhere = sum(
        _colour_counts(pixels[top : top + _STRIP_ROWS])
        for top in range(0, len(pixels), _STRIP_ROWS)
    )
    cuts = []
    for x, y, width, height in boxes:
        spans = (max(round(y), 0), round(y + height)), (max(round(x), 0), round(x + width))
        rows, columns = (slice(max(low - _MARGIN, 0), high + _MARGIN) for low, high in spans)
        cutout = Cutout(pixels[rows, columns].copy(), (rows, columns), pixels.shape[:2])
        (top, bottom), (left, right) = np.subtract(spans, [[rows.start], [columns.start]])
        inside = np.zeros(cutout.values.shape[:2], bool)
        inside[top:bottom, left:right] = True
        within = np.bincount(colour_codes(cutout.values)[inside], minlength=CODES)
        cuts.append(BoxCrop(cutout, inside, np.array([within, everywhere - within], np.int32)))
    return cuts


def masks_in_boxes(boxes: Sequence[BoxCrop]) -> list[Cutout]:
    """Masks the colours that are more common inside one object's boxes than outside them."""
    counts = sum((each.colours for each in boxes), np.ones((2, CODES)))
    if not any(each.colours[1].any() for each in boxes):
        return [each.pixels._replace(values=each.inside.astype(np.uint8)) for each in boxes]
    within, around = counts / counts.sum(1, keepdims=True)
    object_probability = (within / (within + around)).astype(np.float32)
    masks = []
    for pixels, inside, _ in boxes:
        likely = (
            cv2.GaussianBlur(object_probability[colour_codes(pixels.values)], (0, 0), 1.5)
            > TEACHING.object_colour_probability
        )
        mask = _solid(inside & likely)
        mask = (
            mask
            if mask.sum() > TEACHING.min_mask_fraction * inside.sum()
            else inside.astype(np.uint8)
        )
        masks.append(pixels._replace(values=mask))
    return masks


def _colour_counts(pixels: Pixels) -> Ints:
    return np.bincount(colour_codes(pixels).ravel(), minlength=CODES)


def _border(pixels: Pixels) -> Pixels:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _solid(mask: Pixels) -> Pixels:
    """Fills the mask's holes, and removes its small specks."""
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    contours = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, contours), default=0)
    large = [contour for contour in contours if cv2.contourArea(contour) >= 0.1 * largest]
    return cv2.drawContours(np.zeros_like(closed), large, -1, (1,), cv2.FILLED)
