"""Detection with a Hough forest: each patch of a picture votes for an object's centre.

A taught view matches only within about 20 degrees, but a small patch looks alike in many views. The
trees sort patches into leaves. Each leaf stores how often its training patches lay on an object
rather than on the background, and their mean offset to that object's centre.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box, covered, overlap
from fusenode.objects.hough_forest.features import CELL, cell_features
from fusenode.objects.hough_forest.parameters import VOTING
from fusenode.objects.hough_forest.trees import REACH, Trees


class HoughPeak(NamedTuple):
    """A place where the votes for one label agree."""

    label: int
    strength: float  # 1 is midway between the best background and a taught object
    box: Box


class HoughForest(NamedTuple):
    """The trees, and the vote of each leaf. The field names are array names in the stored model."""

    probes: Ints  # this field and the next three are those of `Trees`
    level: Ints
    child: Ints
    roots: Ints
    label: Ints  # this field and the next two have a row for each node
    weight: Floats
    box: Floats  # in cells: the offset to the centre, and the log of width and height
    side: Floats  # each label's typical size in cells, or 0 if this forest lacks the label
    gain: Floats  # normalises each label's votes

    @property
    def trees(self) -> Trees:
        return Trees(self.probes, self.level, self.child, self.roots)

    def check(self, labels: int) -> None:
        """Raises ValueError or IndexError if these arrays do not fit together."""
        self.trees.check()
        valid = (
            self.label.shape == self.weight.shape == self.child.shape
            and self.box.shape == (len(self.child), 4)
            and self.side.shape == self.gain.shape
            and 0 <= self.label.min() <= self.label.max() < len(self.side) <= labels
        )
        if not valid:
            raise ValueError("the forest's arrays do not fit together")

    def peaks(self, cells: Pixels, scale: float = 1) -> Iterator[HoughPeak]:
        """Yields the peaks of each label's votes. `cells` show the picture shrunk by `scale`."""
        shape = cells.shape[0] - 2 * REACH, cells.shape[1] - 2 * REACH
        leaf, place = self._voting_leaves(cells)
        labels = self.label.take(leaf)
        for label in np.flatnonzero(self.side).tolist():
            own = np.flatnonzero(labels == label)
            boxes = self.box.take(leaf[own], 0)
            weights = self.weight[leaf[own]] * self.gain[label]
            boxes[:, :2] += place.take(own, 0)
            for strength, box in _vote_peaks(boxes, weights, float(self.side[label]), shape):
                x, y, width, height = (box * CELL * scale).tolist()
                yield HoughPeak(label, strength, (x - width / 2, y - height / 2, width, height))

    def _voting_leaves(self, cells: Pixels) -> tuple[Ints, Floats]:
        """Returns the leaves that vote, and their cells' centres.

        To save time, each cell is sorted by a quarter of the trees.
        """
        found, places = [], []
        for quarter in range(4):
            rows, columns = np.mgrid[
                REACH + quarter // 2 : cells.shape[0] - REACH : 2,
                REACH + quarter % 2 : cells.shape[1] - REACH : 2,
            ].reshape(2, -1)
            # A strided array would recompile.
            trees = self.trees._replace(roots=self.roots[quarter::4].copy())
            leaves = trees.leaves(cells, rows * cells.shape[1] + columns)
            useful = np.flatnonzero(self.weight.take(leaves) > VOTING.min_vote_weight)
            found.append(leaves.take(useful))
            places.append(np.c_[columns, rows].take(useful % len(rows), 0))
        return np.concatenate(found), np.vstack(places) + 0.5 - REACH


def find_peaks(forests: Sequence[HoughForest], pixels: Pixels, scales: Floats) -> list[HoughPeak]:
    """Returns the peaks of all forests, strongest first, merged across the scales."""
    found: list[HoughPeak] = []
    for scale in scales.tolist() if forests else ():
        cells = cell_features(pixels, scale)
        found += [each for forest in forests for each in forest.peaks(cells, scale)]
    found = [each for each in found if each.strength > VOTING.min_strength]
    kept: list[HoughPeak] = []
    for each in sorted(found, key=lambda each: -each.strength):
        if all(
            other.label != each.label or covered(other.box, each.box) < VOTING.duplicate_coverage
            for other in kept
        ):
            same = [peak for peak in found if peak.label == each.label]
            near = [peak for peak in same if overlap(peak.box, each.box) > VOTING.merge_overlap]
            box = np.average([peak.box for peak in near], 0, [peak.strength**4 for peak in near])
            kept.append(each._replace(box=tuple(box.tolist())))
    return kept


def _vote_peaks(
    boxes: Floats, weights: Floats, side: float, shape: tuple[int, int]
) -> Iterator[tuple[float, Floats]]:
    """Yields the strength and the box (centre, width, height) of each peak of the votes.

    The votes are filtered with a difference of Gaussians, so that a large area of the object's
    colour gives no peak.
    """
    x, y = np.ascontiguousarray(boxes[:, :2].T)
    within = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    cell = y[within].astype(int) * shape[1] + x[within].astype(int)
    votes = np.bincount(cell, weights[within], math.prod(shape)).reshape(shape).astype(np.float32)
    sigma = VOTING.vote_sigma * side
    here, nearby = (cv2.GaussianBlur(votes, (0, 0), each) for each in (sigma, 3 * sigma))
    contrast = here - VOTING.surround_weight * nearby
    for count in range(VOTING.max_peaks):
        _, strength, _, (column, row) = cv2.minMaxLoc(contrast)
        if strength <= (1e-6 if count < VOTING.weak_peaks else VOTING.strong_peak):
            return
        distances = ((x - column - 0.5) ** 2 + (y - row - 0.5) ** 2) / (1.5 * sigma) ** 2
        near = np.flatnonzero(distances < 9)
        closeness = weights[near] * np.exp(-distances[near] / 2)
        if closeness.any():
            mean = closeness @ boxes[near] / closeness.sum()
            yield strength, np.r_[mean[:2], np.exp(mean[2:])]
        cv2.circle(contrast, (column, row), int(VOTING.suppression_radius * side), (0,), cv2.FILLED)
