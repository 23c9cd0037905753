"""Makes many random variations of the training frames, and labels their cells."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box
from fusenode.objects.hough_forest.features import CELL, cell_features
from fusenode.objects.hough_forest.parameters import FOREST_TRAINING
from fusenode.objects.hough_forest.trees import REACH
from fusenode.objects.pictures import Cutout, Picture, in_colour


class BoxedObject(NamedTuple):
    """One boxed object in a training frame."""

    label: int
    box: Box
    pixels: Cutout
    mask: Cutout


class TrainingFrame(NamedTuple):
    pixels: Picture
    objects: list[BoxedObject]


class ObjectCells(NamedTuple):
    """Cells of the augmented frames that lie on objects."""

    place: Ints  # a flat index into the cells of all frames
    label: Ints  # 1 + the label's number; 0 for the background
    box: Floats  # (n, 4): the offset to the object's centre, and its width and height

    def take(self, rows: Ints) -> "ObjectCells":
        return ObjectCells._make(column.take(rows, 0) for column in self)


def augment(
    frames: Sequence[TrainingFrame], random: np.random.Generator
) -> tuple[Pixels, ObjectCells, Ints]:
    """Augments the frames. Returns their features, the object cells and the background cells."""
    size = np.median([frame.pixels.shape[1::-1] for frame in frames], 0)
    size = np.minimum(size, FOREST_TRAINING.max_augmented_size)
    size = np.maximum(size // CELL, 1).astype(int) * CELL
    all_objects = [boxed for frame in frames for boxed in frame.objects]
    boxes: list[Floats] = [np.zeros(5)]
    cells, owners = [], []
    for n in np.resize(random.permutation(len(frames)), FOREST_TRAINING.augmented_frames).tolist():
        augmented = _AugmentedFrame(frames[n], size, boxes, random)
        for pasted in random.integers(len(all_objects), size=FOREST_TRAINING.pasted_objects):
            augmented.paste(all_objects[pasted])
        cells.append(cell_features(_with_random_light(augmented.pixels, random)))
        owners.append(np.pad(augmented.owner, REACH, constant_values=-1))
    owner = np.array(owners)
    place = np.flatnonzero(owner > 0)
    label, box = np.split(np.array(boxes, np.float32)[owner.take(place)], [1], axis=1)
    _, row, column = np.unravel_index(place, owner.shape)
    box[:, :2] -= np.c_[column, row] + 0.5 - REACH
    on_objects = ObjectCells(place, label.ravel().astype(int), box)
    return np.array(cells), on_objects, np.flatnonzero(owner == 0)


class _AugmentedFrame:
    """A frame that is randomly rotated, zoomed and mirrored, and onto which objects can be pasted.

    Pasting keeps the forest from learning what happened to surround each object.
    """

    def __init__(
        self, frame: TrainingFrame, size: Ints, boxes: list[Floats], random: np.random.Generator
    ) -> None:
        """Appends (1 + label, centre, size) to `boxes` for each object.

        `owner` holds each cell's row of `boxes`: 0 for the background, and -1 if it is uncertain.
        """
        self._size, self._boxes, self._random = size, boxes, random
        whole = np.array(frame.pixels.shape[1::-1])
        transform = self._random_transform(
            whole / 2 + random.uniform(-0.5, 0.5, 2) * (whole - size), size / 2
        )
        self.pixels = self._warped(in_colour(np.asarray(frame.pixels)), transform)
        within = self._on_cells(np.ones(frame.pixels.shape[:2], np.uint8), transform)
        self.owner = within.astype(np.int32) - 1
        for boxed in frame.objects:
            centre, extent = _warped_box(boxed.box, transform).reshape(2, 2)
            (left, top), (right, bottom) = (
                corner.clip(0).astype(int)
                for corner in (centre - extent / 2, centre + extent / 2 + 1)
            )
            self.owner[top:bottom, left:right] = -1
        for boxed in sorted(frame.objects, key=lambda each: -each.box[2] * each.box[3]):
            self._mark(boxed, transform)

    def paste(self, boxed: BoxedObject) -> None:
        x, y, width, height = boxed.box
        target = self._random.uniform(0.07, 0.93, 2) * self._size
        transform = self._random_transform(np.array([x + width / 2, y + height / 2]), target)
        moved = _with_random_light(
            self._warped(in_colour(boxed.pixels.whole()), transform), self._random
        )
        mask = cv2.warpAffine(boxed.mask.whole(), transform, self._size.tolist())
        cv2.copyTo(moved, mask, self.pixels)
        self._mark(boxed, transform)

    def _mark(self, boxed: BoxedObject, transform: Floats) -> None:
        self.owner[self._on_cells(boxed.mask.whole(), transform)] = len(self._boxes)
        self._boxes.append(np.r_[1 + boxed.label, _warped_box(boxed.box, transform)])

    def _random_transform(self, source: Floats, target: Floats) -> Floats:
        turn_deg, zoom = self._random.normal(
            0, (FOREST_TRAINING.rotation_sigma_deg, FOREST_TRAINING.zoom_sigma)
        )
        linear = cv2.getRotationMatrix2D((0, 0), turn_deg, np.exp(zoom))[:, :2]
        linear[0] *= self._random.choice([-1, 1])
        return np.asarray(np.c_[linear, target - linear @ source])

    def _warped(self, pixels: Pixels, transform: Floats) -> Pixels:
        return cv2.warpAffine(
            pixels, transform, self._size.tolist(), borderMode=cv2.BORDER_REPLICATE
        )

    def _on_cells(self, mask: Pixels, transform: Floats) -> Pixels:
        to_cells = (transform - [0, 0, (CELL - 1) / 2]) / CELL
        return cv2.warpAffine(mask, to_cells, (self._size // CELL).tolist()) > 0


def _warped_box(box: Box, transform: Floats) -> Floats:
    """Returns the transformed box's centre and size in cells, treating the object as an ellipse."""
    x, y, width, height = box
    centre = transform @ [x + width / 2, y + height / 2, 1]
    return np.asarray(np.r_[centre, np.sqrt(transform[:, :2] ** 2 @ [width**2, height**2])] / CELL)


def _with_random_light(pixels: Pixels, random: np.random.Generator) -> Pixels:
    gains = np.exp(
        random.normal(0, FOREST_TRAINING.brightness_sigma)
        + random.normal(0, FOREST_TRAINING.tint_sigma, 3)
    )
    return cv2.transform(pixels, np.diag(gains))
