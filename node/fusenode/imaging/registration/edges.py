"""Computes a picture's field of edge directions, which both sensors have in common.

Brightness, contrast and polarity all differ between the sensors. With g = gx + i gy the gradient,

    field = highpass(g^2 / (local mean of |g|^2 + floor))

Squaring doubles the angle, so an edge and its negative agree; the division makes faint edges count
like strong ones; and the high-pass removes a region's prevailing direction, which unrelated scenes
share (horizons, roads, tree trunks). The correlation of unrelated fields then averages zero.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.registration.parameters import REGISTRATION

Field = NDArray[np.float32]


def edge_field(image: Field, inside: NDArray[np.bool_], highpass_px: float) -> Field:
    """Returns the field's real and imaginary parts (2, height, width), zero outside `inside`."""
    field = np.zeros((2, *image.shape), np.float32)
    sample = inside[::3, ::3]
    if not sample.any():
        return field
    gx = cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=1 / 8) * inside
    gy = cv2.Sobel(image, cv2.CV_32F, 0, 1, scale=1 / 8) * inside
    xx, yy = gx * gx, gy * gy
    energy = blur(xx + yy, REGISTRATION.energy_sigma_px)
    typical = float(np.median(energy[::3, ::3][sample]))
    energy += typical + REGISTRATION.gradient_floor**2
    for out, part in zip(field, (xx - yy, 2 * gx * gy), strict=True):
        direction = blur(part, REGISTRATION.edge_sigma_px) / energy
        np.multiply(direction - blur(direction, highpass_px), inside, out=out)
    return field


def blur(image: NDArray[Any], sigma_px: float) -> Field:
    side = 2 * math.ceil(2.5 * sigma_px) + 1
    return np.asarray(cv2.GaussianBlur(image, (side, side), sigma_px), np.float32)
