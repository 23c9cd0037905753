"""The features that the trees test, computed for each cell of a picture."""

from functools import reduce

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.objects.hough_forest.trees import REACH
from fusenode.objects.pictures import in_colour

CELL = 4  # the side of a cell, in network units
_LOG_BRIGHTNESS = np.log(np.arange(256, dtype=np.float32) + 12)


def cell_features(pixels: Pixels, scale: float = 1) -> Pixels:
    """Returns (rows, columns, CHANNELS) features of brightness, colour and edge direction.

    The result is padded by REACH cells on each side.
    """
    columns, rows = (max(round(side / scale / CELL), 1) for side in pixels.shape[1::-1])

    def pooled(image: Pixels) -> Pixels:
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    def slopes(image: Pixels) -> tuple[Pixels, Pixels]:
        return cv2.Sobel(image, -1, 1, 0, ksize=1), cv2.Sobel(image, -1, 0, 1, ksize=1)

    # Differences of logarithms do not change with the exposure.
    halved = pooled(cv2.resize(in_colour(pixels), (columns * CELL, rows * CELL)))
    blue, green, red = (cv2.LUT(channel, _LOG_BRIGHTNESS) for channel in cv2.split(halved))
    light, redness, yellowness = (blue + green + red) / 3, red - green, (red + green) / 2 - blue
    del halved, blue, green, red  # each takes 18 MB for a phone's photograph
    colour_edge = pooled(
        reduce(np.add, (np.abs(d) for image in (redness, yellowness) for d in slopes(image)))
    )
    r, y = pooled(redness), pooled(yellowness)
    del redness, yellowness
    dx, dy = slopes(light)
    edge = pooled(cv2.magnitude(dx, dy))
    gain = 100 / (cv2.blur(edge, (3, 3)) + 0.05)
    directions = [gain * pooled(np.abs(d)) for d in (dx, dy, 0.7 * (dx + dy), 0.7 * (dx - dy))]
    del dx, dy
    light = pooled(light)
    signed = [45 * (light - light.mean()), 80 * r, 70 * y, 50 * (r + y), 70 * (r - y)]
    signed += [40 * np.arctan2(r, y), 160 * cv2.blur(r, (3, 3)), 160 * cv2.blur(y, (3, 3))]
    strengths = [170 * np.sqrt(each) for each in (cv2.magnitude(r, y), edge, colour_edge)]
    channels = [*(each + 128 for each in signed), *strengths, *directions, 0 * light]
    cells = cv2.merge([each.clip(0, 255).astype(np.uint8) for each in channels])
    return np.pad(cells, ((REACH, REACH), (REACH, REACH), (0, 0)), "edge")
