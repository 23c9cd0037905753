"""`ImageFusion`, which checks each set of frames and takes it through the steps of fusion."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from numbers import Integral
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size
from fusenode.imaging.fusion import fixed_rules
from fusenode.imaging.fusion.colour import Colour, WarmHighlights, to_grey
from fusenode.imaging.fusion.estimation.estimator import SceneEstimator
from fusenode.imaging.fusion.estimation.sensor_statistics import SensorStatistics
from fusenode.imaging.fusion.exposure import Exposure, lift
from fusenode.imaging.fusion.imager_input import ImagerInput
from fusenode.imaging.fusion.options import COLOURINGS, MAX_IMAGERS, METHODS, Imager
from fusenode.imaging.fusion.placement import PlacedFrame, resize_into
from fusenode.imaging.fusion.result import FusionResult
from fusenode.imaging.thermal import ThermalSettings
from fusenode.jit.kernels import Bands, load_kernels
from fusenode.jit.planes import Plane, needs_margin, plane
from fusewire.local.pool import ArrayPool

MAX_SIDE = 8192
_FIXED_RULES = {"average": fixed_rules.average, "select": fixed_rules.select}
_Method = SceneEstimator | fixed_rules.FixedRule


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
        ir_is_thermal: False if the second imager sees reflected light, as a near-IR camera does.
        more: Describes a third and a fourth imager, in the order of `update`'s frames.
        threads: The number of threads to use. It does not change the result.

    Attributes:
        calibration: The calibration in use. It may be replaced between frames.
        more_calibrations: The same for each further imager, as a list.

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
        ir_is_thermal: bool = True,
        more: Sequence[Imager] = (),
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
        if not all(isinstance(imager, Imager) for imager in more):
            raise InputError(f"cannot use more={more!r}; give a list of fusenode.Imager")
        _check_count(2 + len(more))
        self.calibration = calibration
        self.more_calibrations = [imager.calibration for imager in more]
        self._method, self._warm, self._bands = method, colouring == "warm", Bands(threads)
        self._reference = None if reference is None else _grey(_picture(reference, "reference"))
        self._output_size = None if output_size is None else _size(output_size, "the output size")
        self._images = ArrayPool()
        self._loaded = False
        self._visible_shape: tuple[int, ...] | None = None
        self._stage: _OutputStage | None = None
        self._known_noise: dict[str, list[float]] = {}
        self._names = ["visible"]
        self._inputs: list[ImagerInput] = []
        thermal = thermal or ThermalSettings()
        ir = Imager("ir", ir_is_thermal, calibration, thermal.palette, thermal.masks)
        for imager in ir, *more:
            self._add_input(imager)

    @property
    def noise(self) -> Mapping[str, Sequence[float]]:
        """The noise variances of each imager, in grey levels squared, finest level first.

        The keys are "visible", "ir" and the further imagers' names. Set this before the first frame
        to start from an earlier run's values. Setting raises `InputError` unless every variance is
        above 0 and below 255 squared.
        """
        sensors = self._statistics().items()
        return self._known_noise | {name: s.noise[:] for name, s in sensors if s.frames}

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
        load_kernels(self._bands.count, on_compile, len(self._names))
        self._loaded = True

    def update(
        self,
        visible: NDArray[Any] | None,
        ir: NDArray[Any] | None,
        *more: NDArray[Any] | None,
        ir_age_s: float = 0.0,
        more_ages_s: Sequence[float] = (),
    ) -> FusionResult:
        """Fuses one frame from each imager. No array is kept or changed.

        Args:
            visible: A uint8 grey or BGR picture, or None if the camera has stalled.
            ir: A thermal frame of any size, as uint16 counts, float temperatures, or a uint8 grey
                or colour picture. It is None if that camera has stalled. If it is the slower
                camera, pass its last frame again.
            *more: Up to two frames from further imagers, which are passed as `ir` is. An imager
                that the constructor's `more` does not describe is not thermal, and has the same
                view as the visible one.
            ir_age_s: How many seconds before the visible frame the IR one was taken.
            more_ages_s: The same for each of the further frames. The default is 0 for all.

        Returns:
            The fused picture and its variance.

        Raises:
            InputError: All frames are None, there are more than four, a frame has the wrong type
                or shape, an age is not finite, or a calibration puts its imager wholly outside the
                picture.
        """
        if len(more_ages_s) not in (0, len(more)):
            raise InputError(
                f"more_ages_s has {len(more_ages_s)} ages for {len(more)} further frames; "
                "give one age for each"
            )
        if visible is not None:
            visible = _picture(visible, "visible")
            self._visible_shape = visible.shape
        _check_count(2 + len(more))
        while len(self._inputs) <= len(more):
            self._add_input(Imager(f"imager{len(self._inputs) + 2}"))
            self.more_calibrations.append(None)
        if not self._loaded:
            self.warm_up()
        frames, ages_s = (ir, *more), (ir_age_s, *more_ages_s)
        for source, frame, age_s in zip_longest(self._inputs, frames, ages_s):
            source.take(frame, age_s or 0.0)
        shapes = [source.frame.image.shape for source in self._inputs if source.frame]
        if visible is None and not shapes:
            raise InputError(
                f"{'all' if more else 'both'} pictures are missing; pass a visible or an IR frame"
            )
        shape = self._visible_shape or shapes[0]
        stage = self._stage_for(self._output_size or (shape[1], shape[0]))
        calibrations = self.calibration, *self.more_calibrations
        placed = [
            source.place(calibration, stage.size, self._visible_shape)
            for source, calibration in zip(self._inputs, calibrations, strict=True)
        ]
        in_colour = len(shape) == 3 or self._warm
        image = self._images.empty((*stage.shape, 3) if in_colour else stage.shape, np.uint8)
        return FusionResult(image, stage.draw(visible, placed, image))

    def _add_input(self, imager: Imager) -> None:
        if imager.name in self._names:
            raise InputError(f"two imagers are named {imager.name!r}; give each a name of its own")
        _check_calibration(imager.calibration)
        self.noise, self._stage = self.noise, None
        self._names.append(imager.name)
        self._loaded = False
        self._inputs.append(ImagerInput(imager))

    def _stage_for(self, size: Size) -> "_OutputStage":
        if self._stage is None or self._stage.size != size:
            width, height = _size(size, "the picture's size")
            thermal = False, *(source.imager.thermal for source in self._inputs)
            method = self._new_method((height, width), thermal)
            highlights = WarmHighlights((height, width), thermal) if self._warm else None
            self._stage = _OutputStage(method, size, highlights, self._bands)
            for name, sensor in self._statistics().items():
                sensor.resume(self._known_noise.get(name, ()))
        return self._stage

    def _new_method(self, shape: tuple[int, int], thermal: tuple[bool, ...]) -> _Method:
        if self._method in _FIXED_RULES:
            return fixed_rules.FixedRule(_FIXED_RULES[self._method], shape, len(thermal))
        reference = self._reference
        if reference is not None:
            reference = resize_into(reference, np.empty(shape, np.uint8))
        return SceneEstimator(
            shape, thermal, with_prior=self._method == "map", reference=reference, bands=self._bands
        )

    def _statistics(self) -> dict[str, SensorStatistics]:
        if self._stage is None or not isinstance(self._stage.method, SceneEstimator):
            return {}
        return dict(zip(self._names, self._stage.method.sensors, strict=True))


class _OutputStage:
    """Runs a fusion method at one output size, converting to grey before and to colour after."""

    def __init__(
        self, method: _Method, size: Size, highlights: WarmHighlights | None, bands: Bands
    ) -> None:
        self.size, self.shape = size, (size[1], size[0])
        self.method, self._highlights = method, highlights
        self._bgr = np.empty((*self.shape, 3), np.uint8)
        self._fused, self._unlifted = plane((2, *self.shape), np.uint8)
        self._exposure = Exposure()
        self._colour = Colour(self.shape, bands)

    def draw(
        self, visible: Plane | None, others: list[PlacedFrame | None], image: Plane
    ) -> Callable[[], Plane]:
        """Fuses into `image`, and returns the function that computes its variance."""
        bgr = first = None
        if visible is not None and visible.ndim == 3:
            usable = visible.shape == self._bgr.shape and visible.flags.c_contiguous
            bgr = visible if usable else resize_into(visible, self._bgr)
            first = PlacedFrame(partial(to_grey, bgr.reshape(len(bgr), -1)))
        elif visible is not None:
            first = PlacedFrame(partial(resize_into, visible))
        if visible is not None and isinstance(self.method, SceneEstimator):
            self._exposure.meter(visible)
        if is_lifted := first and self._exposure.slope > 1:
            first.draw(self._unlifted)
            first = PlacedFrame(partial(lift, self._unlifted, self._exposure.slope))
        fused = self._fused if image.ndim == 3 or needs_margin(image) else image
        byproducts = self.method.update([first, *others], self._exposure.darkness, fused)
        if bgr is not None:
            grey = self._unlifted if is_lifted else byproducts.pictures[0]
            self._colour.paint(bgr, grey, fused, byproducts, image)
        elif image.ndim == 3:
            cv2.cvtColor(fused, cv2.COLOR_GRAY2BGR, image)
        elif fused is not image:
            np.copyto(image, fused)
        if self._highlights:
            self._highlights.paint(byproducts, image)
        return byproducts.expand_variance


def _check_count(imagers: int) -> None:
    if imagers > MAX_IMAGERS:
        raise InputError(f"cannot fuse {imagers} imagers; give at most {MAX_IMAGERS}")


def _check_calibration(calibration: object) -> None:
    if not isinstance(calibration, Calibration | None):
        kind = type(calibration).__name__
        raise InputError(f"the calibration is a {kind}; pass fusenode.Calibration.load(path)")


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
