"""Groups boxed examples by their picture, as training frames for a voter or a Hough forest."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from fusenode.objects.boxes import Box, overlap
from fusenode.objects.hough_forest.augmentation import BoxedObject, TrainingFrame
from fusenode.objects.hough_forest.parameters import FOREST_TRAINING
from fusenode.objects.pictures import LazyPicture, digest_of, working_picture, working_size
from fusenode.objects.teaching import masks
from fusenode.objects.teaching.examples import Example


def lie_in_whole_frames(examples: Sequence[Example]) -> bool:
    """Says whether one label's boxes lie in several places, with background around them.

    If the box never moved, the background inside it would be learned as part of the object.
    """
    places: list[Box] = []
    for each in examples:
        has_background = each.box and np.prod(
            each.box[2:]
        ) < FOREST_TRAINING.max_box_fraction * np.prod(each.pixels.shape[:2])
        if each.box and has_background and all(overlap(each.box, other) < 0.5 for other in places):
            places.append(each.box)
    return len(places) >= FOREST_TRAINING.min_box_positions


def whole_frames(
    examples: Sequence[Example], labels: Sequence[str], unit: float
) -> list[TrainingFrame]:
    """Makes one frame of each distinct picture. If there are too many, labels pick in turn."""
    pictures: dict[str, list[Example]] = {}
    keys_by_label: dict[str, list[str]] = {}
    for n in np.random.default_rng(0).permutation(len(examples)).tolist():
        key = digest_of(examples[n].pixels)
        pictures.setdefault(key, []).append(examples[n])
        keys_by_label.setdefault(examples[n].label, []).append(key)
    turns = dict.fromkeys(
        key for keys in zip_longest(*keys_by_label.values()) for key in keys if key
    )
    chosen = [pictures[key] for key in turns][: max(FOREST_TRAINING.max_frames, len(keys_by_label))]

    frames = []
    cuts = {label: list[tuple[TrainingFrame, Box, masks.BoxCrop]]() for label in keys_by_label}
    for group in chosen:
        read = partial(working_picture, group[0].pixels, unit)
        frames.append(
            TrainingFrame(LazyPicture(working_size(group[0].pixels, unit)[::-1], read), [])
        )
        boxes = [box for each in group if (box := each.box_in(unit))]
        for each, box, cut in zip(group, boxes, masks.cut_boxes(read(), boxes), strict=True):
            cuts[each.label].append((frames[-1], box, cut))
    for label, own in cuts.items():
        found = masks.masks_in_boxes([cut for *_, cut in own])
        for (frame, box, cut), mask in zip(own, found, strict=True):
            frame.objects.append(BoxedObject(labels.index(label), box, cut.pixels, mask))
    return frames
