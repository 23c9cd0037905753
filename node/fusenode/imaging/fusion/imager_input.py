"""Takes the frames of any imager but the visible one, up to their place in the output."""

import logging
import math
from typing import Any

from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size
from fusenode.imaging.fusion.options import Imager
from fusenode.imaging.fusion.placement import PlacedFrame, Placement
from fusenode.imaging.fusion.prediction import MotionPredictor
from fusenode.imaging.thermal import ThermalConditioner, ThermalFrame, ThermalSettings

_ASPECT_TOLERANCE = 0.02  # Encoders round sizes, for example 1080 rows to 1088.

log = logging.getLogger(__name__)


class ImagerInput:
    """Conditions and places one imager's frames. `frame` is the latest, or None."""

    def __init__(self, imager: Imager) -> None:
        self.imager = imager
        self.frame: ThermalFrame | None = None
        self._label = "IR" if imager.name == "ir" else imager.name
        palette = imager.palette if imager.thermal else "white-hot"
        self._conditioner = ThermalConditioner(ThermalSettings(palette, imager.masks))
        self._placement: tuple[object, Placement] | None = None
        self._predictor = MotionPredictor()
        self._prediction: NDArray[Any] | None = None
        self._age_s, self._warned = 0.0, False

    def take(self, frame: NDArray[Any] | None, age_s: float) -> None:
        if not math.isfinite(age_s):
            raise InputError(
                f"the {self._label} frame's age is {age_s}; give it in seconds, or leave it out"
            )
        self.frame = None if frame is None else self._conditioner.update(frame)
        self._age_s, self._prediction = age_s, self._predictor.update(self.frame, age_s)

    def place(
        self, calibration: Calibration | None, size: Size, visible_shape: tuple[int, ...] | None
    ) -> PlacedFrame | None:
        if self.frame is None:
            return None
        key = calibration, size, self.frame.image.shape
        if self._placement is None or self._placement[0] != key:
            self._placement = key, Placement(self._label, calibration, size, self.frame)
            if calibration:
                self._check_aspect("visible", calibration.visible_size, visible_shape)
                self._check_aspect(self._label, calibration.ir_size, self.frame.image.shape)
        return self._placement[1].place(self.frame, self._age_s, self._prediction)

    def _check_aspect(self, name: str, size: Size | None, shape: tuple[int, ...] | None) -> None:
        """Warns once of a changed aspect ratio, which usually means that the camera has cropped."""
        if self._warned or size is None or shape is None:
            return
        if not math.isclose(size[0] * shape[0], size[1] * shape[1], rel_tol=_ASPECT_TOLERANCE):
            self._warned = True
            log.warning(
                f"the calibration is for {size[0]}x{size[1]} {name} pictures, but these have "
                f"another shape, {shape[1]}x{shape[0]}; if they misalign, run `fusenode calibrate`"
            )
