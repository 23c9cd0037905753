"""Correlates the two pictures tile by tile, around a guess at their mapping.

Both pictures are drawn on one canvas over their overlap. Each tile k of the IR edge field is
correlated with the visible one at every small shift d, giving a surface S_k(d). Surfaces add up
over frames, and any nearby homography can be scored from them without touching the pictures again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusenode.imaging.calibration import Floats, Size
from fusenode.imaging.registration.edges import Field
from fusenode.imaging.registration.geometry import centre_of, local_scale, similarity
from fusenode.imaging.registration.mapping import RadialHomography
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import PreparedPair

REACH_PX = 5


@dataclass(frozen=True)
class Tiling:
    """Square tiles over the overlap that a mapping gives."""

    mapping: RadialHomography
    ir_size: Size
    ir_centre: Floats
    step_px: float  # IR pixels per canvas pixel.
    extent_px: float  # Of the overlap, in canvas pixels.
    tile_px: int
    size: Size

    @classmethod
    def over(cls, pair: PreparedPair, mapping: RadialHomography, extent_px: float) -> Tiling | None:
        """Lays tiles on a canvas of about this extent, unless the pictures hardly overlap."""
        overlap = pair.overlap(mapping.homography)
        if overlap.is_slight:
            return None
        low, high = overlap.bounds()
        centre = (low + high) / 2
        coarser_pixel_px = max(1, 1 / local_scale(mapping.homography, centre))
        step_px = max(
            overlap.extent_px / extent_px, coarser_pixel_px / REGISTRATION.max_enlargement
        )
        extent_px = overlap.extent_px / step_px
        tile_px = 16 if extent_px >= 110 else 12
        width, height = (tile_px * max(1, round(side / step_px / tile_px)) for side in high - low)
        return cls(mapping, pair.ir.size, centre, step_px, extent_px, tile_px, (width, height))

    def positions(self) -> Floats:
        """The tiles' centres (tiles, 2), in units where the overlap reaches to about 1."""
        x, y = (np.arange((self.tile_px - 1) / 2, side, self.tile_px) for side in self.size)
        centres = np.dstack(np.meshgrid(x, y)).reshape(-1, 2)
        return np.asarray((centres - centre_of(self.size)) / (self.extent_px / 2))

    def unit_to_ir(self) -> Floats:
        """Returns the homography from the units of `positions` to IR pixels."""
        return similarity(np.zeros(2), self.ir_centre, self.step_px * self.extent_px / 2)

    def correlate(self, clip: Sequence[PreparedPair]) -> Field:
        """The surfaces (tiles, dy, dx), summed over the clip."""
        padded = self.size[0] + 2 * REACH_PX, self.size[1] + 2 * REACH_PX
        to_ir, padded_to_ir = (
            similarity(centre_of(size), self.ir_centre, self.step_px)
            for size in (self.size, padded)
        )
        first, *rest = (
            correlate_tiles(
                pair.ir.edges(to_ir, self.size, REGISTRATION.tile_highpass_px, self.mapping.radial),
                pair.visible.edges(
                    self.mapping.homography @ padded_to_ir, padded, REGISTRATION.tile_highpass_px
                ),
                self.tile_px,
            )
            for pair in clip
        )
        return sum(rest, first)


def correlate_tiles(ir: Field, visible: Field, tile_px: int) -> Field:
    """S[k, dy, dx] = sum over c and (y, x) in tile k of ir[c, y, x] visible[c, y + dy, x + dx].

    `visible` is larger by `REACH_PX` on every side. Each row of a tile meets each row of its
    window in one matrix product; the pairs of rows that lie dy apart are then summed.
    """
    channels, height, width = ir.shape
    rows, columns, shifts = height // tile_px, width // tile_px, 2 * REACH_PX + 1
    window_px, run = tile_px + 2 * REACH_PX, tile_px * channels
    tiles = ir.reshape(channels, rows, tile_px, columns, tile_px).transpose(1, 3, 2, 4, 0)
    tiles = tiles.reshape(rows, columns, 1, tile_px, run)
    lines = np.dstack(list(visible)).reshape(visible.shape[1], -1)
    windows = sliding_window_view(lines, (window_px, run + 2 * REACH_PX * channels))
    shifted = sliding_window_view(windows[::tile_px, ::run], run, axis=3)[:, :, :, ::channels]
    products = tiles @ shifted.transpose(0, 1, 3, 4, 2)  # (rows, columns, dx, tile y, window y)
    apart = np.stack([np.eye(tile_px, window_px, dy, np.float32).ravel() for dy in range(shifts)])
    surfaces = products.reshape(-1, tile_px * window_px) @ apart.T
    return np.asarray(surfaces.reshape(-1, shifts, shifts).transpose(0, 2, 1))
