"""The projection that both cameras share, and the smooth noise that textures are made of."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

EYE_HEIGHT_M = 1.5


@dataclass(frozen=True)
class Pinhole:
    """A camera that looks along the road. `width` and `height` are in pixels."""

    width: int
    height: int

    @property
    def focal_px(self) -> float:
        return 1.5 * self.height

    @property
    def horizon(self) -> int:
        """The first row of the ground."""
        return round(0.6 * self.height)

    def project(self, x_m: Any, y_m: Any, z_m: Any) -> tuple[Any, Any, Any]:
        """Returns a point's column and row, and the pixels per metre at its distance."""
        scale = self.focal_px / z_m
        return 0.54 * self.width + x_m * scale, self.horizon + (EYE_HEIGHT_M - y_m) * scale, scale

    def ground_distances_m(self) -> NDArray[np.float64]:
        """Returns the distance of the ground in each row from the horizon down."""
        return self.focal_px * EYE_HEIGHT_M / (np.arange(self.height - self.horizon) + 0.5)


def fractal_noise(
    random: np.random.Generator, shape: tuple[int, int], cells: tuple[int, int], octaves: int = 4
) -> NDArray[np.float32]:
    """Returns tileable noise of about unit variance. `cells` is the size of its coarsest grid."""
    field = random.standard_normal(cells, np.float32)
    for octave in range(1, octaves):
        field = _enlarge_tile(field, (2 * field.shape[0], 2 * field.shape[1]))
        field += 0.6**octave * random.standard_normal(field.shape, np.float32)
    return _enlarge_tile(field, shape)


def _enlarge_tile(tile: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    shrink = np.diag([tile.shape[1] / shape[1], tile.shape[0] / shape[0], 1.0])[:2]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(tile, shrink, shape[::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
