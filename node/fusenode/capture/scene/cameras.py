"""Renders the scene for the visible camera and for the thermal camera."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import world
from fusenode.capture.scene.figures import SUBPIXEL_BITS, Material, SceneFigure, figures
from fusenode.capture.scene.forest import Forest
from fusenode.capture.scene.glow import Glow
from fusenode.capture.scene.ground import Ground, celsius_texture, visible_texture
from fusenode.capture.scene.pinhole import Pinhole, fractal_noise

VISIBLE_NOISE_LEVELS = 3.0
IR_NOISE_KELVIN = 0.06

_FOG_DEPTH_M = 19.0  # contrast falls to 1/e over this distance
_IR_FOG_DEPTH_M = 140.0
_FOG_BGR = (74.0, 60.0, 42.0)
_AIR_CELSIUS = 2.0

# OpenCV anti-aliases only 8-bit drawings, so heat is drawn on a scale that is fine where the
# landscape is and coarse where the bodies are.
_CELSIUS_KNOTS, _LEVEL_KNOTS = (-6.0, 12.0, 50.0), (0, 180, 255)


class VisibleCamera:
    """Renders 8-bit BGR pictures, with fog by Koschmieder's law.

    picture = t surface + (1 - t) airlight, where the transmission t is exp(-distance / fog depth).
    """

    def __init__(self, view: Pinhole, seed: int, *, foggy: bool) -> None:
        self._view, self._seed = view, seed
        self._fog_depth_m = _FOG_DEPTH_M if foggy else math.inf
        self._forest = Forest(view, seed)
        self._ground = Ground(view, visible_texture(seed))
        self._glow = Glow(view, seed) if foggy else None
        self._airlight = _night_sky(view)
        self._ground_transmission = _ground_transmission(view, self._fog_depth_m)
        self._backdrop = np.full((view.height, view.width), 255, np.uint8)
        self._backdrop[view.horizon :] = 255 - self._ground_transmission
        self._ground_transmission = cv2.merge([self._ground_transmission] * 3)

    def render(self, time_s: float) -> NDArray[Any]:
        """Returns the picture at `time_s`, without noise."""
        veil = self._backdrop.copy()
        self._forest.paint(veil, time_s, self._tree_fog_levels)
        picture = cv2.cvtColor(veil, cv2.COLOR_GRAY2BGR)
        cv2.multiply(picture, self._airlight, picture, 1 / 255)
        road = picture[self._view.horizon :]
        cv2.add(
            road,
            cv2.multiply(self._ground.render(time_s), self._ground_transmission, scale=1 / 255),
            road,
        )
        in_view = figures(self._seed, time_s)
        _draw(picture, self._view, in_view, self._colour)
        if self._glow:
            glow = self._glow.render(time_s, in_view)
            cv2.subtract(picture, cv2.multiply(picture, glow, scale=1 / 255), picture)
            cv2.add(picture, glow, picture)
        return picture

    def _tree_fog_levels(self, z_m: float) -> tuple[float, float]:
        transmission = math.exp(-z_m / (1.6 * self._fog_depth_m))  # the fog thins with height
        return 255 - 175 * transmission, 255 - 255 * transmission

    def _colour(self, material: Material, z_m: float) -> Sequence[float]:
        transmission = math.exp(-z_m / self._fog_depth_m / (4 if material.is_luminous else 0.8))
        return [
            fog + transmission * (own - fog)
            for own, fog in zip(material.bgr, _FOG_BGR, strict=True)
        ]


class ThermalCamera:
    """Renders long-wave infrared, which passes through fog and shows no lamplight or print."""

    def __init__(self, view: Pinhole, seed: int, *, foggy: bool) -> None:
        self._view, self._seed = view, seed
        self._fog_depth_m = _IR_FOG_DEPTH_M if foggy else math.inf
        self._forest = Forest(view, seed)
        self._ground = Ground(view, _level(celsius_texture(seed)))
        self._ground_transmission = _ground_transmission(view, self._fog_depth_m)
        self._backdrop = _level(_hills_celsius(view, seed)).round().astype(np.uint8)
        self._backdrop[view.horizon :] = (1 - self._ground_transmission / 255) * _level(
            _AIR_CELSIUS
        )
        celsius = np.interp(np.arange(256), _LEVEL_KNOTS, _CELSIUS_KNOTS)
        self._counts = ((celsius + 273.15) * 100).round().astype(np.uint16)

    def render(self, time_s: float) -> NDArray[Any]:
        """Returns the picture in hundredths of a kelvin."""
        levels = self._backdrop.copy()
        road = levels[self._view.horizon :]
        cv2.add(
            road,
            cv2.multiply(self._ground.render(time_s), self._ground_transmission, scale=1 / 255),
            road,
        )
        self._forest.paint(
            levels,
            time_s,
            lambda z_m: (self._apparent_level(3.5, z_m), self._apparent_level(9.0, z_m)),
        )
        in_view = figures(self._seed, time_s)
        _draw(
            levels,
            self._view,
            in_view,
            lambda material, z_m: [self._apparent_level(material.celsius, z_m)],
        )
        return cv2.GaussianBlur(cv2.LUT(levels, self._counts), (3, 3), 0)  # a softer lens

    def _apparent_level(self, celsius: float, z_m: float) -> float:
        transmission = math.exp(-z_m / self._fog_depth_m) * world.visibility(z_m)
        return _level_of_hundredths(
            round(100 * (_AIR_CELSIUS + transmission * (celsius - _AIR_CELSIUS)))
        )


class SensorNoise:
    """Adds white noise. For speed, each frame takes a random window of one precomputed array."""

    _EXTRA_SAMPLES = 1 << 18

    def __init__(self, shape: tuple[int, ...], dtype: type, sigma: float, seed: int) -> None:
        self._shape, self._seed = shape, seed
        draw = world.generator(seed, len(shape)).standard_normal(
            math.prod(shape) + self._EXTRA_SAMPLES, np.float32
        )
        draw = (sigma * draw).round()
        self._up: NDArray[Any] = np.maximum(draw, 0).astype(dtype)
        self._down: NDArray[Any] = np.maximum(-draw, 0).astype(dtype)

    def add_to(self, picture: NDArray[Any], time_s: float) -> NDArray[Any]:
        """Adds noise in place and returns the picture. The same time gives the same noise."""
        start = world.generator(self._seed, round(time_s * 1e6)).integers(self._EXTRA_SAMPLES)
        window = slice(start, start + picture.size)
        cv2.add(picture, self._up[window].reshape(self._shape), picture)
        return cv2.subtract(picture, self._down[window].reshape(self._shape), picture)


def _draw(
    canvas: NDArray[Any],
    view: Pinhole,
    in_view: list[SceneFigure],
    colour: Callable[[Material, float], Sequence[float]],
) -> None:
    for figure in in_view:
        corners = figure.corners(view)
        for material, spans in figure.shape.spans:
            paint = colour(material, figure.z_m)
            for span in spans:
                cv2.fillConvexPoly(canvas, corners[span], paint, cv2.LINE_AA, SUBPIXEL_BITS)


def _level(celsius: Any) -> Any:
    return np.interp(celsius, _CELSIUS_KNOTS, _LEVEL_KNOTS)


@cache  # a few thousand values at most, and hundreds of calls a frame
def _level_of_hundredths(celsius_x100: int) -> float:
    return float(_level(celsius_x100 / 100))


def _ground_transmission(view: Pinhole, fog_depth_m: float) -> NDArray[Any]:
    transmission = 255 * np.exp(-view.ground_distances_m() / fog_depth_m)
    return np.repeat(transmission.round().astype(np.uint8)[:, None], view.width, axis=1)


def _night_sky(view: Pinhole) -> NDArray[Any]:
    """Returns the airlight: fog that turns blue overhead, with a hazy moon."""
    y, x = (axis.astype(np.float32) / view.height for axis in np.ogrid[: view.height, : view.width])
    from_moon = np.hypot(x - 0.46 * view.width / view.height, y - 0.13)
    moon = 140 * np.clip((0.026 - from_moon) * 300, 0, 1) + 75 / (1 + (from_moon / 0.08) ** 2)
    altitude = np.clip(1 - y * view.height / view.horizon, 0, 1)
    zenith_bgr = (66.0, 38.0, 22.0)
    channels = [
        fog + altitude * (top - fog) + moon * np.sqrt(altitude)
        for fog, top in zip(_FOG_BGR, zenith_bgr, strict=True)
    ]
    return np.asarray(np.clip(cv2.merge(channels), 0, 255), np.uint8)


def _hills_celsius(view: Pinhole, seed: int) -> NDArray[Any]:
    """Returns the temperatures of a cold sky with streaks of cloud, behind three ridges."""
    random, shape = world.generator(seed), (view.height, view.width)
    altitude = 1 - np.arange(view.height, dtype=np.float32)[:, None] / view.horizon
    celsius = -1.8 - 3.0 * altitude + 0.9 * np.maximum(fractal_noise(random, shape, (9, 3), 5), 0)
    woods = 0.15 * fractal_noise(random, shape, (40, 40), 2)
    for height, ridge_celsius in ((0.36, -0.6), (0.22, 0.5), (0.1, 1.6)):
        crest = height * (1 + 0.2 * fractal_noise(random, (1, view.width), (1, 6), 6))
        cover = np.clip((crest - altitude) * view.horizon, 0, 1)
        celsius += cover * (ridge_celsius + woods - 3.0 * (crest - altitude) - celsius)
    return np.asarray(celsius)
