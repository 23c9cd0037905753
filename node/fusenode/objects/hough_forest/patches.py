"""An object's own vertex, above its views: patches of its surface say where its centre is.

A view reaches only some 20 degrees, but a patch recurs in many. Each leaf of a tree is a patch,
and its potential holds how often it lay on the object and not on the background, and where.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box, covered, overlap
from fusenode.objects.hierarchy.edges import in_colour
from fusenode.objects.hough_forest.trees import REACH, Trees

CELL = 4  # network units
_SHADES = np.log(np.arange(256, dtype=np.float32) + 12)
_AGREEMENT = 0.12  # the deviation of a centre, as a share of the object's side
_SURROUND = 1.5  # over 1, or the rim of a wall of the object's colour would be a mode
_SLIGHT = 0.05  # a weight that is not worth a message
_MODES = 4  # of each label at each scale, and more while they are strong
_MOST_MODES = 64
_FAINTEST = 0.35  # of the sightings that are worth a closer look


class Sighting(NamedTuple):
    label: int
    strength: float  # about 1 midway between the background's best and a taught occurrence
    box: Box


class Patches(NamedTuple):
    probes: Ints  # this and the next three are the `Trees`
    level: Ints
    child: Ints
    roots: Ints
    label: Ints  # this and the next two are by node
    weight: Floats
    box: Floats  # (nodes, 4), in cells: the way to the centre, and the log of width and height
    side: Floats  # by label, in cells; 0 for a label that has no patches here
    gain: Floats  # by label

    @property
    def trees(self) -> Trees:
        return Trees(self.probes, self.level, self.child, self.roots)

    def check(self, labels: int) -> None:
        """Raises ValueError or IndexError if these arrays do not fit together."""
        self.trees.check()
        sound = (
            self.label.shape == self.weight.shape == self.child.shape
            and self.box.shape == (len(self.child), 4)
            and self.side.shape == self.gain.shape
            and 0 <= self.label.min() <= self.label.max() < len(self.side) <= labels
        )
        if not sound:
            raise ValueError("not patches")

    def sightings(self, cells: Pixels, scale: float = 1) -> Iterator[Sighting]:
        """The modes of each label's belief. `cells` show the picture shrunk by `scale`."""
        shape = cells.shape[0] - 2 * REACH, cells.shape[1] - 2 * REACH
        patch, place = self._found(cells)
        labels = self.label.take(patch)
        for label in np.flatnonzero(self.side).tolist():
            own = np.flatnonzero(labels == label)
            boxes, weights = (
                self.box.take(patch[own], 0),
                self.weight[patch[own]] * self.gain[label],
            )
            boxes[:, :2] += place.take(own, 0)
            for strength, box in _modes(boxes, weights, float(self.side[label]), shape):
                x, y, width, height = (box * CELL * scale).tolist()
                yield Sighting(label, strength, (x - width / 2, y - height / 2, width, height))

    def _found(self, cells: Pixels) -> tuple[Ints, Floats]:
        """The patches of any object, and their centres. The trees take turns at the cells."""
        patches, places = [], []
        for turn in range(4):
            rows, columns = np.mgrid[
                REACH + turn // 2 : cells.shape[0] - REACH : 2,
                REACH + turn % 2 : cells.shape[1] - REACH : 2,
            ].reshape(2, -1)
            trees = self.trees._replace(roots=self.roots[turn::4].copy())  # or it compiles anew
            leaves = trees.leaves(cells, rows * cells.shape[1] + columns)
            useful = np.flatnonzero(self.weight.take(leaves) > _SLIGHT)
            patches.append(leaves.take(useful))
            places.append(np.c_[columns, rows].take(useful % len(rows), 0))
        return np.concatenate(patches), np.vstack(places) + 0.5 - REACH


def sight(known: Sequence[Patches], pixels: Pixels, scales: Floats) -> list[Sighting]:
    """The strongest first. Those of one label at one place merge, across the scales."""
    found: list[Sighting] = []
    for scale in scales.tolist() if known else ():
        cells = cells_of(pixels, scale)
        found += [each for patches in known for each in patches.sightings(cells, scale)]
    found = [each for each in found if each.strength > _FAINTEST]
    kept: list[Sighting] = []
    for each in sorted(found, key=lambda each: -each.strength):
        if all(other.label != each.label or covered(other.box, each.box) < 0.3 for other in kept):
            same = [o for o in found if o.label == each.label and overlap(o.box, each.box) > 0.35]
            box = np.average([o.box for o in same], 0, [o.strength**4 for o in same])
            kept.append(each._replace(box=tuple(box.tolist())))
    return kept


def cells_of(pixels: Pixels, scale: float = 1) -> Pixels:
    """(rows, columns, CHANNELS) within a border of REACH: light, colour, and edges' directions."""
    columns, rows = (max(round(side / scale / CELL), 1) for side in pixels.shape[1::-1])

    def pooled(image: Pixels) -> Pixels:
        return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    def slopes(image: Pixels) -> tuple[Pixels, Pixels]:
        return cv2.Sobel(image, -1, 1, 0, ksize=1), cv2.Sobel(image, -1, 0, 1, ksize=1)

    # Differences of logarithms do not change with the exposure.
    halved = pooled(cv2.resize(in_colour(pixels), (columns * CELL, rows * CELL)))
    blue, green, red = (cv2.LUT(channel, _SHADES) for channel in cv2.split(halved))
    light, redness, yellowness = (blue + green + red) / 3, red - green, (red + green) / 2 - blue
    del halved, blue, green, red  # each takes 18 MB of a phone's photograph
    colour_edge = pooled(
        reduce(np.add, (np.abs(d) for image in (redness, yellowness) for d in slopes(image)))
    )
    r, y = pooled(redness), pooled(yellowness)
    del redness, yellowness
    dx, dy = slopes(light)
    edge = pooled(cv2.magnitude(dx, dy))
    gain = 100 / (cv2.blur(edge, (3, 3)) + 0.05)
    directions = [gain * pooled(np.abs(d)) for d in (dx, dy, 0.7 * (dx + dy), 0.7 * (dx - dy))]
    del dx, dy
    light = pooled(light)
    signed = [45 * (light - light.mean()), 80 * r, 70 * y, 50 * (r + y), 70 * (r - y)]
    signed += [40 * np.arctan2(r, y), 160 * cv2.blur(r, (3, 3)), 160 * cv2.blur(y, (3, 3))]
    strengths = [170 * np.sqrt(each) for each in (cv2.magnitude(r, y), edge, colour_edge)]
    channels = [*(each + 128 for each in signed), *strengths, *directions, 0 * light]
    cells = cv2.merge([each.clip(0, 255).astype(np.uint8) for each in channels])
    return np.pad(cells, ((REACH, REACH), (REACH, REACH), (0, 0)), "edge")


def _modes(
    boxes: Floats, weights: Floats, side: float, shape: tuple[int, int]
) -> Iterator[tuple[float, Floats]]:
    """Where the messages agree more than they do nearby, as they do not on a wall of one colour.

    Each mode has its strength, and its centre, width and height.
    """
    x, y = np.ascontiguousarray(boxes[:, :2].T)
    within = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    cell = y[within].astype(int) * shape[1] + x[within].astype(int)
    votes = np.bincount(cell, weights[within], math.prod(shape)).reshape(shape).astype(np.float32)
    sigma = _AGREEMENT * side
    here, nearby = (cv2.GaussianBlur(votes, (0, 0), each) for each in (sigma, 3 * sigma))
    belief = here - _SURROUND * nearby
    for count in range(_MOST_MODES):
        _, peak, _, (column, row) = cv2.minMaxLoc(belief)
        if peak <= (1e-6 if count < _MODES else 0.5):
            return
        distances = ((x - column - 0.5) ** 2 + (y - row - 0.5) ** 2) / (1.5 * sigma) ** 2
        near = np.flatnonzero(distances < 9)
        shares = weights[near] * np.exp(-distances[near] / 2)
        if shares.any():
            mean = shares @ boxes[near] / shares.sum()
            yield peak, np.r_[mean[:2], np.exp(mean[2:])]
        cv2.circle(belief, (column, row), int(0.7 * side), (0,), cv2.FILLED)
