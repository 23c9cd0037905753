"""Fuses a stream of visible and thermal frames."""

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
from fusenode.imaging.fusion import comparison
from fusenode.imaging.fusion.colour import WarmHighlights, recolour
from fusenode.imaging.fusion.estimator import Estimator
from fusenode.imaging.fusion.kernels import Bands, load_kernels
from fusenode.imaging.fusion.options import COLOURINGS, METHODS
from fusenode.imaging.fusion.placement import Fitter, PlacedIr, Placement, resize_into
from fusenode.imaging.fusion.planes import Plane
from fusenode.imaging.fusion.result import FusionResult
from fusenode.imaging.fusion.sensor import Sensor
from fusenode.imaging.thermal import ThermalConditioner, ThermalFrame, ThermalSettings
from fusewire.local.pool import ArrayPool

MAX_SIDE = 8192
_FIXED_RULES = {"average": comparison.average, "select": comparison.select}
_ASPECT_TOLERANCE = 0.02  # Sizes get rounded, as 1080 rows are to 1088.

log = logging.getLogger(__name__)


class ImageFusion:
    """Keeps its statistics between calls, so give each stream, and each still, one of its own.

    `reference` is a registered picture of the scene, which MAP takes as its prior mean.
    `calibration` may be replaced between frames; without one, both sensors show the same view.
    `output_size` is (width, height). The result does not depend on `threads`.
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
        self._loaded = self._blind = self._warned = False
        self._visible_shape: tuple[int, ...] | None = None
        self._canvas: _Canvas | None = None
        self._placement: tuple[object, Placement] | None = None
        self._known_noise: dict[str, list[float]] = {}

    @property
    def noise(self) -> Mapping[str, Sequence[float]]:
        """Each sensor's noise variance, by level. Set it before the first frame to start there."""
        sensors = _sensors(self._canvas.method) if self._canvas and not self._blind else {}
        return self._known_noise | {name: s.noise[:] for name, s in sensors.items() if s.frames}

    @noise.setter
    def noise(self, noise: Mapping[str, Sequence[float]]) -> None:
        known = {name: [float(variance) for variance in noise[name]] for name in noise}
        if not all(0 < variance < 255**2 for levels in known.values() for variance in levels):
            raise InputError("noise variances must be positive, in grey levels squared")
        self._known_noise = known

    def warm_up(self, on_compile: Callable[[], object] | None = None) -> None:
        """Loads every kernel. `on_compile` is called first if they are not yet in the cache."""
        load_kernels(self._bands.count, on_compile)
        self._loaded = True

    def update(
        self, visible: NDArray[Any] | None, ir: NDArray[Any] | None, *, ir_age_s: float = 0.0
    ) -> FusionResult:
        """Fuses one pair. None stands for a stalled sensor; neither array is kept or written to.

        `ir_age_s` is how long before the visible frame the IR one was taken.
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
        if self._blind != (visible is None):  # What was learnt of one sensor misleads on the other.
            self._blind, self._canvas = visible is None, None
        canvas = self._canvas_for(self._output_size or (shape[1], shape[0]))
        placed = None
        if thermal is not None:
            placed = self._placement_for(canvas.size, thermal).place(thermal, ir_age_s)
        in_colour = len(shape) == 3 or self._warm
        image = self._images.empty((*canvas.shape, 3) if in_colour else canvas.shape, np.uint8)
        return FusionResult(image, canvas.draw(visible, placed, image))

    def _placement_for(self, size: Size, thermal: ThermalFrame) -> Placement:
        key = self.calibration, size, thermal.image.shape
        if self._placement is None or self._placement[0] != key:
            self._placement = key, Placement(self.calibration, size, thermal)
            if self.calibration:
                self._check_aspect("visible", self.calibration.visible_size, self._visible_shape)
                self._check_aspect("IR", self.calibration.ir_size, thermal.image.shape)
        return self._placement[1]

    def _check_aspect(self, name: str, size: Size | None, shape: tuple[int, ...] | None) -> None:
        """A camera usually changes its aspect ratio by cropping, which scaling cannot follow."""
        if self._warned or size is None or shape is None:
            return
        if not math.isclose(size[0] * shape[0], size[1] * shape[1], rel_tol=_ASPECT_TOLERANCE):
            self._warned = True
            log.warning(
                f"the calibration is for {size[0]}x{size[1]} {name} pictures, but these have "
                f"another shape, {shape[1]}x{shape[0]}; if they misalign, run `fusenode calibrate`"
            )

    def _canvas_for(self, size: Size) -> "_Canvas":
        if self._canvas is None or self._canvas.size != size:
            width, height = _size(size, "the picture's size")
            if not self._loaded:
                self.warm_up()
            self._canvas = _Canvas(self._new_method((height, width)), size, self._warm)
            for name, sensor in () if self._blind else _sensors(self._canvas.method).items():
                sensor.resume(self._known_noise.get(name, ()))
        return self._canvas

    def _new_method(self, shape: tuple[int, int]) -> Estimator | comparison.FixedRule:
        if self._method in _FIXED_RULES:
            return comparison.FixedRule(_FIXED_RULES[self._method])
        reference = self._reference
        if reference is not None:
            reference = resize_into(reference, np.empty(shape, np.uint8))
        with_prior = self._method == "map"
        return Estimator(shape, with_prior=with_prior, reference=reference, bands=self._bands)


class _Canvas:
    """Takes frames to grey for a method at one output size, and its result back to colour."""

    def __init__(self, method: Estimator | comparison.FixedRule, size: Size, warm: bool) -> None:
        self.size, self.shape = size, (size[1], size[0])
        self.method = method
        self._highlights = WarmHighlights(self.shape) if warm else None
        self._bgr = np.empty((*self.shape, 3), np.uint8)
        self._fused = np.empty(self.shape, np.uint8)
        self._fitter = Fitter(size)

    def draw(self, visible: Plane | None, ir: PlacedIr | None, image: Plane) -> Callable[[], Plane]:
        bgr = None
        if visible is None:
            assert ir is not None
            visible, ir = _alone(ir), None
        elif visible.ndim == 3:
            usable = visible.shape == self._bgr.shape and visible.flags.c_contiguous
            bgr = visible if usable else resize_into(visible, self._bgr)
            visible = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY, self._fitter.buffer)
        grey = self._fitter.fit(visible)
        fused = self.method.update(grey, ir, image if image.ndim == 2 else self._fused)
        if bgr is not None:
            rows = len(image), -1
            recolour(bgr.reshape(rows), grey, self._fused, image.reshape(rows))
        elif image.ndim == 3:
            cv2.cvtColor(self._fused, cv2.COLOR_GRAY2BGR, image)
        if self._highlights:
            self._highlights.paint(fused, image)
        return fused.expand_variance


def _sensors(method: Estimator | comparison.FixedRule) -> dict[str, Sensor]:
    return {"visible": method.visible, "ir": method.ir} if isinstance(method, Estimator) else {}


def _alone(ir: PlacedIr) -> Plane:
    """With no visible picture, the IR takes its place; what it does not see is black."""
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
