"""Fuses a rig's joined frames as a user's settings say, for the live node and `fuse` alike."""

import logging
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.calibration import Calibration, Size, size_of
from fusenode.imaging.fusion import FusionResult, ImageFusion, Imager
from fusenode.imaging.pixels import VisibleScale
from fusenode.imaging.stills import read_image
from fusenode.imaging.thermal import INSPECTION, InspectionPicture, ThermalConditioner
from fusenode.jit import announce_compilation
from fusenode.sync.join import Joined
from fusenode.workers.imagers import ImagerSettings
from fusewire import Image

log = logging.getLogger(__name__)

_MIN_INSPECTION_SIDE = 480  # A smaller picture has no room for a legible scale.


class RigFusion:
    """Fuses a camera with `others`. The remaining arguments are keys of the [fusion] table.

    It reads the files and compiles the kernels at once, and raises InputError if a file is faulty.

    Attributes:
        calibrations: Those of `others`. Each may be replaced between frames.
        thermal_index: The place of the first thermal camera among `others`, or 0 if there is none.
    """

    def __init__(
        self,
        others: Sequence[ImagerSettings],
        *,
        method: str = "map",
        colouring: str = "natural",
        reference: str | None = None,
        output_size: Sequence[int] | None = None,
        span_celsius: Sequence[float] | None = None,
        threads: int = 1,
    ) -> None:
        self.method = method
        self.thermal_index = next((n for n, other in enumerate(others) if other.is_thermal), 0)
        self._others = others
        self._given = [other.load_calibration() for other in others]
        self._reference = (
            VisibleScale().as_visible(read_image(Path(reference))) if reference else None
        )
        self._output_size = (output_size[0], output_size[1]) if output_size else None
        self._span_celsius = (span_celsius[0], span_celsius[1]) if span_celsius else None
        self._inspects, self._has_warned = colouring == INSPECTION, False
        self._new_fusion = partial(
            ImageFusion,
            colouring="natural" if self._inspects else colouring,
            output_size=self._output_size,
            thermal=others[0].reading,
            ir_is_thermal=others[0].is_thermal,
            more=[_imager(other) for other in others[1:]],
            threads=threads,
        )
        self.restart()
        with announce_compilation("fusion"):
            self._fusion.warm_up()

    @property
    def noise(self) -> Mapping[str, Sequence[float]]:
        """As `ImageFusion.noise`."""
        return self._fusion.noise

    @noise.setter
    def noise(self, noise: Mapping[str, Sequence[float]]) -> None:
        self._fusion.noise = noise

    def restart(self) -> None:
        """Forgets everything that was learned, for an unrelated scene."""
        self.calibrations: list[Calibration | None] = list(self._given)
        self._fusion = self._new_fusion(self.method, reference=self._reference)
        self._inspection = InspectionPicture(self._span_celsius)
        self._unscaled_inspection = InspectionPicture((0, 255))
        self._conditioner = ThermalConditioner(self._others[self.thermal_index].reading)

    def switch_to(self, method: str) -> None:
        """Changes the method, and keeps the calibrations and the noise."""
        fusion = self._new_fusion(method, reference=self._reference if method == "map" else None)
        fusion.noise = self._fusion.noise
        self._fusion, self.method = fusion, method

    def update(self, joined: Joined[Image]) -> FusionResult:
        """Fuses the frames. Without the camera's, ages count from the newest of the others."""
        visible, *others = (frame.data if frame else None for frame in joined.frames)
        ages_s = joined.ages_s
        if not joined.camera:
            newest_s = min(age for age, frame in zip(ages_s, joined.others, strict=True) if frame)
            ages_s = [max(age_s - newest_s, 0.0) for age_s in ages_s]
        self._fusion.calibration, *self._fusion.more_calibrations[:] = self.calibrations
        result = self._fusion.update(visible, *others, ir_age_s=ages_s[0], more_ages_s=ages_s[1:])
        if not self._inspects:
            return result
        size = self._output_size or _enlarged(size_of(result.image))
        picture = self._inspection_picture(joined, result.image, size)
        return FusionResult(picture, lambda: np.asarray(cv2.resize(result.variance, size), "f4"))

    def _inspection_picture(
        self, joined: Joined[Image], fused: NDArray[Any], size: Size
    ) -> NDArray[np.uint8]:
        """While the thermal camera is stalled, the picture is the fused one in dim grey."""
        visible = joined.camera.data if joined.camera else None
        calibration = self.calibrations[self.thermal_index]
        if not (thermal := joined.others[self.thermal_index]):
            return self._inspection.draw(np.full((1, 1), np.nan), fused, size=size)
        if "kelvin_per_count" in thermal.meta:
            celsius = thermal.celsius()
            for x, y, width, height in self._others[self.thermal_index].masks:
                celsius[y : y + height, x : x + width] = np.nan
            return self._inspection.draw(celsius, visible, calibration, size=size)
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "the thermal pictures hold no temperatures, so there is no scale; "
                "for 16-bit ones, give --ir-profile, or --ir-scale and --ir-offset"
            )
        heat = self._conditioner.update(thermal.data).image.astype(np.float32)
        inspection = self._unscaled_inspection
        return inspection.draw(heat, visible, calibration, size=size, with_scale=False)


def _imager(settings: ImagerSettings) -> Imager:
    """The name is the key of the saved noise. It must differ from "visible" and "ir"."""
    name, reading = f"{settings.name} sensor", settings.reading
    return Imager(name, settings.is_thermal, palette=reading.palette, masks=reading.masks)


def _enlarged(size: Size) -> Size:
    factor = math.ceil(_MIN_INSPECTION_SIDE / max(size))
    return size[0] * factor, size[1] * factor
