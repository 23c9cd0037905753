"""Colour evidence: an object's colours should fill its outline, and stop there.

Unlike edges, this survives a large change of viewpoint, but it is weak evidence by itself.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.hierarchy.parameters import COLOURS, EDGES
from fusenode.objects.pictures import in_colour

CODES = 4096
_MIN_SAMPLES = EDGES.min_area_pixels // COLOURS.stride_pixels**2


def colour_codes(pixels: Pixels) -> Ints:
    """Returns each pixel's bin in a histogram of Lab colours."""
    lab = cv2.cvtColor(in_colour(pixels), cv2.COLOR_BGR2Lab)
    light, a, b = np.moveaxis(lab.astype(np.int32), 2, 0)
    a, b = (((channel + 1) // 6 - 10).clip(0, 21) for channel in (a, b))
    return np.asarray(light // 32 * 484 + a * 22 + b)


def palette_of(pixels: Pixels, mask: Pixels) -> Floats:
    """Returns the colour histogram within the mask, averaged over several exposures."""
    inside = pixels[mask > 0][None]
    codes = np.hstack(
        [colour_codes(cv2.convertScaleAbs(inside, alpha=g)) for g in COLOURS.brightness_factors]
    )
    return np.asarray(np.bincount(codes.ravel(), minlength=CODES) / codes.size, np.float32)


def sample_points_of(mask: Pixels, centre: Sequence[float]) -> Floats:
    """Returns (2, n, 2) sample points relative to the centre: on the object, and around it."""
    padded = np.pad(mask, 12)
    distance = cv2.distanceTransform(1 - padded, cv2.DIST_L2, 3)
    regions = [np.argwhere(each)[:, ::-1] for each in (padded, (distance > 4) & (distance < 12))]
    random = np.random.default_rng(0)
    shares = (
        np.arange(COLOURS.sample_points) + random.random(COLOURS.sample_points)
    ) / COLOURS.sample_points
    spots = [places[(shares * len(places)).astype(int)] for places in regions]
    return np.asarray(np.array(spots) - 12 - np.array(centre), np.float32)


class ColourEvidence:
    """The probability that each pixel of a picture belongs to each label, by its colour."""

    def __init__(self, pixels: Pixels, palettes: Floats) -> None:
        """`palettes` is (labels, CODES)."""
        codes = colour_codes(
            np.ascontiguousarray(pixels[:: COLOURS.stride_pixels, :: COLOURS.stride_pixels])
        )
        common = (np.bincount(codes.ravel(), minlength=CODES) + 1) / max(codes.size, _MIN_SAMPLES)
        self._object_probability = (
            palettes / (palettes + COLOURS.background_odds * common)
        ).astype(np.float32)
        self._codes = codes

    def contrast(self, labels: Ints, spots: Floats, view_poses: Floats) -> Floats:
        """Returns how much better each label's colours fit inside its outline than around it."""
        x, y, _, w, _, _, k = view_poses.T[..., None, None]
        x, y, cosine, sine = np.array([x, y, w * w - k * k, 2 * w * k]) / COLOURS.stride_pixels
        height, width = self._codes.shape
        columns = (x + 0.5 + cosine * spots[..., 0] - sine * spots[..., 1]).clip(0, width - 1)
        rows = (y + 0.5 + sine * spots[..., 0] + cosine * spots[..., 1]).clip(0, height - 1)
        codes = self._codes.take(rows.astype(int) * width + columns.astype(int))
        inside, around = (
            self._object_probability.take(codes + CODES * labels[:, None, None]).mean(2).T
        )
        return np.asarray(inside - around)
