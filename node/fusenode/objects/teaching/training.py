"""Trains an object model from pictures, and chooses the method for each label."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import colours
from fusenode.objects.hough_forest.learning import learn_forest
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.parameters import CATEGORY
from fusenode.objects.patches.backbone import Backbone
from fusenode.objects.patches.clutter import made_clutter
from fusenode.objects.patches.parameters import VOTER_TRAINING
from fusenode.objects.patches.voter import Role
from fusenode.objects.pictures import LazyPicture, Picture
from fusenode.objects.teaching.categories import (
    is_category,
    learn_template,
    split_category,
    tiled_scenes,
)
from fusenode.objects.teaching.examples import Example, check_size, example_digests
from fusenode.objects.teaching.parameters import TEACHING
from fusenode.objects.teaching.views import ViewSample, samples_of
from fusenode.objects.teaching.voters import with_voters
from fusenode.objects.teaching.whole_frames import lie_in_whole_frames, whole_frames

log = logging.getLogger(__name__)

_WARNING_SIDE_PIXELS = 1000  # larger examples are probably unshrunk photographs
_CLUTTER_SIZE = (640, 480)


def train_objects(
    examples: Sequence[Example],
    backgrounds: Sequence[Picture] = (),
    model: ObjectModel | None = None,
    backbone: Backbone | None = None,
) -> ObjectModel:
    """Does the work of `fusenode.train_objects`, which documents the arguments.

    Without a `backbone`, a label from whole frames gets a Hough forest, and a category gets a
    template if there are backgrounds.
    """
    if not examples:
        raise InputError("there is nothing to learn from; give pictures of at least one object")
    if model and not model.planar:
        raise InputError("that model was taught from shapes; teach pictures to another one")
    if model is None:
        model = ObjectModel(True, _unit_for(examples))
    for each in examples:
        check_size(each, model.unit)
    samples, members, roles = list[ViewSample](), {}, dict[str, Role]()
    for label in dict.fromkeys(each.label for each in examples):
        own = [each for each in examples if each.label == label]
        roles[label] = Role.FRAMED if lie_in_whole_frames(own) else Role.CLOSE_UP
        if (backgrounds or backbone) and is_category(own):
            (own, members[label]), roles[label] = split_category(own), Role.CATEGORY
        has_forest = roles[label] == Role.FRAMED and not backbone
        samples += [
            each._replace(view=each.view._replace(framed=has_forest))
            for each in _usable(own, model.unit)
        ]
    first_view = len(model.views)
    kept = {label: level for label, level in model.thresholds.items() if label not in roles}
    model = replace(model, thresholds=kept) if backgrounds else model
    model = _with_views(model, samples).with_example_digests(example_digests(examples))
    if backbone:
        fitted, held_out = _split_backgrounds(backgrounds)
        model = with_voters(model, backbone, examples, roles, fitted, first_view)
        scenes, quantile = (
            _threshold_scenes(held_out, model.unit),
            VOTER_TRAINING.threshold_quantile,
        )
        model = _calibrated(model, list(roles), scenes, quantile)
    elif boxed := [each for each in examples if each.box and roles[each.label] == Role.FRAMED]:
        forest = learn_forest(whole_frames(boxed, model.labels, model.unit), len(model.labels))
        model = replace(model, hough_forests=(*model.hough_forests, forest))
    if members and not backbone:
        model = _with_categories(model, members, backgrounds)
    others = [label for label in roles if label not in members]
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
    """Fits the category templates, and sets their thresholds on held-out backgrounds."""
    fitted, held_out = _split_backgrounds(backgrounds)
    for label, crops in members.items():
        template = learn_template(model, label, crops, fitted)
        model = replace(model, category_templates=model.category_templates | {label: template})
    scenes = list(tiled_scenes(held_out, model.unit, CATEGORY.threshold_scenes))
    return _calibrated(model, list(members), scenes, quantile=1)


def _split_backgrounds(backgrounds: Sequence[Picture]) -> tuple[list[Picture], list[Picture]]:
    """Holds some out of the fit, since the others would score too low to give a safe threshold."""
    shuffled = [backgrounds[n] for n in np.random.default_rng(0).permutation(len(backgrounds))]
    held_out = min(len(shuffled) // 4, CATEGORY.max_held_out)
    return shuffled[held_out:], shuffled[:held_out]


def _threshold_scenes(held_out: Sequence[Picture], unit: float) -> list[Picture]:
    """Adds made clutter to the held-out backgrounds, so that there are always some scenes."""

    def made(seed: int) -> Pixels:
        clutter = made_clutter(_CLUTTER_SIZE, np.random.default_rng(seed), held_out=True)
        return cv2.resize(clutter, None, fx=unit, fy=unit)

    count, shape = (
        VOTER_TRAINING.threshold_scenes,
        tuple(round(unit * n) for n in _CLUTTER_SIZE[::-1]),
    )
    scenes = list(tiled_scenes(held_out, unit, 2 * count))
    return scenes + [LazyPicture(shape, partial(made, n)) for n in range(count - len(scenes))]


def _calibrated(
    model: ObjectModel, labels: Sequence[str], backgrounds: Sequence[Picture], quantile: float
) -> ObjectModel:
    """Raises each label's threshold just above a quantile of its best scores on the backgrounds."""
    if not (backgrounds and labels):
        return model
    finder = ObjectFinder(model, threshold=0)
    scores = np.zeros((len(backgrounds), len(labels)))
    for row, pixels in zip(scores, backgrounds, strict=True):
        for found in reversed(finder.find(pixels)):
            if found.label in labels:
                row[labels.index(found.label)] = found.score
    levels = np.quantile(scores, quantile, axis=0) * TEACHING.threshold_margin
    raised = {
        label: max(level, model.thresholds.get(label, 0))
        for label, level in zip(labels, levels.tolist(), strict=True)
    }
    return replace(model, thresholds=model.thresholds | raised)
