"""How far the IR frame is believed in each cell: not outside its view, nor where it is outdated."""

import cv2
import numpy as np
from numba import float32, int16

from fusenode.imaging.fusion.kernels import Bands, kernel
from fusenode.imaging.fusion.model import COV_BB
from fusenode.imaging.fusion.placement import PlacedIr
from fusenode.imaging.fusion.planes import FLOAT_STACK, FLOATS, SHORTS, Plane, halved, plane
from fusenode.imaging.fusion.sensor import Gaussians, Sensor
from fusenode.jit.lane_access import PIXEL_BITS, load, load_shorts, store
from fusenode.jit.lanes import LANES, minimum, multiply_pairs, splat, to_floats

# Trust halves where the visible picture has changed by this much, in grey levels squared, plus
# its noise variance, plus a share of the IR's own energy. That last keeps a walker whom the
# camera hardly sees: drawn a little late, they have no second image to be a ghost of.
_CHANGE_LIMIT, _LIMIT_IR_SHARE = 9.0, 0.3
_COARSEST_IR_SHARE = 0.05  # That level is wider than a walker, so it would glow where they were.
_YOUNG_S = 0.12  # The share holds for one period of a 9 Hz core, and shrinks after that.
_FRAME_S = 1 / 30  # The age that each repeat adds, when the caller gives none.
_LATE_S = 0.05  # A frame that arrives this old was taken before the last visible one.
_FADE_START_S, _FADE_END_S = 0.5, 1.5
_RETURN_FRAMES = 16  # Trust comes back gradually, or it would blink at the IR's frame rate.


class IrTrust:
    """Keeps a number from 0 to 1 for each cell of each level."""

    def __init__(self, shape: tuple[int, int], depth: int, bands: Bands) -> None:
        grids = [halved(shape, level + 2) for level in range(depth)]
        self._in_view, self._trusts = ([plane(grid) for grid in grids] for _ in range(2))
        self._then = Gaussians(shape, depth, bands)  # The visible frame that the IR came with.
        self._repeats = 0
        self._presence = 1.0
        self._frames_in_doubt = 0

    def set_view(self, seen: Plane) -> None:
        """Each scale of IR detail fades over a few of its own cells, so the view has no seam."""
        for grid in self._in_view:
            seen = cv2.resize(seen, grid.shape[::-1], interpolation=cv2.INTER_AREA)
            blurred = cv2.GaussianBlur(seen, (7, 7), 1.3, borderType=cv2.BORDER_REPLICATE)
            np.clip(2.02 * blurred - 1.01, 0, 1, out=grid)

    def update(
        self, visible: Sensor, ir: PlacedIr | None, step: tuple[int, int], memories: list[Plane]
    ) -> list[Plane]:
        """`step` is the whole picture's last move, at half size. `memories` are the model's."""
        fresh, age_s = (False, _FADE_END_S) if ir is None else (ir.fresh, ir.age_s)
        self._repeats = 0 if fresh else self._repeats + 1
        if self._repeats == 1:  # The sensor has finished with that frame, so it need not be copied.
            self._then, visible.before = visible.before, self._then
        if self._repeats and any(step):
            self._then.shift(*step)
        youth = (_FADE_END_S - age_s) / (_FADE_END_S - _FADE_START_S)
        self._presence = max(min(self._presence + 1 / _RETURN_FRAMES, youth, 1.0), 0.0)
        late = age_s > _LATE_S and visible.frames > 1
        if fresh and not late and self._presence == 1:
            if not self._frames_in_doubt:
                return self._in_view
            self._frames_in_doubt -= 1
        else:
            if not self._frames_in_doubt:
                for trust, in_view in zip(self._trusts, self._in_view, strict=True):
                    trust[:] = in_view
            self._frames_in_doubt = _RETURN_FRAMES
        then = self._then if self._repeats else visible.before if late else visible.now
        self._outdate(visible, then, max(age_s, self._repeats * _FRAME_S), memories)
        return self._trusts

    def _outdate(
        self, visible: Sensor, then: Gaussians, age_s: float, memories: list[Plane]
    ) -> None:
        now = visible.now
        exposure = round(cv2.mean(now.levels[-1])[0] - cv2.mean(then.levels[-1])[0])
        youth = (_YOUNG_S / max(age_s, _YOUNG_S)) ** 2
        for n, trust in enumerate(self._trusts):
            limit = _CHANGE_LIMIT + visible.noise[n]
            ir_share = youth * (
                _COARSEST_IR_SHARE if trust is self._trusts[-1] else _LIMIT_IR_SHARE
            )
            pictures = now.levels[n], then.levels[n], exposure
            outdate(
                *pictures, limit, ir_share, memories[n], self._in_view[n], self._presence, trust
            )


@kernel((SHORTS, SHORTS, int16, float32, float32, FLOAT_STACK, FLOATS, float32, FLOATS))
def outdate(
    now: Plane,
    then: Plane,
    exposure: int,
    limit: float,
    ir_share: float,
    memory: Plane,
    in_view: Plane,
    presence: float,
    trust: Plane,
) -> None:
    """trust = presence in_view / (1 + (change / (limit + ir_share C_bb))^4), rising only slowly.

    `change` is the mean of (now - then - exposure)^2 over the 4x4 pixels round a cell's own 2x2.
    """
    for y in range(trust.shape[0]):
        for x in range(0, trust.shape[1], LANES):
            change = splat(0)
            for row in range(2 * y - 1, 2 * y + 3):
                for column in range(2 * x - 1, 2 * x + 2, 2):
                    at = min(max(row, 0), now.shape[0] - 1), column
                    step = ((load_shorts(now, at) - load_shorts(then, at)) >> 1) - (exposure >> 1)
                    change += to_floats(multiply_pairs(step, step))
            bearable = limit + ir_share * load(memory, (y, COV_BB, x))
            excess = change * (4 / (16 << 2 * PIXEL_BITS)) / bearable
            squared = excess * excess
            current = presence * load(in_view, (y, x)) / (1 + squared * squared)
            store(trust, (y, x), minimum(current, load(trust, (y, x)) + 1 / _RETURN_FRAMES))
