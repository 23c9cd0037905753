"""Pictures in; their appearance, motion and condition out."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.activity.features.backbone import Backbone
from fusenode.activity.features.evidence import DARK, FROZEN, NOISY, OK, Observation
from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError

_MOTION_PERIOD_NS = 100_000_000
_APPEARANCE_PERIOD_NS = 700_000_000
_MAX_FLOW_SPAN_NS = 1_100_000_000
_THUMBNAIL = (128, 96)
_DEFAULT_SIDE = 224
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

_MIN_CONTRAST = 3.0  # grey levels, as a standard deviation
_DARK_LEVEL = 20
_MAX_FROZEN_CHANGE = 1  # grey levels, in any pixel of the thumbnail
_MIN_NEIGHBOUR_CORRELATION = 0.4
_SLOW_WIDTHS_PER_S = 0.02  # speeds count in proportion below this, and by their logarithm above
_DIRECTIONS = np.stack([np.cos(a := np.arange(8) * np.pi / 4), np.sin(a)]).astype(np.float32)


class Sight:
    def __init__(self, backbone: Backbone) -> None:
        if len(shape := backbone.input_shape) != 3 or shape[0] not in (3, None):
            raise InputError(
                f"the backbone {backbone.name} does not take pictures; "
                "give one whose input is (1, 3, height, width)"
            )
        self._backbone = backbone
        self._size = shape[2] or _DEFAULT_SIDE, shape[1] or _DEFAULT_SIDE
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._previous: tuple[int, NDArray[Any]] | None = None

    def see(self, picture: NDArray[Any], stamp_ns: int) -> list[Observation]:
        """`picture` is 8-bit grey or BGR. Those that come faster than needed are passed over."""
        shaped = picture.ndim == 2 or (picture.ndim == 3 and picture.shape[2] == 3)
        if picture.dtype != np.uint8 or not shaped or not picture.size:
            raise InputError(
                f"the picture is {picture.dtype} of shape {picture.shape}; give uint8 grey or BGR"
            )
        if not self._is_due(stamp_ns, _MOTION_PERIOD_NS):
            return []
        small = _shrink(picture, self._size)
        small = cv2.cvtColor(small, cv2.COLOR_GRAY2BGR) if small.ndim == 2 else small
        grey = _shrink(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), _THUMBNAIL)
        appearance = motion = before = None
        if self._is_due(stamp_ns, _APPEARANCE_PERIOD_NS):
            appearance = self._backbone.embed(normalised(small))
        if self._previous and (span_ns := stamp_ns - self._previous[0]) <= _MAX_FLOW_SPAN_NS:
            before = self._previous[1]
            flow = self._flow.calc(before, grey, None)  # type: ignore[call-overload]
            motion = describe_motion(flow[2::4, 2::4] * (1e9 / span_ns / _THUMBNAIL[0]))
        self._previous = stamp_ns, grey
        return [Observation(stamp_ns, _condition(grey, before), appearance, motion)]

    def _is_due(self, stamp_ns: int, period_ns: int) -> bool:
        return not self._previous or stamp_ns // period_ns > self._previous[0] // period_ns


def normalised(bgr: NDArray[Any]) -> Floats:
    """(3, height, width), as networks trained on ImageNet take it."""
    rgb = (bgr[..., ::-1] / np.float32(255) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
    return np.ascontiguousarray(rgb.transpose(2, 0, 1), np.float32)


def describe_motion(velocity: Floats) -> Floats:
    """From (24, 32, 2) picture widths a second: how the view moves, and how things in it move.

    Opposite directions are kept apart, so that a mean over time tells to from fro, and both from
    to and fro.
    """
    view = np.median(velocity, axis=(0, 1))
    own = velocity - view
    along = np.maximum(own @ _DIRECTIONS, 0)
    speed = np.hypot(own[..., 0], own[..., 1])
    speeds = [
        np.maximum(view @ _DIRECTIONS, 0),
        along.mean(axis=(0, 1)),
        along[..., ::2].reshape(2, 12, 2, 16, 4).mean(axis=(1, 3)).ravel(),
        speed.reshape(3, 8, 4, 8).mean(axis=(1, 3)).ravel(),
        np.percentile(speed, [25, 50, 75, 90, 98]),
    ]
    return np.asarray(np.log1p(np.concatenate(speeds) / _SLOW_WIDTHS_PER_S), np.float32)


def _condition(grey: NDArray[Any], before: NDArray[Any] | None) -> str:
    levels = grey.astype(np.float32)
    variance = float(levels.var())
    if variance < _MIN_CONTRAST**2 or np.percentile(grey[::2, ::2], 99) < _DARK_LEVEL:
        return DARK
    # Two pixels apart, because resizing makes direct neighbours alike even in pure noise.
    roughness = min(np.var(levels[2:] - levels[:-2]), np.var(levels[:, 2:] - levels[:, :-2]))
    if 1 - roughness / (2 * variance) < _MIN_NEIGHBOUR_CORRELATION:
        return NOISY
    if before is not None and cv2.absdiff(grey, before).max() <= _MAX_FROZEN_CHANGE:
        return FROZEN
    return OK


def _shrink(picture: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Averaging all of a large picture would cost as much as the backbone."""
    width, height = size
    if picture.shape[1] > 4 * width:
        picture = cv2.resize(picture, (4 * width, 4 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
