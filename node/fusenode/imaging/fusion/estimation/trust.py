"""Decides how far each cell may use a sensor's frame: from 0 (not at all) to 1 (fully).

Each cell has three numbers:

- IN_VIEW is 0 outside the sensor's view and under its masks.
- CURRENT also falls as the frame gets old, and wherever the visible picture has changed since the
  frame was taken. It sets the variance.
- TRUST sets the weights. It equals CURRENT, except that a recent frame is used even where things
  have moved, because a person who is drawn a little late is better than one who is lost.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.imaging.fusion.estimation.sensor_statistics import SensorStatistics
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.placement import PlacedFrame
from fusenode.imaging.fusion.pyramid import AGE_DOUBT, IS_DOUBTED, repeat_edges
from fusenode.jit.kernels import kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, load_shorts, store
from fusenode.jit.lanes import LANES, maximum, minimum, multiply_pairs, splat, to_floats
from fusenode.jit.planes import FLOAT32, FLOAT_STACK, INT16, SHORTS, Plane, plane, shift_into

TRUST, CURRENT, IN_VIEW = TRUST_PLANES = range(3)


class SensorTrust:
    """Keeps one sensor's trust in each cell of each pyramid level.

    Attributes:
        repeats: How often the sensor has sent its last frame again.
    """

    def __init__(self, grids: Sequence[Plane], table: Plane, visible: SensorStatistics) -> None:
        """`grids` has the TRUST_PLANES of each level, and `table` the sensor's row for each."""
        self._grids, self._table, self._visible = grids, table, visible
        self._visible_then = [plane(level.shape, np.int16) for level in visible.now[1:]]
        self._sees_all, self._presence, self._frames_to_recover = False, 1.0, 0
        self._published: tuple[bool, float] | None = None
        self.repeats = 0

    def set_view(self, seen: Plane) -> None:
        """Sets the sensor's view. Each level fades out over a few cells, so that no seam shows."""
        self._sees_all = bool(seen.min() == 1)
        for grid in self._grids:
            seen = cv2.resize(seen, grid.shape[:0:-1], interpolation=cv2.INTER_AREA)
            blurred = cv2.GaussianBlur(seen, (7, 7), 1.3, borderType=cv2.BORDER_REPLICATE)
            planes = grid[IN_VIEW:] if self._frames_to_recover else grid
            planes[:] = np.clip(2.02 * blurred - 1.01, 0, 1)

    def set_absent(self) -> None:
        if self._presence:
            for grid in self._grids:
                grid[:IN_VIEW] = 0
        self.repeats, self._presence, self._frames_to_recover = 0, 0.0, FUSION.trust_return_frames
        self._publish(is_doubted=True, age_s=0.0)

    def restore(self) -> None:
        """Trusts the whole view at once."""
        if self._frames_to_recover:
            for grid in self._grids:
                grid[:IN_VIEW] = grid[IN_VIEW]
        self._presence, self._frames_to_recover = 1.0, 0
        self._publish(is_doubted=not self._sees_all, age_s=0.0)

    def update(self, frame: PlacedFrame, steps: Sequence[tuple[int, int]]) -> None:
        """Follows a frame's age. `steps` is the camera's move on each level but the finest."""
        visible = self._visible
        self.repeats = 0 if frame.fresh else self.repeats + 1
        if self.repeats == 1:
            for then, before in zip(self._visible_then, visible.before[1:], strict=True):
                np.copyto(then, before)
        for then, step in zip(self._visible_then, steps if self.repeats else (), strict=False):
            shift_into(then, then.copy(), *step)
            repeat_edges(then)
        recency = (FUSION.fade_end_s - frame.age_s) / (FUSION.fade_end_s - FUSION.fade_start_s)
        self._presence = max(min(self._presence + 1 / FUSION.trust_return_frames, recency, 1), 0.0)
        late = frame.age_s > FUSION.late_s and visible.frames > 1
        if not frame.fresh or late or self._presence < 1:
            self._frames_to_recover = FUSION.trust_return_frames + 1
        if self._frames_to_recover:
            self._frames_to_recover -= 1
            earlier = visible.before[1:] if late else visible.now[1:]
            age_s = max(frame.age_s, self.repeats * FUSION.assumed_frame_s)
            self._compare(self._visible_then if self.repeats else earlier, age_s)
        self._publish(bool(self._frames_to_recover) or not self._sees_all, frame.age_s)

    def _compare(self, earlier: Sequence[Plane], age_s: float) -> None:
        now = self._visible.now[1:]
        exposure = round(cv2.mean(now[-1])[0] - cv2.mean(earlier[-1])[0])
        leniency = min(max((FUSION.old_s - age_s) / (FUSION.old_s - FUSION.recent_s), 0), 1)
        for n, grid in enumerate(self._grids):
            limit = FUSION.outdated_change + self._visible.noise[n]
            reduce_where_changed(
                now[n], earlier[n], exposure, limit, self._presence, leniency, grid
            )

    def _publish(self, is_doubted: bool, age_s: float) -> None:
        if self._published != (is_doubted, age_s):
            self._published = is_doubted, age_s
            self._table[:, IS_DOUBTED] = is_doubted
            self._table[:, AGE_DOUBT] = min(abs(age_s) / FUSION.fade_start_s, 1)


@kernel((SHORTS, SHORTS, INT16, FLOAT32, FLOAT32, FLOAT32, FLOAT_STACK))
def reduce_where_changed(
    now: Plane,
    earlier: Plane,
    exposure: int,
    limit: float,
    presence: float,
    leniency: float,
    grid: Plane,
) -> None:
    """Lowers CURRENT at once where the visible picture has changed, and raises it only slowly.

        CURRENT = presence IN_VIEW / (1 + (change / limit)^4)
        TRUST = max(CURRENT, leniency presence IN_VIEW)

    `change` is the mean of (now - earlier - exposure)^2 over the 4x4 pixels round a cell's own 2x2.
    `presence` and `leniency` fall from 1 to 0 as the frame gets old.
    """
    for y in range(grid.shape[1]):
        for x in range(0, grid.shape[2], LANES):
            change = splat(0)
            for row in range(2 * y - 1, 2 * y + 3):
                for column in range(2 * x - 1, 2 * x + 2, 2):
                    at = min(max(row, 0), now.shape[0] - 1), column
                    step = (load_shorts(now, at) - load_shorts(earlier, at)) >> 1
                    step = step - (exposure >> 1)
                    change += to_floats(multiply_pairs(step, step))
            excess = change * (4 / (16 << 2 * PIXEL_BITS) / limit)
            squared, present = excess * excess, presence * load(grid, (IN_VIEW, y, x))
            recovered = load(grid, (CURRENT, y, x)) + 1 / FUSION.trust_return_frames
            current = minimum(present / (1 + squared * squared), recovered)
            store(grid, (CURRENT, y, x), current)
            store(grid, (TRUST, y, x), maximum(current, leniency * present))
