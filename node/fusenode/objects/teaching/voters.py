"""Cuts the examples into sprites, and trains the voters of one training run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.objects.boxes import Box
from fusenode.objects.model import ObjectModel
from fusenode.objects.patches.backbone import Backbone
from fusenode.objects.patches.learning import learn_layers
from fusenode.objects.patches.parameters import VOTER_TRAINING, VOTING
from fusenode.objects.patches.scenes import Frame, Material, Sprite
from fusenode.objects.patches.voter import Role, Voter
from fusenode.objects.pictures import LazyPicture, Picture, working_picture, working_size
from fusenode.objects.teaching.categories import tiled_scenes
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.views import masked, surroundings
from fusenode.objects.teaching.whole_frames import whole_frames

_MAX_BACKGROUNDS = 100
_FULL_MASK = 0.95  # a mask that fills this fraction of its box is taken to have failed
_GREY_LEVELS = 3  # by which the channels of a grey picture may differ


def with_voters(
    model: ObjectModel,
    backbone: Backbone,
    examples: Sequence[Example],
    roles: Mapping[str, Role],
    backgrounds: Sequence[Picture],
    first_view: int,
) -> ObjectModel:
    """Adds voters for the labels in `roles`. `first_view` is the first one of this training run."""
    unit, voters = model.unit, list(model.voters)
    scenes = [
        LazyPicture(working_size(each, unit)[::-1], partial(working_picture, each, unit))
        for each in tiled_scenes(backgrounds, unit, _MAX_BACKGROUNDS)
    ]
    groups = -(-len(roles) // VOTER_TRAINING.labels_per_voter)
    for labels in (list(roles)[start::groups] for start in range(groups)):
        framed = [label for label in labels if roles[label] == Role.FRAMED]
        frames = _frames([e for e in examples if e.label in framed and e.box], labels, unit)
        sprites = [sprite for frame in frames for sprite in frame.sprites]
        for number, label in enumerate(labels):
            own = [e for e in examples if e.label == label and not (label in framed and e.box)]
            sprites += _sprites(own, number, roles[label], unit)
        is_grey = all(_is_grey(each.pixels) for each in sprites)
        side = _usual_side(each for each in sprites if each.role == Role.CLOSE_UP)
        zoom = min(VOTING.close_up_side / side, VOTING.max_close_up_zoom)
        material = Material(sprites, frames, scenes, is_grey, zoom)
        layers = learn_layers(backbone, material, len(labels))
        numbers = np.array([model.labels.index(label) for label in labels])
        views = first_view + np.flatnonzero(np.isin(model.label_numbers[first_view:], numbers))
        own_roles = np.array([roles[label] for label in labels])
        voters.append(Voter(layers, numbers, own_roles, views, is_grey, zoom))
    return replace(model, backbone=backbone, voters=tuple(voters))


def _frames(examples: Sequence[Example], labels: Sequence[str], unit: float) -> list[Frame]:
    frames = []
    for pixels, objects in whole_frames(examples, labels, unit):
        sprites = []
        for label, (x, y, width, height), cut, mask in objects:
            top, left = (each.start for each in cut.window)
            box = x - left, y - top, width, height
            own = _useful_mask(mask.values, box)
            sprites.append(Sprite(label, Role.FRAMED, cut.values, own, box, (left, top)))
        frames.append(Frame(pixels, sprites))
    return frames


def _sprites(examples: Sequence[Example], label: int, role: Role, unit: float) -> Iterator[Sprite]:
    examples = examples[:: len(examples) // VOTER_TRAINING.sprites_per_label + 1]
    if role == Role.CATEGORY:
        for each in examples:
            pixels = working_picture(each.pixels, unit)
            whole = 0, 0, pixels.shape[1], pixels.shape[0]
            yield Sprite(label, role, pixels, _ellipse(pixels.shape, whole), whole)
        return
    for _, pixels, mask, given in masked(examples, unit):
        x, y, width, height = cv2.boundingRect(mask)
        if mask.any():
            box = given or (x, y, width, height)
            crop, within = surroundings(pixels, box)
            yield Sprite(label, role, crop, surroundings(_useful_mask(mask, box), box)[0], within)


def _usual_side(sprites: Iterable[Sprite]) -> float:
    return float(np.median([each.box[2] * each.box[3] for each in sprites] or [1]) ** 0.5)


def _useful_mask(mask: Pixels, box: Box) -> Pixels:
    """An object seldom reaches the corners of its box, and they would teach the background."""
    is_full = cv2.countNonZero(mask) > _FULL_MASK * box[2] * box[3]
    return _ellipse(mask.shape, box) if is_full else mask


def _ellipse(shape: tuple[int, ...], box: Box) -> Pixels:
    x, y, width, height = box
    ellipse = (x + width / 2, y + height / 2), (0.96 * width, 0.96 * height), 0
    return cv2.ellipse(np.zeros(shape[:2], np.uint8), ellipse, (1,), cv2.FILLED)


def _is_grey(pixels: Pixels) -> bool:
    return pixels.ndim == 2 or bool(np.ptp(pixels, axis=2).max() <= _GREY_LEVELS)
