"""Keeps maps of where the view has changed since the detector last looked, and where it is warm."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.arrays import Floats
from fusenode.imaging.calibration import Size
from fusenode.objects.boxes import Box, padded
from fusenode.objects.detector.moment import Moment, in_grey
from fusenode.objects.detector.parameters import WATCH

Mask = NDArray[np.bool_]

_JOINING = np.ones((5, 5), np.uint8)  # changed cells this near to each other are one change
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SURROUNDINGS = np.ones((15, 15), np.uint8)  # wider than a distant person
_MAX_CHANGES = 12  # for one sensor; the largest count
_NEVER_S = -1e6


class Change(NamedTuple):
    box: Box
    sensor: str
    cells: int
    waited_s: float  # since the last look there
    age_s: float  # since it began
    fruitless_looks: int  # the recent looks there that found nothing


class Attention:
    """Divides a view of `size` into cells, and compares each with its level at the last look.

    So somebody who creeps is noticed as surely as somebody who runs, though later.
    """

    def __init__(self, size: Size) -> None:
        cell_px = max(math.sqrt(math.prod(size) / WATCH.cells), 1)
        self._grid = max(round(size[0] / cell_px), 1), max(round(size[1] / cell_px), 1)
        self._cell_px = np.tile(np.divide(size, self._grid), 2)
        self._sensors: dict[str, _SensorMaps] = {}
        self._present: dict[str, _SensorMaps] = {}
        self._looked_closely_s = np.full(self._grid[::-1], _NEVER_S)
        self._now_s = 0.0

    def update(self, moment: Moment, now_s: float) -> None:
        elapsed_s, self._now_s = now_s - self._now_s, now_s
        for name in moment.sensors:
            kind, pixels = moment.pictures[name]
            levels = in_grey(cv2.resize(pixels, self._grid, interpolation=cv2.INTER_AREA))
            if name not in self._sensors:
                self._sensors[name] = _SensorMaps(levels.shape, kind == "thermal")
            self._sensors[name].update(levels.astype(np.float32), now_s, elapsed_s)
        self._present = {name: self._sensors[name] for name in moment.sensors}

    def has_changed(self, box: Box) -> bool:
        cells = self._cells(box)
        return any(maps.changed[cells].sum() >= WATCH.min_cells for maps in self._present.values())

    def changes(self, explained: Sequence[Box]) -> Iterator[Change]:
        """Yields the changes outside the `explained` boxes. At first, all the view is one."""
        for name, maps in self._present.items():
            changed = maps.novel.astype(np.uint8)
            for box in explained:
                changed[self._cells(box)] = 0
            if cv2.countNonZero(changed) < WATCH.min_cells:
                continue
            joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, _JOINING)
            _, numbers, statistics, _ = cv2.connectedComponentsWithStats(joined)
            for number in 1 + np.argsort(-statistics[1:, 4], kind="stable")[:_MAX_CHANGES]:
                x, y, width, height = statistics[number, :4]
                cells = np.s_[y : y + height, x : x + width]
                own = (numbers[cells] == number) & (changed[cells] > 0)
                if own.sum() >= WATCH.min_cells:
                    box = tuple((statistics[number, :4] * self._cell_px).tolist())
                    fruitless, looked_s, unchanged_s = (
                        _lower_quartile(values[cells][own])
                        for values in (maps.fruitless, maps.looked_s, maps.unchanged_s)
                    )
                    times_s = self._now_s - looked_s, self._now_s - unchanged_s
                    yield Change(box, name, int(own.sum()), *times_s, round(fruitless))

    def new_warm_spot(self) -> Box | None:
        """Returns the warmest spot that has never had a close look."""
        warmth = self._warmth() * (self._looked_closely_s == _NEVER_S)
        return self._highest_cell(warmth) if warmth.max() >= WATCH.warm_levels else None

    def stalest_spot(self, preferred: Sequence[Box]) -> Box:
        """Returns the spot that has waited longest for a close look. Warm ones count for more."""
        is_preferred = self._warmth() >= WATCH.warm_levels
        for box in preferred:
            x, y, width, height = box
            is_preferred[self._cells((x + width / 2, y + height / 2, 1, 1))] = True
        waited_s = self._now_s - np.maximum(self._looked_closely_s, 0)
        return self._highest_cell(waited_s * np.where(is_preferred, WATCH.warm_preference, 1))

    def note_look(self, region: Box, pictures: Sequence[str], *, is_close: bool) -> None:
        """Call it as a look starts. The look counts as fruitless until `note_objects`."""
        cells = self._cells(region)
        for name, maps in self._present.items():
            if name in pictures:
                maps.note_look(cells, self._now_s)
        if is_close:
            self._looked_closely_s[cells] = self._now_s

    def accept(self, box: Box) -> None:
        """Takes the changes in a box as explained, in every picture."""
        for maps in self._present.values():
            maps.accept(self._cells(box))

    def note_objects(self, boxes: Sequence[Box]) -> None:
        for maps in self._sensors.values():
            for box in boxes:
                maps.fruitless[self._cells(padded(box, min(box[2:]) / 2))] = 0

    def _warmth(self) -> Floats:
        """Returns how many grey levels each cell of a thermal picture is above its surroundings."""
        warmth = np.zeros(self._grid[::-1], np.float32)
        for maps in self._present.values():
            if maps.is_thermal:
                own = cv2.morphologyEx(maps.levels, cv2.MORPH_TOPHAT, _SURROUNDINGS)
                warmth = np.maximum(warmth, own)
        return warmth

    def _highest_cell(self, values: Floats) -> Box:
        row, column = np.unravel_index(values.argmax(), values.shape)
        return tuple((self._cell_px * (column, row, 1, 1)).tolist())

    def _cells(self, box: Box) -> tuple[slice, slice]:
        x, y, width, height = (box / self._cell_px).tolist()
        columns = slice(max(math.floor(x), 0), max(math.ceil(x + width), 0))
        return slice(max(math.floor(y), 0), max(math.ceil(y + height), 0)), columns


class _SensorMaps:
    def __init__(self, shape: tuple[int, ...], is_thermal: bool) -> None:
        self.is_thermal = is_thermal
        self.levels: Floats = np.zeros(shape, np.float32)
        self.changed: Mask = np.ones(shape, bool)
        self.novel = self.changed.copy()  # changed, and not merely back to the background
        self.looked_s = np.full(shape, _NEVER_S)
        self.unchanged_s = np.zeros(shape)  # when each cell last looked as it did at its look
        self.fruitless = np.zeros(shape, np.float32)
        self._reference, self._background = np.zeros((2, *shape), np.float32)

    def update(self, levels: Floats, now_s: float, elapsed_s: float) -> None:
        """A shift of the whole picture is a change of exposure, so it is taken out."""
        is_unseen, drift = self.looked_s == _NEVER_S, WATCH.background_levels_per_s * elapsed_s
        self._background[is_unseen] = levels[is_unseen]
        self._background += np.clip(levels - self._background, -drift, drift)
        self._reference += np.median((levels - self._reference)[::6, ::6])
        self.levels, difference = levels, np.abs(levels - self._reference)
        noise = 1.48 * float(np.median(difference[::6, ::6]))
        limit = np.clip(
            WATCH.noise_sigmas * noise, WATCH.min_change_levels, WATCH.max_change_levels
        )
        # A camera's gain and slight shaking change bright places and edges the most.
        limit = limit + WATCH.change_share * cv2.dilate(self._reference, _NEIGHBOURS)
        self.changed = (difference > limit) | is_unseen
        self.novel = self.changed & (np.abs(levels - self._background) > limit) | is_unseen
        self.unchanged_s[~self.novel] = now_s
        self.fruitless = np.maximum(self.fruitless - elapsed_s / WATCH.forgiving_s, 0)

    def note_look(self, cells: tuple[slice, slice], now_s: float) -> None:
        had_changed = self.novel[cells] & (self.looked_s[cells] != _NEVER_S)
        more = self.fruitless[cells] + cv2.dilate(had_changed.astype(np.uint8), _JOINING)
        self.fruitless[cells] = np.minimum(more, WATCH.max_fruitless_looks)
        self.looked_s[cells] = self.unchanged_s[cells] = now_s
        self.accept(cells)

    def accept(self, cells: tuple[slice, slice]) -> None:
        self._reference[cells], self.changed[cells] = self.levels[cells], False
        self.novel[cells] = False


def _lower_quartile(values: Floats) -> float:
    return float(np.partition(values, len(values) // 4)[len(values) // 4])
