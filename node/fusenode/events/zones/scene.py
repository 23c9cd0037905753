"""Relates the zones, which are drawn on the fused picture, to each imager's pixels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.core.description import alignment_topic
from fusenode.events.zones.layout import ZoneLayout
from fusenode.events.zones.outline import WHOLE_PICTURE, Points, contains, pixels_within
from fusenode.imaging.calibration import Calibration, Size, size_of
from fusewire import Image, Message, State

_STEPS_PER_EDGE = 8  # A lens bends straight edges.
_ZERO_CELSIUS_K = 273.15


class Scene:
    """Follows the alignments and the newest thermal picture.

    Args:
        layout: The zones.
        view: The topic of the sensor that gives the fused picture its view.
        aligned: For the topic of each sensor that is aligned to it, its calibration file or None.
        thermal: The topic that has the temperatures, if any.
        masks: Boxes of the thermal picture to ignore.
    """

    def __init__(
        self,
        layout: ZoneLayout,
        view: str | None = None,
        aligned: Mapping[str, str | None] | None = None,
        thermal: str | None = None,
        masks: Sequence[Sequence[int]] = (),
    ) -> None:
        self._layout, self._view, self._thermal, self._masks = layout, view, thermal, masks
        self._calibrations = {
            topic: Calibration.load(path) if path else None
            for topic, path in (aligned or {}).items()
        }
        self._aligned = {alignment_topic(topic): topic for topic in self._calibrations}
        self._view_size: Size | None = None
        self._picture: Image | None = None
        self._pixels: dict[str | None, tuple[object, NDArray[np.bool_]]] = {}
        # A calibration that states no size is in the pixels of whatever the camera sends.
        needs_size = any(each and not each.visible_size for each in self._calibrations.values())
        self.inputs = [*self._aligned, *filter(None, [thermal, view if needs_size else None])]

    def update(self, message: Message) -> None:
        if isinstance(message, State) and message.topic in self._aligned:
            found = Calibration.from_dict(message.data["calibration"])
            self._calibrations[self._aligned[message.topic]] = found
        elif isinstance(message, Image):
            if message.topic == self._view:
                self._view_size = size_of(message.data)
            if message.topic == self._thermal:
                self._picture = message

    def stands_in(self, zone: str, box: Sequence[float], size: Size, imager: str) -> bool:
        """Whether the middle of the bottom edge of a box, in a picture of `imager`, is there."""
        x, y, width, height = box
        foot = np.array([x + width / 2, y + height])
        if calibration := self._calibration(imager, size):
            foot, size = calibration.to_visible(foot - 0.5) + 0.5, self._size_of_view(calibration)
        return contains(self._layout.zones[zone], (foot / size).tolist())

    def celsius(self, zone: str | None) -> dict[str, float] | None:
        """The least, mean and greatest temperature of a zone or the picture, if it has any."""
        picture = self._picture
        if not picture or "kelvin_per_count" not in picture.meta or picture.meta.get("fault"):
            return None
        counts = picture.data[self._pixels_of(zone, picture)]
        if not (counts := counts[counts > 0]).size:  # A count of 0 means no reading.
            return None
        scale = picture.meta["kelvin_per_count"]
        found = {"min": counts.min(), "mean": counts.mean(), "max": counts.max()}
        return {key: round(float(n) * scale - _ZERO_CELSIUS_K, 2) for key, n in found.items()}

    def _pixels_of(self, zone: str | None, picture: Image) -> NDArray[np.bool_]:
        points = self._layout.zones[zone] if zone else WHOLE_PICTURE
        size = size_of(picture.data)
        made_for = points, size, self._calibrations.get(picture.topic), self._view_size
        if zone not in self._pixels or self._pixels[zone][0] != made_for:
            polygon = self._in_pixels(points, picture.topic, size)
            pixels = pixels_within(polygon, size)
            if len(polygon) and not pixels.any():  # It may be smaller than a pixel.
                x, y = polygon.mean(axis=0).round().astype(int)
                pixels[max(y, 0) : max(y + 1, 0), max(x, 0) : max(x + 1, 0)] = True
            for x, y, width, height in self._masks:
                pixels[y : y + height, x : x + width] = False
            self._pixels[zone] = made_for, pixels
        return self._pixels[zone][1]

    def _in_pixels(self, points: Points, imager: str, size: Size) -> NDArray[Any]:
        if not (calibration := self._calibration(imager, size)):
            return np.asarray(np.multiply(points, size) - 0.5)
        steps = np.linspace(points, np.roll(points, -1, 0), _STEPS_PER_EDGE, False, axis=1)
        polygon = calibration.to_ir(steps.reshape(-1, 2) * self._size_of_view(calibration) - 0.5)
        return np.asarray(polygon[np.isfinite(polygon).all(axis=1)])

    def _calibration(self, imager: str, size: Size) -> Calibration | None:
        """None means that the imager's picture fills the fused one."""
        given = self._calibrations.get(imager)
        view_size = given and (given.visible_size or self._view_size)
        return given.resized(view_size, size) if given and view_size else None

    @staticmethod
    def _size_of_view(calibration: Calibration) -> Size:
        assert calibration.visible_size, "it has been resized"
        return calibration.visible_size
