"""Conditions a stream of thermal frames."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.thermal.defects import DefectRepair
from fusenode.imaging.thermal.masks import Masks
from fusenode.imaging.thermal.palettes import PaletteReader
from fusenode.imaging.thermal.settings import ThermalSettings
from fusenode.imaging.thermal.temperatures import TemperatureConverter
from fusenode.imaging.thermal.tone import ToneMapper

_MIN_READING = 2048  # Zeros far below all other counts mark pixels that have no reading.


@dataclass(frozen=True)
class ThermalFrame:
    """A conditioned frame. Do not write to its arrays, because repeated frames share them.

    Attributes:
        image: The uint8 picture, of shape (height, width), in which hotter is brighter. Later
            frames never overwrite it.
        fresh: False if the camera sent exactly the same frame as before.
        valid: A uint8 array that is 0 under the masks and where there is no reading, and 255
            elsewhere. It is None if every pixel is valid.
    """

    image: NDArray[np.uint8]
    fresh: bool
    valid: NDArray[np.uint8] | None


class ThermalConditioner:
    """Turns one thermal camera's frames into steady 8-bit pictures.

    It learns from the frames that it has seen, so use one for each stream. It starts afresh when
    their size or type changes.

    Args:
        settings: The camera's palette and masks. By default, the palette is recognised and nothing
            is masked.
    """

    def __init__(self, settings: ThermalSettings | None = None) -> None:
        self._settings = settings or ThermalSettings()
        self._state: _ConditionerState | None = None
        self._temperatures = TemperatureConverter()

    def update(self, ir: NDArray[Any]) -> ThermalFrame:
        """Conditions the next frame. The array is neither kept nor changed.

        Args:
            ir: uint16 counts in any unit, a uint8 grey, BGR or BGRA picture, or floats in degrees
                Celsius or kelvin, with NaN where there is no reading.

        Returns:
            The conditioned frame, of the same height and width.

        Raises:
            InputError: `ir` is not an array of one of those types and shapes.
        """
        if isinstance(ir, np.ndarray) and ir.dtype.kind == "f" and ir.ndim == 2 and ir.size:
            ir = self._temperatures.convert(ir).counts
        frame = _checked(ir)
        if self._state is None or self._state.format != (frame.shape, frame.dtype):
            self._state = _ConditionerState(self._settings, frame)
        return self._state.update(frame)


class _ConditionerState:
    """Everything that is remembered while the frames keep their size and type."""

    def __init__(self, settings: ThermalSettings, first: NDArray[Any]) -> None:
        self.format = (first.shape, first.dtype)
        self._black_hot = settings.palette == "black-hot"
        self._masks = Masks(settings.masks, first.shape)
        self._defects = DefectRepair()
        self._tone = ToneMapper(self._masks.sample)
        self._palette = PaletteReader(settings.palette, self._masks.sample)
        self._previous: NDArray[Any] | None = None
        self._image = np.empty(0, np.uint8)
        self._valid = self._masks.valid

    def update(self, frame: NDArray[Any]) -> ThermalFrame:
        valid = self._masks.valid
        if valid is not None:  # Mask first, so that a ticking clock cannot hide a frozen picture.
            frame = self._masks.covered(frame)
        fresh = self._previous is None or not _same(frame, self._previous)
        if fresh:
            self._previous = frame.copy() if valid is None else frame
            self._image = self._masks.softened(self._white_hot(self._previous))
        return ThermalFrame(self._image, fresh, self._valid)

    def _white_hot(self, frame: NDArray[Any]) -> NDArray[np.uint8]:
        if frame.dtype == np.uint8:
            image = self._palette.update(frame)
            return ~image if self._black_hot else image
        counts = self._filled(self._defects.update(frame))
        return self._tone.update(~counts if self._black_hot else counts)

    def _filled(self, counts: NDArray[np.uint16]) -> NDArray[np.uint16]:
        """Marks the areas that have no reading as invalid, and gives them the median count."""
        self._valid = masked = self._masks.valid
        if not (read := cv2.countNonZero(counts)):
            self._valid = np.zeros_like(counts, np.uint8)
        if read in (0, counts.size):
            return counts
        has_reading = counts > 0
        readings = counts[has_reading]
        if readings.min() < _MIN_READING:
            return counts
        self._valid = has_reading.view(np.uint8) * (np.uint8(255) if masked is None else masked)
        return np.where(has_reading, counts, np.uint16(np.median(readings[::16])))


def _same(frame: NDArray[Any], previous: NDArray[Any]) -> bool:
    """Returns whether two frames are equal. One row is compared first, since it usually differs."""
    middle = len(frame) // 2
    if frame[middle].tobytes() != previous[middle].tobytes():
        return False
    return cv2.norm(frame, previous, cv2.NORM_INF) == 0


def _checked(ir: NDArray[Any]) -> NDArray[Any]:
    """`ir` as 16-bit counts, 8-bit grey or 8-bit BGR."""
    if not isinstance(ir, np.ndarray):
        raise InputError(f"the IR frame is a {type(ir).__name__}; pass a numpy array")
    if ir.dtype.kind != "u" or ir.itemsize > 2:
        raise InputError(
            f"the IR frame holds {ir.dtype}; pass uint8, uint16, or one channel of temperatures"
        )
    if not ir.size or ir.ndim < 2 or ir.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(
            f"the IR frame has shape {ir.shape}; pass a grey or BGR picture, "
            "or name the camera's profile to unpack its raw frames"
        )
    if ir.itemsize == 2:
        return (ir if ir.ndim == 2 else ir[..., 0]).astype(np.uint16, copy=False)
    if ir.shape[2:] == (4,):
        return cv2.cvtColor(ir, cv2.COLOR_BGRA2BGR)
    return ir[..., 0] if ir.shape[2:] == (1,) else ir
