"""Computes the embedding, the motion and the sensor condition of pictures."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.activity.features.backbone import Backbone
from fusenode.activity.features.person import GRID, MovingPerson
from fusenode.activity.features.windows import DARK, FROZEN, NOISY, OK, Observation
from fusenode.activity.parameters import VIDEO_FEATURES
from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError

_THUMBNAIL = (128, 96)
_DEFAULT_SIDE = 224
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

_DIRECTIONS = np.stack([np.cos(a := np.arange(8) * np.pi / 4), np.sin(a)]).astype(np.float32)


class VideoFeatures:
    """Follows one stream of pictures."""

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
        self._person = MovingPerson()
        self._previous: tuple[int, NDArray[Any]] | None = None

    def push(self, picture: NDArray[Any], stamp_ns: int) -> list[Observation]:
        """Returns one observation, or none if the picture follows the last one too soon."""
        shaped = picture.ndim == 2 or (picture.ndim == 3 and picture.shape[2] == 3)
        if picture.dtype != np.uint8 or not shaped or not picture.size:
            raise InputError(
                f"the picture is {picture.dtype} of shape {picture.shape}; give uint8 grey or BGR"
            )
        if not self._is_due(stamp_ns, VIDEO_FEATURES.motion_period_ns):
            return []
        small = _shrink(picture, self._size)
        small = cv2.cvtColor(small, cv2.COLOR_GRAY2BGR) if small.ndim == 2 else small
        grey = _shrink(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), _THUMBNAIL)
        appearance = motion = person = before = None
        if self._is_due(stamp_ns, VIDEO_FEATURES.embedding_period_ns):
            appearance = self._backbone.embed(normalised(small))
        if (
            self._previous
            and (span_ns := stamp_ns - self._previous[0]) <= VIDEO_FEATURES.max_flow_span_ns
        ):
            before = self._previous[1]
            flow = self._flow.calc(before, grey, None)  # type: ignore[call-overload]
            velocity = flow[2::4, 2::4] * (1e9 / span_ns / _THUMBNAIL[0])
            camera = np.median(velocity, axis=(0, 1))
            change = _shrink(cv2.absdiff(grey, before).astype(np.float32), GRID[::-1])
            motion = describe_motion(camera, velocity - camera)
            person = self._person.describe(velocity - camera, change)
        self._previous = stamp_ns, grey
        return [Observation(stamp_ns, _condition(grey, before), appearance, motion, person)]

    def _is_due(self, stamp_ns: int, period_ns: int) -> bool:
        return not self._previous or stamp_ns // period_ns > self._previous[0] // period_ns


def normalised(bgr: NDArray[Any]) -> Floats:
    """Returns (3, height, width) RGB, normalised as networks trained on ImageNet expect."""
    rgb = (bgr[..., ::-1] / np.float32(255) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
    return np.ascontiguousarray(rgb.transpose(2, 0, 1), np.float32)


def describe_motion(camera: Floats, relative: Floats) -> Floats:
    """Summarises the camera's motion, and the motion of things relative to it.

    `relative` is (24, 32, 2), in picture widths per second. Opposite directions are separate
    features, so that back-and-forth motion does not average to zero.
    """
    along = np.maximum(relative @ _DIRECTIONS, 0)
    speed = np.hypot(relative[..., 0], relative[..., 1])
    speeds = [
        np.maximum(camera @ _DIRECTIONS, 0),
        along.mean(axis=(0, 1)),
        along[..., ::2].reshape(2, 12, 2, 16, 4).mean(axis=(1, 3)).ravel(),
        speed.reshape(3, 8, 4, 8).mean(axis=(1, 3)).ravel(),
        np.percentile(speed, [25, 50, 75, 90, 98]),
    ]
    return np.asarray(
        np.log1p(np.concatenate(speeds) / VIDEO_FEATURES.slow_widths_per_s), np.float32
    )


def _condition(grey: NDArray[Any], before: NDArray[Any] | None) -> str:
    levels = grey.astype(np.float32)
    variance = float(levels.var())
    if (
        variance < VIDEO_FEATURES.min_contrast**2
        or np.percentile(grey[::2, ::2], 99) < VIDEO_FEATURES.dark_level
    ):
        return DARK
    # Two pixels apart, because resizing makes direct neighbours alike even in pure noise.
    roughness = min(np.var(levels[2:] - levels[:-2]), np.var(levels[:, 2:] - levels[:, :-2]))
    if 1 - roughness / (2 * variance) < VIDEO_FEATURES.min_neighbour_correlation:
        return NOISY
    if before is not None and cv2.absdiff(grey, before).max() <= VIDEO_FEATURES.max_frozen_change:
        return FROZEN
    return OK


def _shrink(picture: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Resizes in two steps, because averaging every pixel of a large picture is slow."""
    width, height = size
    if picture.shape[1] > 4 * width:
        picture = cv2.resize(picture, (4 * width, 4 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
