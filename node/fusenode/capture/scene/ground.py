"""Textures of one block of road seen from above, and their projection into the picture."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import world
from fusenode.capture.scene.pinhole import Pinhole, fractal_noise

_SHAPE = (768, 640)  # texels along and across the road
_WIDTH_M = 22.0
_X_M = np.linspace(-_WIDTH_M / 2, _WIDTH_M / 2, _SHAPE[1], dtype=np.float32)[None, :]
_Z_M = np.linspace(0.0, world.BLOCK_M, _SHAPE[0], endpoint=False, dtype=np.float32)[:, None]
_LEVELS = 9


class Ground:
    """Scrolls a texture of the road, `plan`, under the sensors.

    A distant row of pixels spans metres of road, so it reads a copy of the texture that was shrunk
    lengthwise to match. Otherwise the markings would flicker.
    """

    def __init__(self, view: Pinhole, plan: NDArray[Any]) -> None:
        plan = np.clip(plan, 0, 255).astype(np.uint8)
        lengths = _SHAPE[0] >> np.arange(_LEVELS)
        copies = [cv2.resize(plan, (_SHAPE[1], n), interpolation=cv2.INTER_AREA) for n in lengths]
        self._atlas = np.concatenate([part for copy in copies for part in (copy, copy[:1])])
        self._z_m = view.ground_distances_m()
        texels_per_row = self._z_m**2 / (self._z_m[0] / 2) * _SHAPE[0] / world.BLOCK_M
        level = np.clip(np.log2(texels_per_row).round().astype(int), 0, _LEVELS - 1)
        self._length = lengths[level]
        self._start = (np.cumsum(lengths + 1) - (lengths + 1))[level]
        centre, _, scale = view.project(0.0, 0.0, self._z_m[:, None])
        x_m = np.clip((np.arange(view.width) - centre) / scale, -_WIDTH_M / 2, _WIDTH_M / 2)
        self._map_x = ((x_m / _WIDTH_M + 0.5) * (_SHAPE[1] - 1)).astype(np.float32)

    def render(self, time_s: float) -> NDArray[Any]:
        """Returns the picture's rows from the horizon down."""
        blocks = (self._z_m + world.SPEED_M_S * time_s) / world.BLOCK_M
        rows = self._start + (blocks * self._length - 0.5) % self._length
        map_y = np.repeat(rows.astype(np.float32)[:, None], self._map_x.shape[1], axis=1)
        return cv2.remap(self._atlas, self._map_x, map_y, cv2.INTER_LINEAR)


def visible_texture(seed: int) -> NDArray[Any]:
    """Returns the road's BGR levels under the street lamps. It fades to black before the trees."""
    road, pavement, kerb, paint, joints = _layout()
    grain, patches = _textures(seed)
    grass = 1 - road - pavement
    albedo = 0.3 * road + 0.42 * pavement * (1 - 0.45 * joints) + 0.3 * kerb + 0.9 * paint
    albedo = albedo * (1 + 0.1 * grain + 0.08 * patches) + grass * (0.26 + 0.09 * grain)
    albedo *= np.clip((4.3 + 2.6 - np.abs(_X_M - world.CENTRE_LINE_M)) / 1.5, 0, 1)
    lamplight = np.zeros(_SHAPE, np.float32)
    for x_m, z_m in world.LAMPS:
        along_m = (_Z_M - z_m + world.BLOCK_M / 2) % world.BLOCK_M - world.BLOCK_M / 2
        lamplight += _bell(_X_M - world.lamp_head_x(x_m), 3.6) * _bell(along_m, 4.6)
    moon, sodium, foliage = (105, 92, 72), (70, 290, 480), (0.45, 0.0, 0.4)
    channels = zip(moon, sodium, foliage, strict=True)
    return np.dstack([albedo * (m + s * lamplight) * (1 - f * grass) for m, s, f in channels])


def celsius_texture(seed: int) -> NDArray[Any]:
    """Returns the road's temperatures. Asphalt, tyre tracks and a pipe are warm; paint is cool."""
    road, pavement, kerb, paint, joints = _layout()
    grain, patches = _textures(seed)
    tracks = sum(_bell(_X_M - x_m, 0.22) for x_m in (-3.85, -2.35, -0.7, 0.8))
    pipe = _bell(_Z_M - 11.0 - 0.35 * _X_M, 0.45) * (road + pavement)
    manhole = np.hypot(_X_M - 0.3, _Z_M - 11.1) < 0.42
    celsius = 2.5 + 4.0 * road + pavement * (2.8 - 1.0 * joints) + 1.2 * kerb - 2.2 * paint
    celsius = celsius + 0.9 * tracks + 2.2 * pipe + 5.0 * manhole
    return np.asarray(celsius + 0.35 * patches + grain * (0.6 - 0.42 * (road + pavement)))


def _layout() -> tuple[NDArray[Any], ...]:
    """Returns how much of each texel is road, pavement, kerb, paint, and a joint between slabs."""
    left_m, right_m = world.LEFT_KERB_M, world.RIGHT_KERB_M
    road = _band(left_m, right_m)
    pavement = _band(left_m - world.PAVEMENT_M, right_m + world.PAVEMENT_M) - road
    kerb = _band(left_m - 0.16, right_m + 0.16) - road
    edge_lines = _band(left_m + 0.2, right_m - 0.2) - _band(left_m + 0.3, right_m - 0.3)
    dashes = _band(world.CENTRE_LINE_M - 0.07, world.CENTRE_LINE_M + 0.07) * (_Z_M % 4 < 2)
    zebra = _band(left_m + 0.5, right_m - 0.5) * (np.sin(_X_M * 6.6 + 5.2) > 0)
    paint = np.where(np.abs(_Z_M - 39.0) < 1.6, zebra, dashes + edge_lines)
    return road, pavement, kerb, paint, (_Z_M % 1 < 0.06).astype(np.float32)


def _textures(seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    random = world.generator(seed)
    return fractal_noise(random, _SHAPE, (192, 160), octaves=2), fractal_noise(
        random, _SHAPE, (20, 14)
    )


def _band(from_m: float, to_m: float) -> NDArray[Any]:
    inside_m = np.minimum(_X_M - from_m, to_m - _X_M)
    return np.asarray(np.clip(inside_m * _SHAPE[1] / _WIDTH_M + 0.5, 0, 1))


def _bell(offset_m: NDArray[Any], width_m: float) -> NDArray[Any]:
    return np.asarray(np.exp(-np.minimum((offset_m / width_m) ** 2, 30)))
