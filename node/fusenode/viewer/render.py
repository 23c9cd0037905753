"""Turns the node's pictures into JPEG and PNG files for the browser."""

import threading
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.imaging.pixels import VisibleScale, as_thermal, as_visible
from fusenode.imaging.thermal import ThermalConditioner
from fusenode.viewer.feed import tag_of
from fusewire import Image

FULL_SCALE_SIGMA = 16.0  # grey levels; the page's legend says the same
_JPEG_QUALITY = 88


class Renderer:
    """Encodes one topic's pictures. Browsers that ask for the same size share one JPEG."""

    def __init__(self, kind: str) -> None:
        self._paint = _painter_for(kind)
        self._tag = ""
        self._by_factor: dict[int, bytes] = {}
        self._lock = threading.Lock()

    def jpeg(self, image: Image, min_width: int) -> bytes:
        """Shrinks the picture by a whole factor, for which OpenCV's averaging is quick."""
        height, width = image.data.shape[:2]
        factor = min(max(width // min_width, 1), height)
        with self._lock:
            if self._tag != tag_of(image):
                self._tag, self._by_factor = tag_of(image), {}
            if factor not in self._by_factor:
                quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
                coded = cv2.imencode(".jpg", self._paint(image, factor), quality)[1]
                self._by_factor[factor] = coded.tobytes()
            return self._by_factor[factor]


def _painter_for(kind: str) -> Callable[[Image, int], Pixels]:
    """Returns a function that turns an image into 8-bit pixels, shrunk by a factor."""
    match kind:
        case "camera" | "fused":
            return partial(_visible, VisibleScale())
        case "thermal":
            return partial(_thermal, ThermalConditioner())
        case "depth":
            return _depth
        case "variance":
            return _uncertainty
    raise InputError("give kind as camera, thermal, depth, fused or variance")


def png(image: Image) -> bytes:
    return cv2.imencode(".png", as_visible(image.data, image.encoding))[1].tobytes()


def _visible(scale: VisibleScale, image: Image, factor: int) -> Pixels:
    return _shrunk(scale.as_visible(image.data, image.encoding), factor)


def _thermal(conditioner: ThermalConditioner, image: Image, factor: int) -> Pixels:
    pixels = as_thermal(image.data, image.encoding)
    return _shrunk(pixels if pixels.dtype == np.uint8 else conditioner.update(pixels).image, factor)


def _depth(image: Image, factor: int) -> Pixels:
    """Colours the nearest points red and the farthest blue. Unmeasured points are black."""
    depths = image.data[::factor, ::factor].astype(np.float32)  # averaging would invent depths
    is_measured = np.isfinite(depths) & (depths > 0)
    near, far = np.percentile(depths[is_measured], [2, 98]) if is_measured.any() else (0, 1)
    nearness = (far - np.where(is_measured, depths, far)) / max(far - near, 1e-6)
    shades = (32 + 208 * nearness.clip(0, 1)).astype(np.uint8)  # the map's ends are nearly black
    colours: Pixels = cv2.applyColorMap(shades, cv2.COLORMAP_TURBO)
    colours[~is_measured] = 0
    return colours


def _uncertainty(variance: Image, factor: int) -> Pixels:
    sigma = cv2.sqrt(_shrunk(variance.data, factor))
    shades = cv2.convertScaleAbs(sigma, alpha=255 / FULL_SCALE_SIGMA)
    return cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)


def _shrunk(pixels: Pixels, factor: int) -> Pixels:
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
