"""Decides how far each cell may use the IR frame: from 0 (not at all) to 1 (fully).

Trust is 0 outside the IR's view. It falls as the frame gets old, and wherever the visible picture
has changed since the IR frame was taken.
"""

import cv2
import numpy as np

from fusenode.imaging.fusion.estimation.affine_model import COV_BB
from fusenode.imaging.fusion.estimation.sensor_statistics import GaussianPyramid, SensorStatistics
from fusenode.imaging.fusion.parameters import FUSION
from fusenode.imaging.fusion.placement import PlacedIr
from fusenode.jit.kernels import Bands, kernel
from fusenode.jit.lane_access import PIXEL_BITS, load, load_shorts, store
from fusenode.jit.lanes import LANES, minimum, multiply_pairs, splat, to_floats
from fusenode.jit.planes import FLOAT32, FLOAT_STACK, FLOATS, INT16, SHORTS, Plane, halved, plane


class IrTrust:
    """Keeps the trust of each cell of each pyramid level."""

    def __init__(self, shape: tuple[int, int], depth: int, bands: Bands) -> None:
        grids = [halved(shape, level + 2) for level in range(depth)]
        self._in_view, self._trusts = ([plane(grid) for grid in grids] for _ in range(2))
        self._visible_at_ir = GaussianPyramid(shape, depth, bands)
        self._repeats = 0
        self._presence = 1.0
        self._frames_to_recover = 0

    def set_view(self, seen: Plane) -> None:
        """Sets the IR's view. Each level fades out over a few of its cells, so no seam shows."""
        for grid in self._in_view:
            seen = cv2.resize(seen, grid.shape[::-1], interpolation=cv2.INTER_AREA)
            blurred = cv2.GaussianBlur(seen, (7, 7), 1.3, borderType=cv2.BORDER_REPLICATE)
            np.clip(2.02 * blurred - 1.01, 0, 1, out=grid)

    def update(
        self,
        visible: SensorStatistics,
        ir: PlacedIr | None,
        step: tuple[int, int],
        states: list[Plane],
    ) -> list[Plane]:
        """Returns each level's trust for this frame.

        `step` is the picture's last move, in pixels at half size. `states` are the affine model's,
        one for each level.
        """
        fresh, age_s = (False, FUSION.ir_fade_end_s) if ir is None else (ir.fresh, ir.age_s)
        self._repeats = 0 if fresh else self._repeats + 1
        if self._repeats == 1:  # Keep the visible frame that came with the IR, without a copy.
            self._visible_at_ir, visible.before = visible.before, self._visible_at_ir
        if self._repeats and any(step):
            self._visible_at_ir.shift(*step)
        recency = (FUSION.ir_fade_end_s - age_s) / (FUSION.ir_fade_end_s - FUSION.ir_fade_start_s)
        self._presence = max(
            min(self._presence + 1 / FUSION.trust_return_frames, recency, 1.0), 0.0
        )
        late = age_s > FUSION.late_ir_s and visible.frames > 1
        if fresh and not late and self._presence == 1:
            if not self._frames_to_recover:
                return self._in_view
            self._frames_to_recover -= 1
        else:
            if not self._frames_to_recover:
                for trust, in_view in zip(self._trusts, self._in_view, strict=True):
                    trust[:] = in_view
            self._frames_to_recover = FUSION.trust_return_frames
        earlier = self._visible_at_ir if self._repeats else visible.before if late else visible.now
        self._reduce_where_changed(
            visible, earlier, max(age_s, self._repeats * FUSION.assumed_frame_s), states
        )
        return self._trusts

    def _reduce_where_changed(
        self, visible: SensorStatistics, earlier: GaussianPyramid, age_s: float, states: list[Plane]
    ) -> None:
        now = visible.now
        exposure = round(cv2.mean(now.levels[-1])[0] - cv2.mean(earlier.levels[-1])[0])
        recency = (FUSION.recent_ir_s / max(age_s, FUSION.recent_ir_s)) ** 2
        for n, trust in enumerate(self._trusts):
            limit = FUSION.outdated_change + visible.noise[n]
            ir_share = recency * (
                FUSION.coarsest_outdated_ir_share
                if trust is self._trusts[-1]
                else FUSION.outdated_ir_share
            )
            pictures = now.levels[n], earlier.levels[n], exposure
            reduce_where_changed(
                *pictures, limit, ir_share, states[n], self._in_view[n], self._presence, trust
            )


@kernel((SHORTS, SHORTS, INT16, FLOAT32, FLOAT32, FLOAT_STACK, FLOATS, FLOAT32, FLOATS))
def reduce_where_changed(
    now: Plane,
    earlier: Plane,
    exposure: int,
    limit: float,
    ir_share: float,
    state: Plane,
    in_view: Plane,
    presence: float,
    trust: Plane,
) -> None:
    """Lowers trust at once where the visible picture has changed, and raises it only slowly.

        trust = presence in_view / (1 + (change / (limit + ir_share C_bb))^4)

    `change` is the mean of (now - earlier - exposure)^2 over the 4x4 pixels round a cell's own 2x2.
    `presence` falls from 1 to 0 as the IR frame gets old.
    """
    for y in range(trust.shape[0]):
        for x in range(0, trust.shape[1], LANES):
            change = splat(0)
            for row in range(2 * y - 1, 2 * y + 3):
                for column in range(2 * x - 1, 2 * x + 2, 2):
                    at = min(max(row, 0), now.shape[0] - 1), column
                    step = ((load_shorts(now, at) - load_shorts(earlier, at)) >> 1) - (
                        exposure >> 1
                    )
                    change += to_floats(multiply_pairs(step, step))
            allowed_change = limit + ir_share * load(state, (y, COV_BB, x))
            excess = change * (4 / (16 << 2 * PIXEL_BITS)) / allowed_change
            squared = excess * excess
            current = presence * load(in_view, (y, x)) / (1 + squared * squared)
            store(
                trust,
                (y, x),
                minimum(current, load(trust, (y, x)) + 1 / FUSION.trust_return_frames),
            )
