"""Trains an object model from pictures, and chooses the method for each label."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusenode.core.errors import InputError
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import colours
from fusenode.objects.hough_forest.learning import learn_forest
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.parameters import CATEGORY
from fusenode.objects.pictures import Picture
from fusenode.objects.teaching.categories import (
    is_category,
    learn_template,
    split_category,
    tiled_scenes,
)
from fusenode.objects.teaching.examples import Example, check_size, example_digests
from fusenode.objects.teaching.parameters import TEACHING
from fusenode.objects.teaching.views import ViewSample, samples_of
from fusenode.objects.teaching.whole_frames import suits_hough_forest, whole_frames

log = logging.getLogger(__name__)

_WARNING_SIDE_PIXELS = 1000  # larger examples are probably unshrunk photographs


def train_objects(
    examples: Sequence[Example],
    backgrounds: Sequence[Picture] = (),
    model: ObjectModel | None = None,
) -> ObjectModel:
    """Learns objects from example pictures, and returns the model.

    Every label is added to the hierarchy. A label whose boxes lie in four or more places of whole
    frames also gets a Hough forest. A label with 192 or more crops of one size, without boxes or
    viewpoints, gets a category template if there are backgrounds.

    Args:
        examples: The pictures, with the objects at about the size in pixels that they have in use.
        backgrounds: 8-bit pictures without the objects. They raise the threshold of any label that
            scores highly on them.
        model: A model to add to. It is not changed.

    Raises:
        InputError: There are no examples, `model` holds shapes, a picture or a box is unusable, or
            an object is too large or shows too few edges.
    """
    if not examples:
        raise InputError("there is nothing to learn from; give pictures of at least one object")
    if model and not model.planar:
        raise InputError("that model was taught from shapes; teach pictures to another one")
    if model is None:
        model = ObjectModel(True, _unit_for(examples))
    for each in examples:
        check_size(each, model.unit)
    labels = list(dict.fromkeys(each.label for each in examples))
    samples, members, boxed = list[ViewSample](), {}, list[Example]()
    for label in labels:
        own = [each for each in examples if each.label == label]
        if backgrounds and is_category(own):
            own, members[label] = split_category(own)
        framed = suits_hough_forest(own)
        boxed += [each for each in own if framed and each.box]
        samples += [
            each._replace(view=each.view._replace(framed=framed))
            for each in _usable(own, model.unit)
        ]
    model = _with_views(model, samples).with_example_digests(example_digests(examples))
    if boxed:
        forest = learn_forest(whole_frames(boxed, model.labels, model.unit), len(model.labels))
        model = replace(model, hough_forests=(*model.hough_forests, forest))
    if members:
        model = _with_categories(model, members, backgrounds)
    others = [label for label in labels if label not in members]
    return _calibrated(model, others, backgrounds, quantile=TEACHING.background_quantile)


def _unit_for(examples: Sequence[Example]) -> float:
    side = float(np.median([max(e.box[2:] if e.box else e.pixels.shape[:2]) for e in examples]))
    if side > _WARNING_SIDE_PIXELS:
        log.warning(
            "the examples are %.0f pixels across, and objects are found only near their taught "
            "size; if the camera shows them smaller, shrink the pictures to match",
            side,
        )
    return max(side / TEACHING.max_object_side, 1.0)


def _usable(examples: Sequence[Example], unit: float) -> list[ViewSample]:
    label, samples = examples[0].label, list(samples_of(examples, unit))
    if not samples:
        raise InputError(f"{label!r} shows too few edges; show it larger, or in better light")
    if missing := len(examples) - len(samples):
        log.warning("%s: left out %d pictures with too few edges", label, missing)
    return samples


def _with_views(model: ObjectModel, samples: Sequence[ViewSample]) -> ObjectModel:
    """Adds the views in several rounds, so that later ones can reuse their neighbours' parts."""
    known = len(model.views)
    for start in TEACHING.round_order:
        if batch := samples[start :: len(TEACHING.round_order)]:
            point_sets = [each.point_set_for(model.network) for each in batch]
            model = model.with_views(point_sets, [each.view for each in batch])
    palettes = np.zeros((len(model.labels), colours.CODES), np.float32)
    for label_number in model.label_numbers[:known]:
        palettes[label_number] += model.palettes[label_number]
    for each in samples:
        palettes[model.labels.index(each.view.label)] += each.palette
    return replace(model, palettes=palettes / palettes.sum(1, keepdims=True))


def _with_categories(
    model: ObjectModel, members: dict[str, list[Picture]], backgrounds: Sequence[Picture]
) -> ObjectModel:
    """Fits the category templates, and sets their thresholds on held-out backgrounds.

    The backgrounds that were used in the fit would score too low to give a safe threshold.
    """
    shuffled = [backgrounds[n] for n in np.random.default_rng(0).permutation(len(backgrounds))]
    held_out = min(len(shuffled) // 4, CATEGORY.max_held_out)
    for label, crops in members.items():
        template = learn_template(model, label, crops, shuffled[held_out:])
        model = replace(model, category_templates=model.category_templates | {label: template})
    scenes = list(tiled_scenes(shuffled[:held_out], model.unit, CATEGORY.threshold_scenes))
    return _calibrated(model, list(members), scenes, quantile=1)


def _calibrated(
    model: ObjectModel, labels: Sequence[str], backgrounds: Sequence[Picture], quantile: float
) -> ObjectModel:
    """Sets each label's threshold just above a quantile of its best scores on the backgrounds."""
    if not (backgrounds and labels):
        return model
    finder = ObjectFinder(model, threshold=0)
    scores = np.zeros((len(backgrounds), len(labels)))
    for row, pixels in zip(scores, backgrounds, strict=True):
        for found in reversed(finder.find(pixels)):
            if found.label in labels:
                row[labels.index(found.label)] = found.score
    levels = np.quantile(scores, quantile, axis=0) * TEACHING.threshold_margin
    return replace(
        model, thresholds=model.thresholds | dict(zip(labels, levels.tolist(), strict=True))
    )
