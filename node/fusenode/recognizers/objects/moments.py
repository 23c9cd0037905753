"""Turns a rig's frames into `Moment`s: 8-bit pictures that all show the same view."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.core.sensors import Stream
from fusenode.imaging.calibration import Calibration, Size, size_of
from fusenode.imaging.pixels import VisibleScale, as_thermal
from fusenode.imaging.thermal import ThermalConditioner, ThermalSettings
from fusenode.objects.boxes import Box
from fusenode.objects.detector.moment import Moment, Picture
from fusewire import Image

_MAX_WARPED_WIDTH = 960
_WARM_PERCENTILE = 90  # the coldest part of a box is background, and the hottest may be one pixel


class MomentMaker:
    """The first of the `streams` gives the view. `readings` has thermal settings by name.

    Attributes:
        calibrations: By name, where a sensor's picture lies in the view. Without one, it fills it.
    """

    def __init__(self, streams: Sequence[Stream], readings: Mapping[str, ThermalSettings]) -> None:
        self.calibrations: dict[str, Calibration | None] = {}
        self._streams = streams
        self._converters = {
            each.name: _Converter(each, readings.get(each.name)) for each in streams
        }
        self._size: Size | None = None

    def make(self, stamp_ns: int, frames: Sequence[Image | None]) -> Moment:
        """Takes a frame or None for each stream. The view keeps its size during a stall."""
        present = [(s, frame) for s, frame in zip(self._streams, frames, strict=True) if frame]
        if frames[0] or not self._size:
            known = next(filter(None, self.calibrations.values()), None)
            stated = known.visible_size if known and not frames[0] else None
            self._size = stated or size_of(present[0][1].data)
        moment = Moment(stamp_ns, self._size, pictures := {})
        for stream, frame in present:
            calibration = self.calibrations.get(stream.name)
            pixels = self._converters[stream.name].convert(frame, calibration, self._size)
            pictures[stream.name] = Picture(stream.kind, pixels)
            if "kelvin_per_count" in frame.meta:
                moment = replace(
                    moment, celsius_of=partial(_celsius, frame, calibration, self._size)
                )
        return moment


class _Converter:
    def __init__(self, stream: Stream, reading: ThermalSettings | None) -> None:
        self._conditioner = ThermalConditioner(reading) if stream.kind == "thermal" else None
        self._scale = VisibleScale()
        self._warp: tuple[object, Any] | None = None  # what the maps are for, and the maps

    def convert(self, frame: Image, calibration: Calibration | None, view: Size) -> Pixels:
        if self._conditioner:
            pixels = self._conditioner.update(as_thermal(frame.data, frame.encoding)).image
        else:
            pixels = np.ascontiguousarray(self._scale.as_visible(frame.data, frame.encoding))
        if not calibration:
            return pixels
        purpose = id(calibration), view, size_of(pixels)
        if not self._warp or self._warp[0] != purpose:
            zoom = min(_MAX_WARPED_WIDTH / view[0], 1)
            size = round(view[0] * zoom), round(view[1] * zoom)
            places = calibration.resized(view, purpose[2]).ir_coordinates(size, purpose[2])
            self._warp = purpose, (calibration, *cv2.convertMaps(*places, cv2.CV_16SC2))
        _, whole, fraction = self._warp[1]
        outside = cv2.mean(pixels[::16, ::16])
        return cv2.remap(pixels, whole, fraction, cv2.INTER_LINEAR, borderValue=outside)


def _celsius(frame: Image, calibration: Calibration | None, view: Size, box: Box) -> float | None:
    size = size_of(frame.data)
    mapping = calibration.resized(view, size) if calibration else Calibration.stretched(view, size)
    corners = mapping.to_ir(np.array([box[:2], np.add(box[:2], box[2:]) - 1]))
    if not np.isfinite(corners).all():
        return None
    (left, top), (right, bottom) = np.rint([corners.min(0), corners.max(0) + 1]).clip(0).astype(int)
    counts = frame.data[top:bottom, left:right]
    if not counts.any():
        return None
    return float(np.nanpercentile(replace(frame, data=counts).celsius(), _WARM_PERCENTILE))
