"""Learns patches from boxes in whole frames, where all that is not boxed is background."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box, covered, overlap
from fusenode.objects.hierarchy.edges import in_colour
from fusenode.objects.hough_forest.patches import CELL, Patches, cells_of
from fusenode.objects.hough_forest.trees import REACH, Trees, grow
from fusenode.objects.teaching.pictures import Cutout, Picture

_TREES = 32
_STAGINGS, _LARGEST_STAGE = 72, (640, 480)
_PASTED = 4  # further objects in each staging
_TURN_DEG, _ZOOM, _EXPOSURE, _TINT = 8, 0.15, 0.25, 0.02  # deviations; all but the first, of logs
_SAMPLES_PER_LABEL, _FEWEST_SAMPLES = 3000, 8000  # on objects, for each tree
_BACKGROUND_ODDS = 1.5
_VAGUE = 0.2  # a patch that is unsure of the centre by this share of the side counts half
_CLEAREST = 25  # the most by which a taught occurrence is trusted to outdo the background
_MOST_TRIALS = 24  # frames


class Figure(NamedTuple):
    label: int
    box: Box
    pixels: Cutout  # of its frame
    mask: Cutout


class Frame(NamedTuple):
    pixels: Picture
    figures: list[Figure]


class _Samples(NamedTuple):
    """Cells of the stagings."""

    place: Ints
    label: Ints  # 1 + the label's number; 0 for the background
    box: Floats  # (n, 4): the way to the centre, width and height

    def take(self, rows: Ints) -> "_Samples":
        return _Samples._make(column.take(rows, 0) for column in self)


def learn_patches(frames: Sequence[Frame], labels: int) -> Patches:
    """`frames` are in network units, and their figures' labels are below `labels`."""
    random = np.random.default_rng(0)
    figures = [figure for frame in frames for figure in frame.figures]
    taught = {figure.label for figure in figures}
    side = np.zeros(labels, np.float32)
    for label in taught:
        side[label] = np.median([np.prod(f.box[2:]) for f in figures if f.label == label]) ** 0.5
    side /= CELL

    cells, objects, ground = _staged(frames, random)
    count = max(_SAMPLES_PER_LABEL * len(taught), _FEWEST_SAMPLES)
    share = np.bincount(objects.label)[objects.label] ** -0.7  # a small object needs nearly as many
    trees, potentials = [], []
    for _ in range(_TREES):
        on = objects.take(random.choice(len(share), 2 * count, p=share / share.sum()))
        off = random.choice(ground, round(2 * count * _BACKGROUND_ODDS))
        # Half of the samples grow the tree, so that the others can show what it got by chance.
        classes = np.vstack([_classes(on)[::2], np.zeros((len(off[::2]), 2), int)])
        trees.append(grow(cells, np.r_[on.place[::2], off[::2]], classes, random))
        potentials.append(_potentials(trees[-1], cells, on, np.sort(off), side))
    owner, weight, box = map(np.concatenate, zip(*potentials, strict=True))
    patches = Patches(*Trees.joined(trees), owner, weight, box, side, np.ones(labels, np.float32))
    return patches._replace(gain=_gains(patches, frames))


def _staged(frames: Sequence[Frame], random: np.random.Generator) -> tuple[Pixels, _Samples, Ints]:
    """The cells of many variations of the frames; those on objects; and those of the background."""
    size = np.median([frame.pixels.shape[1::-1] for frame in frames], 0)
    size = np.maximum(np.minimum(size, _LARGEST_STAGE) // CELL, 1).astype(int) * CELL
    everything = [figure for frame in frames for figure in frame.figures]
    boxes: list[Floats] = [np.zeros(5)]
    cells, owners = [], []
    for n in np.resize(random.permutation(len(frames)), _STAGINGS).tolist():
        stage = _Stage(frames[n], size, boxes, random)
        for pasted in random.integers(len(everything), size=_PASTED):
            stage.paste(everything[pasted])
        cells.append(cells_of(_relit(stage.pixels, random)))
        owners.append(np.pad(stage.owner, REACH, constant_values=-1))
    owner = np.array(owners)
    place = np.flatnonzero(owner > 0)
    label, box = np.split(np.array(boxes, np.float32)[owner.take(place)], [1], axis=1)
    _, row, column = np.unravel_index(place, owner.shape)
    box[:, :2] -= np.c_[column, row] + 0.5 - REACH
    objects = _Samples(place, label.ravel().astype(int), box)
    return np.array(cells), objects, np.flatnonzero(owner == 0)


class _Stage:
    """A frame, turned, zoomed and perhaps mirrored. Pasting keeps patches from learning where
    each object happened to stand."""

    def __init__(
        self, frame: Frame, size: Ints, boxes: list[Floats], random: np.random.Generator
    ) -> None:
        """`boxes` gains each object's 1 + label, centre and size. `owner` gives each cell's row of
        that: 0 for the background, and -1 where it is in doubt."""
        self._size, self._boxes, self._random = size, boxes, random
        whole = np.array(frame.pixels.shape[1::-1])
        motion = self._motion(whole / 2 + random.uniform(-0.5, 0.5, 2) * (whole - size), size / 2)
        self.pixels = self._moved(in_colour(np.asarray(frame.pixels)), motion)
        within = self._on_cells(np.ones(frame.pixels.shape[:2], np.uint8), motion)
        self.owner = within.astype(np.int32) - 1
        for figure in frame.figures:
            centre, extent = _moved_box(figure.box, motion).reshape(2, 2)
            (left, top), (right, bottom) = (
                corner.clip(0).astype(int)
                for corner in (centre - extent / 2, centre + extent / 2 + 1)
            )
            self.owner[top:bottom, left:right] = -1
        for figure in sorted(frame.figures, key=lambda each: -each.box[2] * each.box[3]):
            self._mark(figure, motion)

    def paste(self, figure: Figure) -> None:
        x, y, width, height = figure.box
        target = self._random.uniform(0.07, 0.93, 2) * self._size
        motion = self._motion(np.array([x + width / 2, y + height / 2]), target)
        moved = _relit(self._moved(in_colour(figure.pixels.whole()), motion), self._random)
        mask = cv2.warpAffine(figure.mask.whole(), motion, self._size.tolist())
        cv2.copyTo(moved, mask, self.pixels)
        self._mark(figure, motion)

    def _mark(self, figure: Figure, motion: Floats) -> None:
        self.owner[self._on_cells(figure.mask.whole(), motion)] = len(self._boxes)
        self._boxes.append(np.r_[1 + figure.label, _moved_box(figure.box, motion)])

    def _motion(self, source: Floats, target: Floats) -> Floats:
        turn_deg, zoom = self._random.normal(0, (_TURN_DEG, _ZOOM))
        linear = cv2.getRotationMatrix2D((0, 0), turn_deg, np.exp(zoom))[:, :2]
        linear[0] *= self._random.choice([-1, 1])
        return np.asarray(np.c_[linear, target - linear @ source])

    def _moved(self, pixels: Pixels, motion: Floats) -> Pixels:
        return cv2.warpAffine(pixels, motion, self._size.tolist(), borderMode=cv2.BORDER_REPLICATE)

    def _on_cells(self, mask: Pixels, motion: Floats) -> Pixels:
        to_cells = (motion - [0, 0, (CELL - 1) / 2]) / CELL
        return cv2.warpAffine(mask, to_cells, (self._size // CELL).tolist()) > 0


def _moved_box(box: Box, motion: Floats) -> Floats:
    """Its centre and its size, in cells, taking the object for an ellipse."""
    x, y, width, height = box
    centre = motion @ [x + width / 2, y + height / 2, 1]
    return np.asarray(np.r_[centre, np.sqrt(motion[:, :2] ** 2 @ [width**2, height**2])] / CELL)


def _relit(pixels: Pixels, random: np.random.Generator) -> Pixels:
    gains = np.exp(random.normal(0, _EXPOSURE) + random.normal(0, _TINT, 3))
    return cv2.transform(pixels, np.diag(gains))


def _classes(on: _Samples) -> Ints:
    """The label; and the label with the ninth of the box."""
    zone = (3 * (on.box[:, :2] / on.box[:, 2:] + 0.5)).astype(int).clip(0, 2) @ [1, 3]
    return np.asarray(np.c_[on.label, 9 * on.label + zone])


def _potentials(
    tree: Trees, cells: Pixels, on: _Samples, off: Ints, side: Floats
) -> tuple[Ints, Floats, Floats]:
    """Each node's likeliest label, the weight of its message, and its mean box."""
    nodes, leaf = len(tree.child), tree.leaves(cells, on.place)[0]
    counts = np.zeros((nodes, len(side)), np.int32)
    np.add.at(counts, (leaf, on.label - 1), 1)
    label, count = counts.argmax(1), counts.max(1)
    others = np.bincount(tree.leaves(cells, off)[0], minlength=nodes)
    belonging = count / (counts.sum(1) + others + 1)

    own = on.label - 1 == label[leaf]
    way, size = on.box[own, :2], on.box[own, 2:]
    columns = *way.T, *np.log(size).T, np.square(way).sum(1)
    means = np.stack([np.bincount(leaf[own], each, nodes) for each in columns], 1)
    means = means / np.maximum(count, 1)[:, None]
    scatter = means[:, 4] - np.square(means[:, :2]).sum(1)
    weight = belonging / (1 + scatter / (_VAGUE * np.maximum(side[label], 1)) ** 2)
    return label.astype(np.int32), weight.astype(np.float32), means[:, :4].astype(np.float32)


def _gains(patches: Patches, frames: Sequence[Frame]) -> Floats:
    """A label's unit is the geometric mean of what it scores on itself and on the background."""
    on: dict[int, list[float]] = {}
    off = np.zeros(len(patches.side))
    for n, (pixels, figures) in enumerate(frames):
        if n >= _MOST_TRIALS and all(figure.label in on for figure in figures):
            continue
        found = list(patches.sightings(cells_of(np.asarray(pixels))))
        for label, box, *_ in figures:
            hits = [s.strength for s in found if s.label == label and overlap(s.box, box) > 0.3]
            on.setdefault(label, []).extend([max(hits)] if hits else [])
        strays = np.zeros_like(off)
        for label, strength, box in found if n < _MOST_TRIALS else ():
            if all(each.label != label or covered(each.box, box) < 0.3 for each in figures):
                strays[label] = max(strays[label], strength)
        off += strays / min(len(frames), _MOST_TRIALS)
    gain = np.zeros_like(patches.gain)
    for label, hits in on.items():
        if hits:
            usual = np.median(hits)
            gain[label] = (usual * max(off[label], usual / _CLEAREST)) ** -0.5
    return gain
