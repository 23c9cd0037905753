"""Pictures as a browser takes them."""

import threading
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.imaging.pixels import VisibleScale, as_thermal, as_visible
from fusenode.imaging.thermal import ThermalConditioner
from fusenode.viewer.feed import tag_of
from fusewire import Image, topics

FULL_SCALE_SIGMA = 16.0  # grey levels; the page's legend says the same
_JPEG_QUALITY = 88


class Renderer:
    """One topic's JPEGs, each made once. `draw` takes an image, and a factor to shrink it by."""

    def __init__(self, draw: Callable[[Image, int], Pixels]) -> None:
        self._draw = draw
        self._tag = ""
        self._by_factor: dict[int, bytes] = {}
        self._lock = threading.Lock()

    def jpeg(self, image: Image, least_width: int) -> bytes:
        """It shrinks by a whole factor, for which OpenCV's averaging is quick."""
        height, width = image.data.shape[:2]
        factor = min(max(width // least_width, 1), height)
        with self._lock:
            if self._tag != tag_of(image):
                self._tag, self._by_factor = tag_of(image), {}
            if factor not in self._by_factor:
                quality = [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
                coded = cv2.imencode(".jpg", self._draw(image, factor), quality)[1]
                self._by_factor[factor] = coded.tobytes()
            return self._by_factor[factor]


def renderers() -> dict[str, Renderer]:
    return {
        topics.FUSED: Renderer(partial(_visible, VisibleScale())),
        topics.CAMERA: Renderer(partial(_visible, VisibleScale())),
        topics.IR: Renderer(partial(_thermal, ThermalConditioner())),
        topics.VARIANCE: Renderer(_uncertainty),
    }


def png(image: Image) -> bytes:
    return cv2.imencode(".png", as_visible(image.data, image.encoding))[1].tobytes()


def _visible(scale: VisibleScale, image: Image, factor: int) -> Pixels:
    return _shrunk(scale.as_visible(image.data, image.encoding), factor)


def _thermal(conditioner: ThermalConditioner, image: Image, factor: int) -> Pixels:
    pixels = as_thermal(image.data, image.encoding)
    return _shrunk(pixels if pixels.dtype == np.uint8 else conditioner.update(pixels).image, factor)


def _uncertainty(variance: Image, factor: int) -> Pixels:
    sigma = cv2.sqrt(_shrunk(variance.data, factor))
    shades = cv2.convertScaleAbs(sigma, alpha=255 / FULL_SCALE_SIGMA)
    return cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)


def _shrunk(pixels: Pixels, factor: int) -> Pixels:
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
