"""Frames made ready for matching: grey, free of lens distortion, and resampled at any scale."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Floats, Lens, Size, size_of
from fusenode.imaging.registration.edges import Field, blur, edge_field
from fusenode.imaging.registration.geometry import Overlap, centre_of, local_scale
from fusenode.imaging.registration.mapping import radial_displacement
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.thermal import ThermalConditioner, ThermalSettings

Image = NDArray[Any]

_RIM = np.ones((5, 5), np.uint8)  # Gradients this near to an invalid pixel are not the scene's.
_THUMBNAIL = 64, 48


class PreparedImage:
    """A grey picture and its pyramid. With a lens, its coordinates are undistorted pixels."""

    def __init__(self, grey: Image, valid: Image | None = None, lens: Lens | None = None) -> None:
        self.size = size_of(grey)
        self._halvings = 0
        while grey.size > REGISTRATION.max_pixels:
            grey, self._halvings = cv2.pyrDown(grey), self._halvings + 1
        self._valid = _inside_bars(grey)
        if valid is not None:
            self._valid &= cv2.resize((valid > 0).astype(np.uint8), size_of(grey))
        if lens is not None:
            maps = _undistortion(lens, self.size, size_of(grey))
            grey = cv2.remap(grey, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            self._valid = cv2.remap(self._valid, *maps, cv2.INTER_NEAREST)
        # Floats, so that a dark picture's faint edges survive the averaging.
        self._levels: list[Image] = [grey.astype(np.float32)]
        while min(self._levels[-1].shape) >= 2 * REGISTRATION.min_side_px:
            self._levels.append(cv2.pyrDown(self._levels[-1]))

    def thumbnail(self) -> Field:
        level = self._levels[max(0, len(self._levels) - 2)]
        return np.asarray(cv2.resize(level, _THUMBNAIL, interpolation=cv2.INTER_AREA))

    def why_unusable(self) -> str | None:
        """Returns an obvious reason why nothing can be matched in this picture, or None."""
        if min(self.size) < REGISTRATION.min_side_px:
            return "too small"
        if max(self.size) > REGISTRATION.max_aspect_ratio * min(self.size):
            return "too narrow"
        thumbnail = self.thumbnail()
        if np.ptp(thumbnail) >= REGISTRATION.min_contrast_levels:
            return None
        return "too dark" if thumbnail.mean() < REGISTRATION.dark_level else "featureless"

    def edges(
        self, canvas_to_view: Floats, size: Size, highpass_px: float, radial: float = 0
    ) -> Field:
        """The edge field (2, height, width) of the picture as drawn on a canvas of this size."""
        distorted = None
        if radial:
            ideal = cv2.perspectiveTransform(_pixel_grid(size), canvas_to_view)
            distorted = (ideal + radial * radial_displacement(np.asarray(ideal), self.size)).astype(
                np.float32
            )

        def draw(image: Image, halvings: int, flags: int, border: int) -> Image:
            # `cv2.pyrDown` keeps the even pixels, so coordinates halve with no offset.
            shrink = 0.5 ** (self._halvings + halvings)
            if distorted is not None:
                x, y = cv2.split(distorted * shrink)
                return cv2.remap(image, x, y, flags, borderMode=border)
            to_image = np.diag([shrink, shrink, 1]) @ canvas_to_view
            flags |= cv2.WARP_INVERSE_MAP
            return cv2.warpPerspective(image, to_image, size, flags=flags, borderMode=border)

        step = local_scale(canvas_to_view, centre_of(size)) / 2**self._halvings
        level = min(int(math.log2(max(step, 1))), len(self._levels) - 1)
        image, step = self._levels[level], step / 2**level
        if step > 1.1:  # Or else the picture would alias.
            image = blur(image, 0.5 * math.sqrt(step**2 - 1))
        interpolation = cv2.INTER_CUBIC if step < 0.9 else cv2.INTER_LINEAR
        valid = draw(self._valid, 0, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
        inside = cv2.erode(valid, _RIM, borderValue=[0]) > 0
        return edge_field(
            draw(image, level, interpolation, cv2.BORDER_REPLICATE), inside, highpass_px
        )


class PreparedPair(NamedTuple):
    """Both sensors' pictures of one moment. They are copies of the frames."""

    visible: PreparedImage
    ir: PreparedImage

    @classmethod
    def of(
        cls,
        visible: Image,
        ir: Image,
        visible_lens: Lens | None = None,
        ir_lens: Lens | None = None,
        thermal: ThermalSettings | None = None,
    ) -> PreparedPair:
        # Sampled frames are far apart in time, so each gets a tone curve of its own.
        heat = ThermalConditioner(thermal).update(ir)
        return cls(
            PreparedImage(to_grey(visible), None, visible_lens),
            PreparedImage(heat.image, heat.valid, ir_lens),
        )

    @property
    def sizes(self) -> tuple[Size, Size]:
        return self.visible.size, self.ir.size

    def overlap(self, ir_to_visible: Floats) -> Overlap:
        return Overlap(ir_to_visible, *self.sizes)

    def why_unusable(self) -> str | None:
        if reason := self.visible.why_unusable():
            return f"the visible picture is {reason}"
        if reason := self.ir.why_unusable():
            return f"the IR picture is {reason.replace('too dark', 'featureless')}"
        return None


def to_grey(visible: Image) -> Image:
    """Returns a uint8 picture as grey, or raises `InputError` if it is not one."""
    visible = np.asarray(visible)
    is_picture = visible.size and visible.ndim >= 2 and visible.shape[2:] in ((), (1,), (3,), (4,))
    if not is_picture or visible.dtype != np.uint8:
        raise InputError(
            f"the visible frame is {visible.dtype} of shape {visible.shape}; "
            "pass a grey or BGR picture of uint8"
        )
    if visible.shape[2:] in ((), (1,)):
        return visible.reshape(visible.shape[:2])
    return cv2.cvtColor(visible, cv2.COLOR_BGR2GRAY)


def _inside_bars(grey: Image) -> Image:
    """A mask without the plain bars of a letterboxed picture, whose edges are not the scene's."""
    spans = []
    for lines in (grey[:, ::4], grey[::4].T):
        varied = np.flatnonzero(np.ptp(lines, axis=1) > REGISTRATION.letterbox_levels)
        spans.append(slice(varied[0], varied[-1] + 1) if varied.size else slice(None))
    inside = np.zeros_like(grey)
    inside[tuple(spans)] = 1
    return inside


@lru_cache(maxsize=2)
def _undistortion(lens: Lens, frame_size: Size, size: Size) -> tuple[Field, Field]:
    rig = Calibration(np.eye(3), ir_lens=lens.resized(frame_size).resized(size))
    return rig.ir_coordinates(size, size)


def _pixel_grid(size: Size) -> Field:
    """Each pixel's (x, y), as (height, width, 2)."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))
