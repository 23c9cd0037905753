"""Light that fog scatters: cones under lamps, headlight glare, and reflections on the wet road."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import world
from fusenode.capture.scene.figures import HEADLIGHTS_M, SceneFigure
from fusenode.capture.scene.pinhole import Pinhole, fractal_noise

_GRID_ROWS = 120  # glow is smooth, so it is worked out on a coarse grid
_SPRITE_RADIUS, _SPRITE_RADIUS_M = 128, 12.0
_COLOURS = np.array([(0.16, 0.62, 1.15), (1.1, 1.0, 0.88), (0.5, 0.43, 0.33)], np.float32)


class Glow:
    """Renders the glow as a layer that the visible camera blends over its picture."""

    def __init__(self, view: Pinhole, seed: int) -> None:
        self._view = view
        self._zoom = min(_GRID_ROWS / view.height, 1.0)
        self._size = (max(round(view.width * self._zoom), 1), round(view.height * self._zoom))
        self._lamp, self._headlight = _sprites()
        self._wisps = np.exp(0.28 * fractal_noise(world.generator(seed), (120, 480), (6, 9)))
        rows = np.arange(self._size[1], dtype=np.float32)[:, None] / self._size[1]
        self._bank = 0.02 + 0.3 * np.exp(-(((rows - view.horizon / view.height) / 0.11) ** 2))

    def render(self, time_s: float, figures: list[SceneFigure]) -> NDArray[Any]:
        """Returns the layer as BGR. It is 255 where glare hides everything."""
        sodium, white = np.zeros((2, *self._size[::-1]), np.float32)
        for x_m, z_m in world.LAMPS:
            for distance_m in world.distances_ahead(z_m, time_s):
                self._add(
                    sodium, self._lamp, world.lamp_head_x(x_m), world.LAMP_HEIGHT_M, distance_m
                )
        for car in (figure for figure in figures if figure.label == "car"):
            for x_m, y_m in HEADLIGHTS_M:
                self._add(white, self._headlight, car.x_m + x_m, y_m, car.z_m)
        wisps = self._drifted_wisps(time_s)
        light = cv2.transform(cv2.merge([sodium * wisps, white, self._bank * wisps]), -_COLOURS.T)
        veil = cv2.convertScaleAbs(cv2.exp(light), alpha=-255, beta=255)
        return cv2.resize(veil, (self._view.width, self._view.height))

    def _add(
        self, light: NDArray[Any], sprite: NDArray[Any], x_m: float, y_m: float, z_m: float
    ) -> None:
        column, row, scale = self._view.project(x_m, y_m, z_m)
        zoom = self._zoom * scale * _SPRITE_RADIUS_M / _SPRITE_RADIUS
        left, top = (self._zoom * (at + 0.5) - 0.5 - zoom * _SPRITE_RADIUS for at in (column, row))
        placed = cv2.warpAffine(sprite, np.array([[zoom, 0, left], [0, zoom, top]]), self._size)
        passing = min((z_m - world.NEAR_M) / 12.0, 1.0)  # its beam no longer points at the rig
        cv2.scaleAdd(
            placed, float(passing * world.visibility(z_m) * np.exp(-z_m / 60)), light, light
        )

    def _drifted_wisps(self, time_s: float) -> NDArray[Any]:
        step = len(self._wisps) / self._size[1]
        drift = np.array([[step, 0, 5.0 * time_s % self._wisps.shape[1]], [0, step, 0]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            self._wisps, drift, self._size, flags=flags, borderMode=cv2.BORDER_WRAP
        )


def _sprites() -> tuple[NDArray[Any], NDArray[Any]]:
    """The optical depth of the glow round a street lamp and round a headlight."""
    x = np.linspace(-_SPRITE_RADIUS_M, _SPRITE_RADIUS_M, 2 * _SPRITE_RADIUS + 1, dtype=np.float32)
    down = x[:, None]
    radius = np.hypot(x, down)
    fade = np.clip(1 - radius / _SPRITE_RADIUS_M, 0, 1)

    def halo(width_m: float) -> Any:
        return 1 / (1 + (radius / width_m) ** 2)

    def sheen(height_m: float, width_m: float, length_m: float) -> Any:
        on_road = np.clip((down - height_m) / 0.3, 0, 1)
        return on_road / (1 + (x / width_m) ** 4) / (1 + ((down - 2 * height_m) / length_m) ** 2)

    cone = np.clip((down / (radius + 0.05) - 0.78) / 0.12, 0, 1)
    cone *= np.clip((world.LAMP_HEIGHT_M + 0.6 - down) / 1.5, 0, 1)
    lamp = 4.0 * halo(0.3) + 0.4 * halo(2.2) + 1.5 * cone / (1 + radius / 1.3)
    lamp += 1.6 * sheen(world.LAMP_HEIGHT_M, 0.4, 3.0)
    headlight = 7.0 * halo(0.35) + 0.9 * halo(2.4) + 1.5 * sheen(HEADLIGHTS_M[0][1], 0.22, 2.0)
    return lamp * fade, headlight * fade
