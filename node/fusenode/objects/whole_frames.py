"""Gathers boxed examples into the whole frames that they were drawn on."""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from fusenode.objects import masks
from fusenode.objects.boxes import Box, overlap
from fusenode.objects.examples import Example
from fusenode.objects.finder import working_picture
from fusenode.objects.patch_learning import Figure, Frame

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
    pictures: dict[bytes, list[Example]] = {}
    shown: dict[str, list[bytes]] = {}
    for n in np.random.default_rng(0).permutation(len(examples)).tolist():
        key = hashlib.sha256(examples[n].pixels.tobytes()).digest()
        pictures.setdefault(key, []).append(examples[n])
        shown.setdefault(examples[n].label, []).append(key)
    turns = dict.fromkeys(key for keys in zip_longest(*shown.values()) for key in keys if key)
    chosen = [pictures[key] for key in turns][: max(_MOST_FRAMES, len(shown))]

    frames = [Frame(working_picture(group[0].pixels, unit), []) for group in chosen]
    for label in shown:
        own = [
            (frame, box)
            for frame, group in zip(frames, chosen, strict=True)
            for each in group
            if each.label == label and (box := each.box_in(unit))
        ]
        found = masks.in_boxes([frame.pixels for frame, _ in own], [box for _, box in own])
        for (frame, box), mask in zip(own, found, strict=True):
            frame.figures.append(Figure(labels.index(label), box, mask))
    return frames
