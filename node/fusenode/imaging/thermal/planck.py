"""Converts between a thermal camera's signal and temperature.

The signal of a black body at T kelvin is modelled as R / (exp(B / T) - F) - O, which is Planck's
law fitted to the camera's band. A real surface with emissivity e emits the share e of that, and
reflects the share 1 - e of what its surroundings emit.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class PlanckCurve:
    """The constants R, B, F and O. The defaults are Planck's law at 10 micrometres."""

    r: float = 1.0
    b_kelvin: float = 1438.8
    f: float = 1.0
    o: float = 0.0

    def signal(self, kelvin: ArrayLike) -> Floats:
        """Returns the signal of a black body."""
        with np.errstate(all="ignore"):
            exponent = self.b_kelvin / np.asarray(kelvin, np.float64)
            return np.asarray(self.r / (np.exp(exponent) - self.f) - self.o)

    def surface_kelvin(self, signal: Floats, emissivity: float, reflected_kelvin: float) -> Floats:
        """Returns the temperature of a surface from which `signal` comes.

        It is NaN where the reflection alone would give more than that.
        """
        with np.errstate(all="ignore"):
            emitted = (signal - (1 - emissivity) * self.signal(reflected_kelvin)) / emissivity
            kelvin = self.b_kelvin / np.log(self.r / (emitted + self.o) + self.f)
        return np.where(np.isfinite(kelvin) & (kelvin > 0), kelvin, np.nan)
