"""A picture's local observations: each side of each edge, with the shades and colours on it.

The two sides are kept apart, so an outline looks the same against any background.
"""

import math

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.hierarchy.kernels import f32, kernel
from fusenode.objects.hierarchy.network import APPEARANCE_SIZE
from fusenode.objects.hierarchy.observations import SPACING, Observations

# (away from the edge, along it), in pixels. The first _NEAR give one colour, the rest another.
PROBES = np.array(
    [(2.5, 0), (3.5, -4), (3.5, 4), (5.5, 0), (5, -8), (5, 8),
     (8, -3), (8, 3), (12, -3), (12, 3)],
    np.float32,
)  # fmt: skip
_NEAR = 4
_SHADES = np.log(np.arange(256, dtype=np.float32) + 30)
_CONTRAST_GAIN, _BRIGHTNESS_GAIN, _COLOUR_GAIN = 2.6, 2.0, 42.0
_ROUGHNESS_GAIN, _VIVID = 2.0, 1.5
_WEAK_EDGE, _STRONG_EDGE = 14, 28
_EDGES_PER_PIXEL = 0.02
_LEAST_AREA = 640 * 480  # a close crop says little about what is common


def in_colour(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def observe_picture(pixels: Pixels, scales: Floats) -> tuple[Observations, Floats]:
    """`pixels` is 8-bit grey or BGR. Also gives each point's contrast."""
    smooth = cv2.GaussianBlur(in_colour(pixels), (5, 5), 1.1)
    dx, dy = cv2.Sobel(smooth, cv2.CV_16S, 1, 0), cv2.Sobel(smooth, cv2.CV_16S, 0, 1)
    ridge = cv2.Canny(dx, dy, _WEAK_EDGE, _STRONG_EDGE, L2gradient=True)
    edges = np.empty((ridge.size // int(SPACING) ** 2, 5), np.float32)
    edges = edges[: _pick_edges(ridge, dx, dy, edges)]
    area = max(ridge.size, _LEAST_AREA)
    shape = ridge.shape
    del dx, dy, ridge  # a phone's photograph makes them 160 MB
    if (excess := len(edges) - int(_EDGES_PER_PIXEL * area)) > 0:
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
    """The BGR colour just beside each edge."""
    brightness, red, blue = appearance[:, len(PROBES) : len(PROBES) + 3].T
    light = np.exp(brightness / _BRIGHTNESS_GAIN + 5) - 30
    half = np.hypot(red, blue) / (2 * _VIVID)
    gain = _COLOUR_GAIN / (light + 60) / (half + np.hypot(half, 1))
    shades = np.c_[light, 128 + red / gain, 128 + blue / gain]
    return np.asarray(
        cv2.cvtColor(shades.clip(0, 255).astype(np.uint8)[None], cv2.COLOR_YCrCb2BGR)[0]
    )


def _crowding(edges: Floats, shape: tuple[int, ...]) -> Floats:
    """The logarithm of how much denser the edges lie than along a lone contour."""
    columns, rows = (edges[:, :2].T // 8).astype(int)
    height, width = shape[0] // 8 + 1, shape[1] // 8 + 1
    counts = np.bincount(rows * width + columns, minlength=height * width).astype(np.float32)
    density = cv2.blur(counts.reshape(height, width), (3, 3))[rows, columns]
    return np.asarray(np.log(np.maximum(density, 1)), np.float32)


@kernel
def _pick_edges(ridge: Pixels, dx: Pixels, dy: Pixels, edges: Floats) -> int:
    """The most central ridge pixel of each cell: x, y, the structure tensor's axis, contrast."""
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
    """The probes' log brightness less its mean; that mean; the near and far chromaticity; and
    how rough the far side is."""
    count = len(PROBES)
    for n in range(len(points)):
        x, y = points[n, 0] + f32(margin + 0.5), points[n, 1] + f32(margin + 0.5)
        nx, ny = points[n, 3], points[n, 4]
        mean, slopes = f32(0), 0
        for half in range(2):
            light = red = blue = 0
            for p in range(_NEAR * half, count if half else _NEAR):
                u = np.uint32(x + probes[p, 0] * nx - probes[p, 1] * ny)
                v = np.uint32(y + probes[p, 0] * ny + probes[p, 1] * nx)
                out[n, p] = _SHADES[shades[v, u, 0]]
                mean += out[n, p]
                light += shades[v, u, 0] + 60
                red, blue = red + shades[v, u, 1] - 128, blue + shades[v, u, 2] - 128
                if half:
                    light_here = np.int32(shades[v, u, 0])
                    slopes += abs(light_here - shades[v, u + 1, 0])
                    slopes += abs(light_here - shades[v + 1, u, 0])
            gain = f32(_COLOUR_GAIN) / f32(light)
            # A faint tint tells much, but a vivid colour's strength varies with the light.
            gain /= math.sqrt(f32(1) + gain * math.hypot(f32(red), f32(blue)) / f32(_VIVID))
            out[n, count + 1 + 2 * half] = gain * f32(red)
            out[n, count + 2 + 2 * half] = gain * f32(blue)
        mean /= f32(count)
        for p in range(count):
            out[n, p] = f32(_CONTRAST_GAIN) * (out[n, p] - mean)
        out[n, count] = f32(_BRIGHTNESS_GAIN) * (mean - f32(5))
        out[n, count + 5] = f32(_ROUGHNESS_GAIN) * (_SHADES[min(slopes, 255)] - f32(4))
