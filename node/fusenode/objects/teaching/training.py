"""Teaching from pictures."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusenode.core.errors import InputError
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import colours
from fusenode.objects.hough_forest.patch_learning import learn_patches
from fusenode.objects.hough_forest.whole_frames import is_framed, whole_frames
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.learning import is_kind, learn_kind, split_kind, tiled_scenes
from fusenode.objects.teaching.examples import (
    Example,
    Sample,
    check_size,
    example_digests,
    samples_of,
)
from fusenode.objects.teaching.pictures import Picture

log = logging.getLogger(__name__)

_LARGEST_SIDE = 160  # of an object, in network units
_SUSPICIOUS_SIDE = 1000  # pixels, as in a phone's photographs
_ROUNDS = (0, 2, 1, 3)
_THRESHOLD_MARGIN = 1.05
_MOST_HELD_OUT, _TRIAL_SCENES = 96, 12  # backgrounds, and the scenes that are tiled from them


def train_objects(
    examples: Sequence[Example],
    backgrounds: Sequence[Picture] = (),
    model: ObjectModel | None = None,
) -> ObjectModel:
    """Adds to `model`, if given. `backgrounds` show none of the objects, and set thresholds."""
    if not examples:
        raise InputError("there is nothing to learn from; give pictures of at least one object")
    if model and not model.planar:
        raise InputError("that model was taught from shapes; teach pictures to another one")
    if model is None:
        model = ObjectModel(True, _unit_for(examples))
    for each in examples:
        check_size(each, model.unit)
    labels = list(dict.fromkeys(each.label for each in examples))
    samples, members, boxed = list[Sample](), {}, list[Example]()
    for label in labels:
        own = [each for each in examples if each.label == label]
        if backgrounds and is_kind(own):
            own, members[label] = split_kind(own)
        framed = is_framed(own)
        boxed += [each for each in own if framed and each.box]
        samples += [
            each._replace(view=each.view._replace(framed=framed))
            for each in _usable(own, model.unit)
        ]
    model = _with_views(model, samples).noting(example_digests(examples))
    if boxed:
        patches = learn_patches(whole_frames(boxed, model.labels, model.unit), len(model.labels))
        model = replace(model, patches=(*model.patches, patches))
    if members:
        model = _with_kinds(model, members, backgrounds)
    others = [label for label in labels if label not in members]
    return _calibrated(model, others, backgrounds, quantile=0.98)


def _unit_for(examples: Sequence[Example]) -> float:
    side = float(np.median([max(e.box[2:] if e.box else e.pixels.shape[:2]) for e in examples]))
    if side > _SUSPICIOUS_SIDE:
        log.warning(
            "the examples are %.0f pixels across, and objects are found only near their taught "
            "size; if the camera shows them smaller, shrink the pictures to match",
            side,
        )
    return max(side / _LARGEST_SIDE, 1.0)


def _usable(examples: Sequence[Example], unit: float) -> list[Sample]:
    label, samples = examples[0].label, list(samples_of(examples, unit))
    if not samples:
        raise InputError(f"{label!r} shows too few edges; show it larger, or in better light")
    if missing := len(examples) - len(samples):
        log.warning("%s: left out %d pictures with too few edges", label, missing)
    return samples


def _with_views(model: ObjectModel, samples: Sequence[Sample]) -> ObjectModel:
    """In rounds, so that later views can reuse the parts of their neighbours."""
    known = len(model.views)
    for turn in _ROUNDS:
        if batch := samples[turn :: len(_ROUNDS)]:
            exposures = [each.exposure_to(model.network) for each in batch]
            model = model.taught(exposures, [each.view for each in batch])
    palettes = np.zeros((len(model.labels), colours.CODES), np.float32)
    for label_number in model.label_numbers[:known]:
        palettes[label_number] += model.palettes[label_number]
    for each in samples:
        palettes[model.labels.index(each.view.label)] += each.palette
    return replace(model, palettes=palettes / palettes.sum(1, keepdims=True))


def _with_kinds(
    model: ObjectModel, members: dict[str, list[Picture]], backgrounds: Sequence[Picture]
) -> ObjectModel:
    """Most backgrounds fit the weights, and then score too low to set a threshold. The rest do."""
    shuffled = [backgrounds[n] for n in np.random.default_rng(0).permutation(len(backgrounds))]
    held_out = min(len(shuffled) // 4, _MOST_HELD_OUT)
    for label, crops in members.items():
        kind = learn_kind(model, label, crops, shuffled[held_out:])
        model = replace(model, kinds=model.kinds | {label: kind})
    scenes = list(tiled_scenes(shuffled[:held_out], model.unit, _TRIAL_SCENES))
    return _calibrated(model, list(members), scenes, quantile=1)


def _calibrated(
    model: ObjectModel, labels: Sequence[str], backgrounds: Sequence[Picture], quantile: float
) -> ObjectModel:
    """Each label's threshold rises above that quantile of the backgrounds' best scores."""
    if not (backgrounds and labels):
        return model
    finder = ObjectFinder(model, threshold=0)
    scores = np.zeros((len(backgrounds), len(labels)))
    for row, pixels in zip(scores, backgrounds, strict=True):
        for found in reversed(finder.find(pixels)):
            if found.label in labels:
                row[labels.index(found.label)] = found.score
    levels = np.quantile(scores, quantile, axis=0) * _THRESHOLD_MARGIN
    return replace(
        model, thresholds=model.thresholds | dict(zip(labels, levels.tolist(), strict=True))
    )
