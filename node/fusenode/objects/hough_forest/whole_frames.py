"""Gathers boxed examples into the whole frames that they were drawn on."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from fusenode.objects.boxes import Box, overlap
from fusenode.objects.finder import working_picture, working_size
from fusenode.objects.hough_forest.patch_learning import Figure, Frame
from fusenode.objects.teaching import masks
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.pictures import LazyPicture, digest_of

_FEWEST_PLACES = 4
_LARGEST_SHARE = 0.5  # of its frame, that a box may fill
_MOST_FRAMES = 72


def is_framed(examples: Sequence[Example]) -> bool:
    """Whether one label's boxes stand in several places, with background around them.

    In a box that never moves, whatever lies behind the object would pass for a part of it.
    """
    places: list[Box] = []
    for each in examples:
        roomy = each.box and np.prod(each.box[2:]) < _LARGEST_SHARE * np.prod(each.pixels.shape[:2])
        if each.box and roomy and all(overlap(each.box, other) < 0.5 for other in places):
            places.append(each.box)
    return len(places) >= _FEWEST_PLACES


def whole_frames(examples: Sequence[Example], labels: Sequence[str], unit: float) -> list[Frame]:
    """Equal pictures are one frame. Of very many, each label picks its share."""
    pictures: dict[str, list[Example]] = {}
    shown: dict[str, list[str]] = {}
    for n in np.random.default_rng(0).permutation(len(examples)).tolist():
        key = digest_of(examples[n].pixels)
        pictures.setdefault(key, []).append(examples[n])
        shown.setdefault(examples[n].label, []).append(key)
    turns = dict.fromkeys(key for keys in zip_longest(*shown.values()) for key in keys if key)
    chosen = [pictures[key] for key in turns][: max(_MOST_FRAMES, len(shown))]

    frames, cuts = [], {label: list[tuple[Frame, Box, masks.Boxed]]() for label in shown}
    for group in chosen:
        read = partial(working_picture, group[0].pixels, unit)
        frames.append(Frame(LazyPicture(working_size(group[0].pixels, unit)[::-1], read), []))
        boxes = [box for each in group if (box := each.box_in(unit))]
        for each, box, cut in zip(group, boxes, masks.cut_boxes(read(), boxes), strict=True):
            cuts[each.label].append((frames[-1], box, cut))
    for label, own in cuts.items():
        found = masks.in_boxes([cut for *_, cut in own])
        for (frame, box, cut), mask in zip(own, found, strict=True):
            frame.figures.append(Figure(labels.index(label), box, cut.pixels, mask))
    return frames
