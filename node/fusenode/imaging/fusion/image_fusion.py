"""`ImageFusion`, which checks each pair of frames and takes it through the steps of fusion."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size, size_of
from fusenode.imaging.fusion import fixed_rules
from fusenode.imaging.fusion.colour import WarmHighlights, recolour
from fusenode.imaging.fusion.estimation.estimator import SceneEstimator
from fusenode.imaging.fusion.estimation.sensor_statistics import SensorStatistics
from fusenode.imaging.fusion.options import COLOURINGS, METHODS
from fusenode.imaging.fusion.placement import GreyResizer, IrPlacement, PlacedIr, resize_into
from fusenode.imaging.fusion.result import FusionResult
from fusenode.imaging.thermal import ThermalConditioner, ThermalFrame, ThermalSettings
from fusenode.jit.kernels import Bands, load_kernels
from fusenode.jit.planes import Plane
from fusewire.local.pool import ArrayPool

MAX_SIDE = 8192
_FIXED_RULES = {"average": fixed_rules.average, "select": fixed_rules.select}
_ASPECT_TOLERANCE = 0.02  # Encoders round sizes, for example 1080 rows to 1088.

log = logging.getLogger(__name__)


class ImageFusion:
    """Fuses visible and thermal frames into one picture, with a variance for each pixel.

    It learns from the frames that it has seen, so use a new one for each stream or unrelated still.

    Args:
        method: "map" denoises and averages over time. "ml" does neither. "average" and "select" are
            the classic rules, for comparison.
        reference: A uint8 grey or BGR picture of the scene, aligned with the visible one. The
            method "map" uses it as its prior mean.
        calibration: Where the IR picture lies in the visible one. None means that both show the
            same view.
        output_size: The result's (width, height) in pixels, each at most 8192. The default is the
            visible picture's.
        colouring: "natural" keeps the camera's colours. "warm" also tints hot things amber, and
            always gives BGR.
        thermal: The thermal camera's palette and masks.
        threads: The number of threads to use. It does not change the result.

    Attributes:
        calibration: The calibration in use. It may be replaced between frames.

    Raises:
        InputError: An argument is invalid, or `reference` is given with a method other than "map".
    """

    def __init__(
        self,
        method: str = "map",
        *,
        reference: NDArray[np.uint8] | None = None,
        calibration: Calibration | None = None,
        output_size: Size | None = None,
        colouring: str = "natural",
        thermal: ThermalSettings | None = None,
        threads: int = 1,
    ) -> None:
        if method not in METHODS:
            raise InputError(f"unknown fusion method {method!r}; use one of {', '.join(METHODS)}")
        if colouring not in COLOURINGS:
            raise InputError(f"unknown colouring {colouring!r}; use {' or '.join(COLOURINGS)}")
        if not isinstance(threads, int) or threads < 1:
            raise InputError(f"cannot fuse on {threads!r} threads; give a whole number from 1 up")
        if reference is not None and method != "map":
            raise InputError(f"{method} has no prior to take a reference image; use the method map")
        if not isinstance(calibration, Calibration | None):
            kind = type(calibration).__name__
            raise InputError(f"the calibration is a {kind}; pass fusenode.Calibration.load(path)")
        self.calibration = calibration
        self._method, self._warm, self._bands = method, colouring == "warm", Bands(threads)
        self._reference = None if reference is None else _grey(_picture(reference, "reference"))
        self._output_size = None if output_size is None else _size(output_size, "the output size")
        self._conditioner = ThermalConditioner(thermal)
        self._images = ArrayPool()
        self._loaded = self._visible_missing = self._warned = False
        self._visible_shape: tuple[int, ...] | None = None
        self._stage: _OutputStage | None = None
        self._placement: tuple[object, IrPlacement] | None = None
        self._known_noise: dict[str, list[float]] = {}

    @property
    def noise(self) -> Mapping[str, Sequence[float]]:
        """The noise variances of "visible" and "ir", in grey levels squared, finest level first.

        Set this before the first frame to start from an earlier run's values. Setting raises
        `InputError` unless every variance is above 0 and below 255 squared.
        """
        sensors = _sensors(self._stage.method) if self._stage and not self._visible_missing else {}
        return self._known_noise | {name: s.noise[:] for name, s in sensors.items() if s.frames}

    @noise.setter
    def noise(self, noise: Mapping[str, Sequence[float]]) -> None:
        known = {name: [float(variance) for variance in noise[name]] for name in noise}
        if not all(0 < variance < 255**2 for levels in known.values() for variance in levels):
            raise InputError("noise variances must be positive, in grey levels squared")
        self._known_noise = known

    def warm_up(self, on_compile: Callable[[], object] | None = None) -> None:
        """Loads the compiled kernels now, so that the first `update` does not have to.

        Args:
            on_compile: Called once beforehand if the kernels are not cached and must be compiled,
                which takes many seconds.
        """
        load_kernels(self._bands.count, on_compile)
        self._loaded = True

    def update(
        self, visible: NDArray[Any] | None, ir: NDArray[Any] | None, *, ir_age_s: float = 0.0
    ) -> FusionResult:
        """Fuses one pair of frames. Neither array is kept or changed.

        Args:
            visible: A uint8 grey or BGR picture, or None if the camera has stalled.
            ir: A thermal frame of any size, as uint16 counts or as a uint8 grey or colour picture,
                or None if that camera has stalled. If it is the slower camera, pass its last frame
                again.
            ir_age_s: How many seconds before the visible frame the IR one was taken.

        Returns:
            The fused picture and its variance.

        Raises:
            InputError: Both frames are None, a frame has the wrong type or shape, the age is not
                finite, or the calibration puts the IR wholly outside the picture.
        """
        if not math.isfinite(ir_age_s):
            raise InputError(
                f"the IR frame's age is {ir_age_s}; give it in seconds, or leave it out"
            )
        if visible is not None:
            visible = _picture(visible, "visible")
        thermal = None if ir is None else self._conditioner.update(ir)
        if visible is not None:
            shape = self._visible_shape = visible.shape
        elif thermal is not None:
            shape = self._visible_shape or thermal.image.shape
        else:
            raise InputError("both pictures are missing; pass a visible or an IR frame")
        # The IR replaces a missing visible picture, and must not inherit its statistics.
        if self._visible_missing != (visible is None):
            self._visible_missing, self._stage = visible is None, None
        stage = self._stage_for(self._output_size or (shape[1], shape[0]))
        placed = None
        if thermal is not None:
            placed = self._placement_for(stage.size, thermal).place(thermal, ir_age_s)
        in_colour = len(shape) == 3 or self._warm
        image = self._images.empty((*stage.shape, 3) if in_colour else stage.shape, np.uint8)
        return FusionResult(image, stage.draw(visible, placed, image))

    def _placement_for(self, size: Size, thermal: ThermalFrame) -> IrPlacement:
        key = self.calibration, size, thermal.image.shape
        if self._placement is None or self._placement[0] != key:
            self._placement = key, IrPlacement(self.calibration, size, thermal)
            if self.calibration:
                self._check_aspect("visible", self.calibration.visible_size, self._visible_shape)
                self._check_aspect("IR", self.calibration.ir_size, thermal.image.shape)
        return self._placement[1]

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

    def _stage_for(self, size: Size) -> "_OutputStage":
        if self._stage is None or self._stage.size != size:
            width, height = _size(size, "the picture's size")
            if not self._loaded:
                self.warm_up()
            self._stage = _OutputStage(self._new_method((height, width)), size, self._warm)
            for name, sensor in (
                () if self._visible_missing else _sensors(self._stage.method).items()
            ):
                sensor.resume(self._known_noise.get(name, ()))
        return self._stage

    def _new_method(self, shape: tuple[int, int]) -> SceneEstimator | fixed_rules.FixedRule:
        if self._method in _FIXED_RULES:
            return fixed_rules.FixedRule(_FIXED_RULES[self._method])
        reference = self._reference
        if reference is not None:
            reference = resize_into(reference, np.empty(shape, np.uint8))
        with_prior = self._method == "map"
        return SceneEstimator(shape, with_prior=with_prior, reference=reference, bands=self._bands)


class _OutputStage:
    """Runs a fusion method at one output size, converting to grey before and to colour after."""

    def __init__(
        self, method: SceneEstimator | fixed_rules.FixedRule, size: Size, warm: bool
    ) -> None:
        self.size, self.shape = size, (size[1], size[0])
        self.method = method
        self._highlights = WarmHighlights(self.shape) if warm else None
        self._bgr = np.empty((*self.shape, 3), np.uint8)
        self._fused = np.empty(self.shape, np.uint8)
        self._resizer = GreyResizer(size)

    def draw(self, visible: Plane | None, ir: PlacedIr | None, image: Plane) -> Callable[[], Plane]:
        """Fuses into `image`, and returns the function that computes its variance."""
        bgr = None
        if visible is None:
            assert ir is not None
            visible, ir = _ir_as_visible(ir), None
        elif visible.ndim == 3:
            usable = visible.shape == self._bgr.shape and visible.flags.c_contiguous
            bgr = visible if usable else resize_into(visible, self._bgr)
            visible = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY, self._resizer.buffer)
        grey = self._resizer.fit(visible)
        fused = self.method.update(grey, ir, image if image.ndim == 2 else self._fused)
        if bgr is not None:
            rows = len(image), -1
            recolour(bgr.reshape(rows), grey, self._fused, image.reshape(rows))
        elif image.ndim == 3:
            cv2.cvtColor(self._fused, cv2.COLOR_GRAY2BGR, image)
        if self._highlights:
            self._highlights.paint(fused, image)
        return fused.expand_variance


def _sensors(method: SceneEstimator | fixed_rules.FixedRule) -> dict[str, SensorStatistics]:
    return (
        {"visible": method.visible, "ir": method.ir} if isinstance(method, SceneEstimator) else {}
    )


def _ir_as_visible(ir: PlacedIr) -> Plane:
    """Returns the IR picture, black outside its view, to replace a missing visible picture."""
    if ir.seen.min() == 1:
        return ir.picture
    seen = cv2.resize(cv2.convertScaleAbs(ir.seen, alpha=255), size_of(ir.picture))
    return cv2.multiply(ir.picture, seen, scale=1 / 255)


def _grey(picture: Plane) -> Plane:
    return picture.copy() if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


def _picture(picture: object, name: str) -> Plane:
    if not isinstance(picture, np.ndarray):
        raise InputError(f"the {name} picture is a {type(picture).__name__}; pass a numpy array")
    if picture.dtype != np.uint8:
        raise InputError(f"the {name} picture holds {picture.dtype}; convert it to uint8")
    if not picture.size or picture.ndim < 2 or picture.shape[2:] not in ((), (1,), (3,)):
        raise InputError(f"the {name} picture has shape {picture.shape}; pass a grey or BGR one")
    return picture[..., 0] if picture.shape[2:] == (1,) else picture


def _size(size: object, name: str) -> Size:
    match size:
        case [Integral() as width, Integral() as height]:
            sides = int(width), int(height)
            if min(sides) > 0 and max(sides) <= MAX_SIDE:
                return sides
    raise InputError(f"{name} is {size!r}; give a width and a height from 1 to {MAX_SIDE} pixels")
