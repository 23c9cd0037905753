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
from fusenode.imaging.thermal.tone import ToneMapper


@dataclass(frozen=True)
class ThermalFrame:
    """Later frames never overwrite these arrays, but repeats share them: do not write to them."""

    image: NDArray[np.uint8]  # white-hot, (height, width)
    fresh: bool  # False if the camera repeated itself: no evidence of noise or of stillness
    valid: NDArray[np.uint8] | None  # 0 under the masks and 255 elsewhere; None without masks


class ThermalConditioner:
    """Takes 16-bit counts or 8-bit grey, BGR or BGRA pictures, and keeps no reference to them."""

    def __init__(self, settings: ThermalSettings | None = None) -> None:
        self._settings = settings or ThermalSettings()
        self._stream: _Stream | None = None

    def update(self, ir: NDArray[Any]) -> ThermalFrame:
        frame = _checked(ir)
        if self._stream is None or self._stream.format != (frame.shape, frame.dtype):
            self._stream = _Stream(self._settings, frame)
        return self._stream.update(frame)


class _Stream:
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

    def update(self, frame: NDArray[Any]) -> ThermalFrame:
        valid = self._masks.valid
        if valid is not None:  # first, as a clock ticks on while the picture is frozen
            frame = self._masks.covered(frame)
        fresh = self._previous is None or not _same(frame, self._previous)
        if fresh:
            self._previous = frame.copy() if valid is None else frame
            self._image = self._masks.softened(self._white_hot(self._previous))
        return ThermalFrame(self._image, fresh, valid)

    def _white_hot(self, frame: NDArray[Any]) -> NDArray[np.uint8]:
        if frame.dtype == np.uint8:
            image = self._palette.update(frame)
            return ~image if self._black_hot else image
        counts = self._defects.update(frame)
        return self._tone.update(~counts if self._black_hot else counts)


def _same(frame: NDArray[Any], previous: NDArray[Any]) -> bool:
    """Noise nearly always settles it in one row, but a compressed still scene has none."""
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
            f"the IR frame holds {ir.dtype}; pass uint8 or uint16 (temperatures as kelvin x 100)"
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
