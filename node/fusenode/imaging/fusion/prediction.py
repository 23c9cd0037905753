"""Moves the things in a slow imager's last frame to where they should be by now.

A 9 Hz thermal camera's frame is shown three or four times. The optical flow between its last two
frames gives each limb's speed, even where the visible camera sees nothing, and is extrapolated.
The camera's own motion is left out, because the estimator follows that in the visible picture.
"""

from typing import NamedTuple

import cv2
import numpy as np

from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.thermal import ThermalFrame
from fusenode.jit.planes import Plane

_MIN_SIDE = 32  # The flow's patches need this many pixels.


class _Motion(NamedTuple):
    region: tuple[slice, slice]  # The part of the picture in which anything moves.
    pixels: Plane  # The (x, y) of each pixel in that region.
    flow: Plane  # From each of them to where it was one frame earlier, on a coarser grid.


class MotionPredictor:
    """Follows one imager. It learns the time between frames from the ages of the repeated ones."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(1)
        self._latest: Plane | None = None
        self._motion: _Motion | None = None
        self._age_s = self._step_s = self._interval_s = 0.0

    def update(self, frame: ThermalFrame | None, age_s: float) -> Plane | None:
        """Returns the picture as it should be now, or None if the frame is best used as it is."""
        if frame is None:
            self._latest = self._motion = None
            return None
        if frame.fresh:
            self._interval_s, self._motion = self._age_s + self._step_s - age_s, None
            is_slow = 0 < self._step_s < self._interval_s <= FUSION.max_prediction_s
            if is_slow and self._latest is not None and self._latest.shape == frame.image.shape:
                self._motion = self._measure(self._latest, frame.image)
            self._latest = frame.image
        self._step_s, self._age_s = 0.0 if frame.fresh else age_s - self._age_s, age_s
        if self._motion is None or age_s <= 0:
            return None
        region, pixels, flow = self._motion
        share = FUSION.prediction_share * min(age_s, FUSION.max_prediction_s) / self._interval_s
        coarse = _carried(share * flow, cell_px=len(pixels) / len(flow))
        sources, predicted = pixels + cv2.resize(coarse, pixels.shape[1::-1]), frame.image.copy()
        predicted[region] = cv2.remap(
            frame.image, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return predicted

    def _measure(self, before: Plane, now: Plane) -> _Motion | None:
        step = -(-now.shape[1] // FUSION.max_flow_width_px)
        size = now.shape[1] // step, now.shape[0] // step
        if min(size) < _MIN_SIDE:
            return None
        small = [cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (now, before)]
        change = cv2.blur(cv2.absdiff(*small), (3, 3))
        changed = (change > FUSION.moved_levels).astype(np.uint8)
        if not changed.any():
            return None
        flow = self._flow.calc(small[0], small[1], None)  # type: ignore[call-overload]
        flow -= np.median(flow[::8, ::8], (0, 1))
        reach = (FUSION.prediction_reach_px,) * 2
        density = cv2.boxFilter(changed, cv2.CV_32F, reach)
        nearness = np.minimum(FUSION.prediction_reach_px * density, 1)
        flow *= nearness[..., None]
        x, y, width, height = cv2.boundingRect((nearness > 1e-3).astype(np.uint8))
        # The region must also hold the places that things will reach.
        ahead = round(np.abs(flow).max() * FUSION.max_prediction_s / self._interval_s)
        right, bottom = min(x + width + ahead, size[0]), min(y + height + ahead, size[1])
        x, y = max(x - ahead, 0), max(y - ahead, 0)
        flow = step * flow[y:bottom, x:right]
        region = np.s_[step * y : step * bottom, step * x : step * right]
        rows, columns = (np.arange(span.start, span.stop, dtype=np.float32) for span in region)
        pixels = cv2.merge(np.meshgrid(columns, rows))
        return _Motion(region, pixels, cv2.pyrDown(flow))


def _carried(flow: Plane, cell_px: float) -> Plane:
    """Copies each cell's flow to where that cell arrives, since `remap` reads the flow there.

    Where several arrive at one place, the fastest wins, so a walker covers the still ground.
    """
    speeds = cv2.magnitude(*cv2.split(flow))
    rows, columns = np.nonzero(speeds > 1)
    order = speeds[rows, columns].argsort()
    rows, columns = rows[order], columns[order]
    steps, carried = flow[rows, columns], flow.copy()
    x = np.rint(columns - steps[:, 0] / cell_px).astype(int).clip(0, flow.shape[1] - 1)
    y = np.rint(rows - steps[:, 1] / cell_px).astype(int).clip(0, flow.shape[0] - 1)
    carried[y, x] = steps
    return cv2.medianBlur(carried, 3)  # This closes the gaps between arrivals.
