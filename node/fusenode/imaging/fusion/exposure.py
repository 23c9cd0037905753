"""Balances the imagers' ranges before fusion, since the model cannot fix the scale of beta.

An 8-bit thermal picture often uses only the bottom of its range, and a night picture is black
except for its lamps. As they come, the lamps would outshine every person. So each picture goes
through a tone curve that depends on its mean grey level. A picture of ordinary brightness is left
as it is. Noise is measured after the curve, so the noise that it amplifies is filtered as well.
"""

from functools import lru_cache

import cv2
import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.jit.planes import Plane
from fusewire.local.pool import ArrayPool

_SAMPLES = 32  # On each axis.


class Exposure:
    """Follows one imager's mean grey level, and applies the tone curve for it."""

    def __init__(self) -> None:
        self._mean: float | None = None
        self._outputs = ArrayPool()

    @property
    def dimness(self) -> float:
        """From 0 to 1, how little of its range a thermal imager uses."""
        return 0.0 if self._mean is None else _ramp(self._mean, *FUSION.dim_thermal_levels)

    def _meter(self, picture: Plane) -> float:
        """Returns the mean. Small changes are ignored, because a changing curve would flicker."""
        height, width = picture.shape[:2]
        sample = picture[:: 1 + height // _SAMPLES, :: 1 + width // _SAMPLES]
        mean = max(float(sample.sum()) / sample.size, 1.0)
        play = FUSION.exposure_play * mean
        self._mean = min(max(self._mean or mean, mean - play), mean + play)
        return self._mean

    def of_thermal(self, picture: Plane, darkness: float) -> Plane:
        """Stretches a dim picture in the dark. By day, that would only hide the camera's detail."""
        gain = min(FUSION.dim_thermal_levels[0] / self._meter(picture), FUSION.max_thermal_gain)
        return self._toned(picture, 1 + darkness * (gain - 1), 1.0)

    def of_visible(self, picture: Plane, darkness: float, thermal_dimness: float) -> Plane:
        """Lifts a dark picture's shadows, and dims its lamps if the thermal picture is dim."""
        lift = min(FUSION.lifted_level / (self._mean or 255), FUSION.max_lift)
        return self._toned(picture, lift, 1 - FUSION.lamp_dimming * thermal_dimness * darkness)

    def darkness(self, visible: Plane | None) -> float:
        """Meters the visible picture, and returns 0 by day and 1 by night."""
        mean = self._mean if visible is None else self._meter(visible)
        return 0.0 if mean is None else _ramp(mean, *FUSION.dusk_levels)

    def _toned(self, picture: Plane, slope: float, white: float) -> Plane:
        if slope <= 1 and white == 1:
            return picture
        output = self._outputs.empty(picture.shape, np.uint8)
        return cv2.LUT(picture, _curve(max(slope, 1), white), output)


def _ramp(level: float, at_zero: float, at_one: float) -> float:
    return min(max((level - at_zero) / (at_one - at_zero), 0.0), 1.0)


@lru_cache(8)
def _curve(slope: float, white: float) -> Plane:
    """Returns the hyperbola that has this `slope` at black, and ends at this share of `white`."""
    levels = np.arange(256)
    toned: Plane = slope * levels / (1 + (slope / white - 1) * levels / 255)
    return toned.round().astype(np.uint8)
