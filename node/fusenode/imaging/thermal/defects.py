"""Finds and repairs dead and stuck pixels in raw counts.

A small, distant target is an outlier too. But the lens spreads it into its neighbours and it has
noise, so a hot outlier is repaired only if it has no halo and is saturated or never changes.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.thermal.parameters import THERMAL

_SATURATED = (2**14 - 1, 2**16 - 1)
_MIN_SIDE = 5
_FEW_SUSPECTS = 300

_DY, _DX = (offsets.ravel() for offsets in np.mgrid[-2:3, -2:3])
_RING = np.maximum(np.abs(_DY), np.abs(_DX))
_BLOB = np.ones((3, 3), np.uint8)


class DefectRepair:
    """Repairs one stream of frames of one size. Do not give it repeated frames."""

    def __init__(self) -> None:
        self._previous: NDArray[np.uint16] | None = None
        self._frames = 0
        self._unchanged: NDArray[np.bool_] = np.empty(0, bool)
        self._unchanged_before = self._unchanged
        self._defects: NDArray[np.intp] = np.empty(0, np.intp)
        self._neighbours = np.empty((0, 8), np.intp)

    def update(self, counts: NDArray[np.uint16]) -> NDArray[np.uint16]:
        """Returns `counts`, or a copy with each defect set to its neighbours' median.

        `counts` is kept for comparison with the next frame, so the caller must not change it.
        """
        if min(counts.shape) < _MIN_SIDE:
            return counts
        self._watch_for_stuck_pixels(counts)
        repaired = self._repaired(counts)
        off_scale = _off_scale(repaired)
        if off_scale is not None and (found := _lone_outliers(counts, off_scale)).size:
            self._remember(np.union1d(self._defects, found), counts.shape)
            repaired = self._repaired(counts)
        return repaired

    def _watch_for_stuck_pixels(self, counts: NDArray[np.uint16]) -> None:
        if self._previous is None:
            self._unchanged, self._unchanged_before = np.ones((2, *counts.shape), bool)
        else:
            self._unchanged &= counts == self._previous
        self._previous = counts
        self._frames += 1
        if self._frames % THERMAL.stuck_frames == 0:
            # A flat-field correction moves even a stuck pixel, so one change does not clear it.
            kept = self._unchanged.take(self._defects) | self._unchanged_before.take(self._defects)
            found = _lone_outliers(counts, self._unchanged)
            self._remember(np.union1d(self._defects[kept], found), counts.shape)
            self._unchanged_before, self._unchanged = self._unchanged, np.ones(counts.shape, bool)

    def _remember(self, defects: NDArray[np.intp], shape: tuple[int, ...]) -> None:
        if not np.array_equal(defects, self._defects):
            self._defects = defects
            self._neighbours = _working_neighbours(defects, shape)

    def _repaired(self, counts: NDArray[np.uint16]) -> NDArray[np.uint16]:
        if not self._defects.size:
            return counts
        repaired = counts.copy()
        ordered = np.sort(counts.take(self._neighbours))
        repaired.put(self._defects, ordered[:, 3] + (ordered[:, 4] - ordered[:, 3]) // 2)
        return repaired


def _off_scale(counts: NDArray[np.uint16]) -> NDArray[np.bool_] | None:
    """The pixels that are saturated, or far colder than the rest of the picture, if any."""
    step = max(min(counts.shape) // 16, 1)
    ordered = np.sort(counts[::step, ::step], axis=None)
    cold, median = int(ordered[len(ordered) // 50]), int(ordered[len(ordered) // 2])
    too_cold = max(cold - 3 * (median - cold), 0)
    lowest, highest, _, _ = cv2.minMaxLoc(counts)
    if highest in _SATURATED:
        return np.asarray((counts <= too_cold) | (counts == int(highest)))
    return counts <= too_cold if lowest <= too_cold else None


def _lone_outliers(counts: NDArray[np.uint16], suspects: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Returns flat indices of the suspects that stand out more sharply than a lens allows."""
    if np.count_nonzero(suspects) > _FEW_SUSPECTS:  # whole regions are cheaper to rule out first
        suspects = cv2.morphologyEx(suspects.view(np.uint8), cv2.MORPH_TOPHAT, _BLOB).view(bool)
    indices = np.flatnonzero(suspects)
    if not indices.size:
        return indices
    windows = counts.take(_windows(indices, counts.shape)).astype(np.float32)
    ordered = np.sort(windows)
    windows -= ordered[:, 12, None]
    excess, quartile_range = windows[:, 12], ordered[:, 18] - ordered[:, 6]
    ordinary = np.abs(windows) < np.abs(excess[:, None]) / 2

    def ring_mean(radius: int) -> Any:
        members = ordinary & (radius == _RING)
        return (windows * members).sum(axis=1) / np.maximum(members.sum(axis=1), 1)

    stands_out = np.abs(excess) > 3 * quartile_range + 2
    alone = (~ordinary).sum(axis=1) <= THERMAL.max_cluster_pixels
    has_halo = (ring_mean(1) - ring_mean(2)) * np.sign(excess) > THERMAL.min_halo_share * np.abs(
        excess
    )
    return np.asarray(indices[stands_out & alone & ~has_halo])


def _working_neighbours(defects: NDArray[np.intp], shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Returns each defect's 8 neighbours as flat indices, with working ones replacing the rest."""
    neighbours = _windows(defects, shape)[:, _RING == 1]
    defective = np.isin(neighbours, defects)
    working_first = np.take_along_axis(neighbours, defective.argsort(kind="stable"), axis=1)
    working_count = np.maximum(8 - defective.sum(axis=1, keepdims=True), 1)
    return np.take_along_axis(working_first, np.arange(8) % working_count, axis=1)


def _windows(indices: NDArray[np.intp], shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Flat indices, (n, 25), of the 5x5 pixels round each one, mirrored at the picture's edges."""
    rows, columns = np.divmod(indices[:, None], shape[1])
    last_row, last_column = shape[0] - 1, shape[1] - 1
    rows = last_row - np.abs(last_row - np.abs(rows + _DY))
    columns = last_column - np.abs(last_column - np.abs(columns + _DX))
    return np.asarray(rows * shape[1] + columns)
