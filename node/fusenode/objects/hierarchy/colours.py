"""The top vertices' own observation potential: an object's colours fill it, and end at its rim.

Unlike edges, this survives a large change of viewpoint, but alone it tells little.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.hierarchy.edges import in_colour

CODES = 4096
SPOTS = 32  # on the object, and as many around it
_STRIDE = 4
_EXPOSURES = (0.75, 1.0, 1.3)
_PRIOR_ODDS = 4.0  # against a pixel being the object's
_LEAST_PIXELS = 640 * 480 // _STRIDE**2  # a close crop says little about what is common


def colour_codes(pixels: Pixels) -> Ints:
    lab = cv2.cvtColor(in_colour(pixels), cv2.COLOR_BGR2Lab)
    light, a, b = np.moveaxis(lab.astype(np.int32), 2, 0)
    a, b = (((channel + 1) // 6 - 10).clip(0, 21) for channel in (a, b))
    return np.asarray(light // 32 * 484 + a * 22 + b)


def palette_of(pixels: Pixels, mask: Pixels) -> Floats:
    """The share of each colour in the mask, under somewhat more and less light too."""
    inside = pixels[mask > 0][None]
    codes = np.hstack([colour_codes(cv2.convertScaleAbs(inside, alpha=g)) for g in _EXPOSURES])
    return np.asarray(np.bincount(codes.ravel(), minlength=CODES) / codes.size, np.float32)


def spots_of(mask: Pixels, centre: Sequence[float]) -> Floats:
    """(2, SPOTS, 2) places, from the centre: on the object, and in a band around it."""
    padded = np.pad(mask, 12)
    distance = cv2.distanceTransform(1 - padded, cv2.DIST_L2, 3)
    regions = [np.argwhere(each)[:, ::-1] for each in (padded, (distance > 4) & (distance < 12))]
    random = np.random.default_rng(0)
    shares = (np.arange(SPOTS) + random.random(SPOTS)) / SPOTS
    spots = [places[(shares * len(places)).astype(int)] for places in regions]
    return np.asarray(np.array(spots) - 12 - np.array(centre), np.float32)


class ColourEvidence:
    def __init__(self, pixels: Pixels, palettes: Floats) -> None:
        """`palettes` is (labels, CODES)."""
        codes = colour_codes(np.ascontiguousarray(pixels[::_STRIDE, ::_STRIDE]))
        common = (np.bincount(codes.ravel(), minlength=CODES) + 1) / max(codes.size, _LEAST_PIXELS)
        self._belonging = (palettes / (palettes + _PRIOR_ODDS * common)).astype(np.float32)
        self._codes = codes

    def contrast(self, labels: Ints, spots: Floats, frames: Floats) -> Floats:
        """For each pose, how much better the label's colours fit inside it than around it."""
        x, y, _, w, _, _, k = frames.T[..., None, None]
        x, y, cosine, sine = np.array([x, y, w * w - k * k, 2 * w * k]) / _STRIDE
        height, width = self._codes.shape
        columns = (x + 0.5 + cosine * spots[..., 0] - sine * spots[..., 1]).clip(0, width - 1)
        rows = (y + 0.5 + sine * spots[..., 0] + cosine * spots[..., 1]).clip(0, height - 1)
        codes = self._codes.take(rows.astype(int) * width + columns.astype(int))
        inside, around = self._belonging.take(codes + CODES * labels[:, None, None]).mean(2).T
        return np.asarray(inside - around)
