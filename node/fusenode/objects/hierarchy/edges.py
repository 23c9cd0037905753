"""Extracts a picture's observations: points on edges, with the brightness and colour beside them.

Each side of an edge is its own observation, so an outline looks the same on any background.
"""

import math

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.compilation import f32, kernel
from fusenode.objects.hierarchy.network import APPEARANCE_SIZE
from fusenode.objects.hierarchy.observations import SPACING, Observations
from fusenode.objects.hierarchy.parameters import EDGES
from fusenode.objects.pictures import in_colour

# Where the picture is sampled, as (distance from the edge, distance along it) in pixels. The first
# _NEAR_PROBES give the near colour, and the rest give the far colour.
PROBES = np.array(
    [(2.5, 0), (3.5, -4), (3.5, 4), (5.5, 0), (5, -8), (5, 8),
     (8, -3), (8, 3), (12, -3), (12, 3)],
    np.float32,
)  # fmt: skip
_NEAR_PROBES = 4
_LOG_BRIGHTNESS = np.log(np.arange(256, dtype=np.float32) + 30)


def observe_picture(pixels: Pixels, scales: Floats) -> tuple[Observations, Floats]:
    """Returns the observations of an 8-bit grey or BGR picture, and each one's contrast."""
    smooth = cv2.GaussianBlur(in_colour(pixels), (5, 5), 1.1)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    ridge = cv2.Canny(dx, dy, EDGES.canny_low, EDGES.canny_high, L2gradient=True)
    edges = np.empty((ridge.size // int(SPACING) ** 2, 5), np.float32)
    edges = edges[: _pick_edges(ridge, dx, dy, edges)]
    area = max(ridge.size, EDGES.min_area_pixels)
    shape = ridge.shape
    del dx, dy, ridge  # they take 160 MB for a phone's photograph
    if (excess := len(edges) - int(EDGES.max_edges_per_pixel * area)) > 0:
        edges = edges[edges[:, 4] >= np.partition(edges[:, 4], excess)[excess]]

    sides = np.zeros((2, len(edges), 6), np.float32)
    sides[..., :2] = edges[:, :2]
    sides[..., 3:5] = edges[:, 2:4], -edges[:, 2:4]
    points = sides.reshape(-1, 6)
    margin = math.ceil(np.linalg.norm(PROBES, axis=1).max() * scales.max()) + 2
    shades = cv2.cvtColor(smooth, cv2.COLOR_BGR2YCrCb)
    shades = cv2.copyMakeBorder(shades, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    appearance = np.empty((len(scales), len(points), APPEARANCE_SIZE), np.float32)
    for scale, out in zip(scales, appearance, strict=True):
        _describe(shades, margin, points, PROBES * scale, out)
    crowding = np.tile(_crowding(edges, shape), 2)
    seen = Observations(points, appearance, scales, crowding, 1.5 * len(points) / area, True)
    return seen, np.tile(edges[:, 4], 2)


def colours_of(appearance: Floats) -> Pixels:
    """Recovers the BGR colour beside each edge from its descriptor, for drawing."""
    brightness, red, blue = appearance[:, len(PROBES) : len(PROBES) + 3].T
    light = np.exp(brightness / EDGES.brightness_gain + 5) - 30
    half = np.hypot(red, blue) / (2 * EDGES.colour_knee)
    gain = EDGES.colour_gain / (light + 60) / (half + np.hypot(half, 1))
    shades = np.c_[light, 128 + red / gain, 128 + blue / gain]
    return np.asarray(
        cv2.cvtColor(shades.clip(0, 255).astype(np.uint8)[None], cv2.COLOR_YCrCb2BGR)[0]
    )


def _crowding(edges: Floats, shape: tuple[int, ...]) -> Floats:
    """Returns the log of the edge density at each edge, relative to a single contour's."""
    columns, rows = (edges[:, :2].T // 8).astype(int)
    height, width = shape[0] // 8 + 1, shape[1] // 8 + 1
    counts = np.bincount(rows * width + columns, minlength=height * width).astype(np.float32)
    density = cv2.blur(counts.reshape(height, width), (3, 3))[rows, columns]
    return np.asarray(np.log(np.maximum(density, 1)), np.float32)


@kernel
def _pick_edges(ridge: Pixels, dx: Pixels, dy: Pixels, edges: Floats) -> int:
    """Picks the most central edge pixel of each 3x3 cell, and returns how many there are.

    Each row of `edges` receives x, y, the structure tensor's main axis, and the contrast.
    """
    count = 0
    for row in range(2, ridge.shape[0] - 2, 3):
        for column in range(2, ridge.shape[1] - 2, 3):
            x = y = 0
            for down, right in ((1, 1), (-1, 1), (1, -1), (-1, -1), (0, 1), (1, 0), (0, -1),
                                (-1, 0), (0, 0)):  # fmt: skip
                if ridge[row + down, column + right]:
                    x, y = column + right, row + down
            if not x:
                continue
            xx = xy = yy = 0
            for v in range(y - 1, y + 2):
                for u in range(x - 1, x + 2):
                    for channel in range(3):
                        a, b = dx[v, u, channel], dy[v, u, channel]
                        xx, xy, yy = xx + a * a, xy + a * b, yy + b * b
            root = math.sqrt(float(xx - yy) ** 2 + 4.0 * xy * xy) + 1e-6
            cosine = (xx - yy) / root  # of twice the angle
            edge = edges[count]
            edge[0], edge[1], edge[4] = x, y, math.sqrt(root / 27)
            edge[2] = math.sqrt((1 + cosine) / 2)
            edge[3] = math.copysign(math.sqrt((1 - cosine) / 2), xy)
            count += 1
    return count


@kernel
def _describe(shades: Pixels, margin: int, points: Floats, probes: Floats, out: Floats) -> None:
    """Fills `out` with each point's descriptor.

    It holds the probes' log brightness minus its mean, that mean, the near and the far
    chromaticity, and the roughness at the far probes.
    """
    count = len(PROBES)
    for n in range(len(points)):
        x, y = points[n, 0] + f32(margin + 0.5), points[n, 1] + f32(margin + 0.5)
        nx, ny = points[n, 3], points[n, 4]
        mean, slopes = f32(0), 0
        for half in range(2):
            light = red = blue = 0
            for p in range(_NEAR_PROBES * half, count if half else _NEAR_PROBES):
                u = np.uint32(x + probes[p, 0] * nx - probes[p, 1] * ny)
                v = np.uint32(y + probes[p, 0] * ny + probes[p, 1] * nx)
                out[n, p] = _LOG_BRIGHTNESS[shades[v, u, 0]]
                mean += out[n, p]
                light += shades[v, u, 0] + 60
                red, blue = red + shades[v, u, 1] - 128, blue + shades[v, u, 2] - 128
                if half:
                    light_here = np.int32(shades[v, u, 0])
                    slopes += abs(light_here - shades[v, u + 1, 0])
                    slopes += abs(light_here - shades[v + 1, u, 0])
            gain = f32(EDGES.colour_gain) / f32(light)
            # Strong colours are compressed, because their saturation varies with the light.
            gain /= math.sqrt(
                f32(1) + gain * math.hypot(f32(red), f32(blue)) / f32(EDGES.colour_knee)
            )
            out[n, count + 1 + 2 * half] = gain * f32(red)
            out[n, count + 2 + 2 * half] = gain * f32(blue)
        mean /= f32(count)
        for p in range(count):
            out[n, p] = f32(EDGES.contrast_gain) * (out[n, p] - mean)
        out[n, count] = f32(EDGES.brightness_gain) * (mean - f32(5))
        out[n, count + 5] = f32(EDGES.roughness_gain) * (_LOG_BRIGHTNESS[min(slopes, 255)] - f32(4))
