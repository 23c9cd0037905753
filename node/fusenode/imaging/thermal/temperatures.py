"""Turns what a thermal source delivers into counts that are proportional to kelvin.

All temperatures travel in that one form: uint16 counts, and the kelvin that one count stands for.
A count of 0 means that the pixel has no reading.
"""

import logging
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.thermal.planck import PlanckCurve
from fusenode.imaging.thermal.settings import ZERO_CELSIUS_K, Radiometry

log = logging.getLogger(__name__)

_FINEST_KELVIN_PER_COUNT = 0.01
_MAX_COUNT = 65_535
_TABLE_MARGIN = 64
_MAX_KELVIN = 5000.0  # Larger values mark missing data, since no thermal camera measures them.
_ROOM_CELSIUS = 20.0
# The coldest part of nearly every scene is in this range. The ranges of both units do not overlap.
_COLDEST_CELSIUS = (-100.0, 100.0)


class Temperatures(NamedTuple):
    """A frame's counts and their scale. The scale is None if they are not temperatures."""

    counts: NDArray[Any]
    kelvin_per_count: float | None


class TemperatureConverter:
    """Converts the frames of one source, as `radiometry` describes them."""

    def __init__(self, radiometry: Radiometry | None = None) -> None:
        self._radiometry = given = radiometry or Radiometry()
        self._unit = given.unit or (None if given.offset is None else "celsius")
        self._kelvin_per_count = _FINEST_KELVIN_PER_COUNT
        self._table = Temperatures(np.empty(0, np.uint16), None)
        self._table_scale: float | None = None

    def convert(self, values: NDArray[Any], kelvin_per_count: float | None = None) -> Temperatures:
        """Converts a frame. A picture that holds no temperatures is returned unchanged.

        Args:
            values: The frame's pixels.
            kelvin_per_count: The scale that the source states. The user's scale replaces it.

        Raises:
            InputError: The pixels do not fit the settings, or their unit is ambiguous.
        """
        given = self._radiometry
        if values.dtype.kind == "f" or given.states_scale:
            values = _grey_of(values)
            self._unit = self._unit or _unit_of(self._scaled(values))
            if values.dtype == np.uint16 and self._unit:
                return self._by_table(values, None)
            return self.from_kelvin(self._corrected(self._kelvin_of(values)))
        if values.dtype not in ("uint8", "uint16"):
            raise InputError(
                f"the picture has {values.dtype} pixels of an unknown scale; "
                "give --ir-scale and --ir-offset"
            )
        if not given.describes_surface:
            return Temperatures(values, kelvin_per_count)
        if kelvin_per_count is None:
            if values.min() == values.max():  # A camera that is starting sends blank frames.
                return Temperatures(values, None)
            raise InputError(
                "emissivity needs temperatures, and these pictures hold none; "
                "give --ir-profile, or --ir-scale and --ir-offset"
            )
        return self._by_table(values, kelvin_per_count)

    def from_kelvin(self, kelvin: NDArray[Any]) -> Temperatures:
        """Rounds to 0.01 K. The step doubles for good whenever a frame is too hot for 16 bits."""
        kelvin = np.where((kelvin > 0) & (kelvin < _MAX_KELVIN), kelvin, 0)
        while kelvin.max() > _MAX_COUNT * self._kelvin_per_count:
            self._kelvin_per_count *= 2
        counts = np.rint(kelvin / self._kelvin_per_count).astype(np.uint16)
        return Temperatures(counts, self._kelvin_per_count)

    def _by_table(self, values: NDArray[Any], source_scale: float | None) -> Temperatures:
        """Converts each possible count once, instead of each pixel of each frame.

        The table reaches only a little above the hottest count so far, which keeps the step fine.
        """
        hottest = int(values.max())
        if hottest >= len(self._table.counts) or source_scale != self._table_scale:
            inputs = np.arange(min(hottest + _TABLE_MARGIN, _MAX_COUNT) + 1)
            kelvin = inputs * source_scale if source_scale else self._kelvin_of(inputs)
            self._table, self._table_scale = self.from_kelvin(self._corrected(kelvin)), source_scale
        return self._table._replace(counts=self._table.counts.take(values))

    def _scaled(self, values: NDArray[Any]) -> NDArray[Any]:
        scale, offset = self._radiometry.scale or 1.0, self._radiometry.offset or 0.0
        with np.errstate(over="ignore"):
            return values.astype(np.float32) * scale + offset

    def _kelvin_of(self, values: NDArray[Any]) -> NDArray[Any]:
        scaled = self._scaled(values)
        if self._unit == "fahrenheit":
            scaled = (scaled - 32) / 1.8
        return scaled if self._unit in ("kelvin", None) else scaled + ZERO_CELSIUS_K

    def _corrected(self, apparent_kelvin: NDArray[Any]) -> NDArray[Any]:
        """The source is taken to have measured as if everything were a black body."""
        given, curve = self._radiometry, PlanckCurve()
        if not given.describes_surface:
            return apparent_kelvin
        if given.emissivity is None:
            raise InputError("a reflected temperature has no effect alone; give --emissivity too")
        reflected = _ROOM_CELSIUS if given.reflected_celsius is None else given.reflected_celsius
        signal = curve.signal(np.where(apparent_kelvin > 0, apparent_kelvin, np.nan))
        return curve.surface_kelvin(signal, given.emissivity, reflected + ZERO_CELSIUS_K)


def _grey_of(values: NDArray[Any]) -> NDArray[Any]:
    """A grey video is usually decoded to three equal channels."""
    if values.ndim == 2:
        return values
    if not (values == values[..., :1]).all():
        raise InputError("a colour picture holds no temperatures; give a grey one")
    return values[..., 0]


def _unit_of(values: NDArray[Any]) -> str | None:
    """Tells degrees Celsius from kelvin, and logs the choice. None means no readings at all."""
    readings = values[np.isfinite(values) & (values > -ZERO_CELSIUS_K) & (values != 0)]
    if not readings.size:
        return None
    coldest, hottest = np.percentile(readings, [1, 99])
    found = f"values from {coldest:.4g} to {hottest:.4g}"
    is_normalised = coldest >= 0 and hottest <= 1
    for unit, zero in (("celsius", 0.0), ("kelvin", ZERO_CELSIUS_K)):
        if _COLDEST_CELSIUS[0] < coldest - zero < _COLDEST_CELSIUS[1] and not is_normalised:
            log.info("reading thermal %s as %s; --ir-unit changes that", found, unit)
            return unit
    raise InputError(
        f"the unit of thermal {found} is unclear; "
        "give --ir-unit celsius or kelvin, or --ir-scale and --ir-offset"
    )
