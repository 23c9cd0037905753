"""Fits a voter's perceptron to the patches of composed scenes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.patches.backbone import Backbone
from fusenode.objects.patches.parameters import VOTER_TRAINING as TRAINING
from fusenode.objects.patches.perceptron import PerceptronTrainer, activations, softmax
from fusenode.objects.patches.scenes import BACKGROUND, Frame, Material, Scene
from fusenode.objects.patches.voter import GEOMETRY, LENGTH, positions_of

Item = TypeVar("Item")

_MAX_LOADED_PIXELS = 12_000_000  # of the frames, and of the backgrounds, in one round
_DROPOUT_ROWS = 4096  # one random mask is made, and each batch takes a window of it


class _Samples(NamedTuple):
    features: np.ndarray  # in half precision, to save memory
    classes: Ints  # 0 for the background, or else 1 + the label
    geometry: Floats


def learn_layers(backbone: Backbone, material: Material, labels: int) -> tuple[Floats, ...]:
    """Returns the layers of a voter for the sprites' labels, which count from 0."""
    random, effort = np.random.default_rng(0), len(material.sprites) / TRAINING.full_effort_sprites
    steps = _count(TRAINING.steps, effort)
    # Later rounds get more steps, as they have more samples.
    ends = [round(steps * (n / TRAINING.rounds) ** 2) for n in range(TRAINING.rounds + 1)]
    layers: tuple[Floats, ...] = ()
    drawn: list[_Samples] = []
    for number in range(TRAINING.rounds):
        scenes = _scenes(material, effort, random)
        drawn += [_sampled(backbone, scene, layers, random) for scene in scenes]
        drawn = [samples := _Samples._make(map(np.concatenate, zip(*drawn, strict=True)))]
        if not number:
            first = samples.features.astype(np.float32)
            mean, deviation = first.mean(0), first.std(0) + 1e-2
            widths = [len(mean), *TRAINING.hidden, GEOMETRY + 1 + labels]
            trainer = PerceptronTrainer(widths, random)
            kept = random.random((_DROPOUT_ROWS, len(mean))) > TRAINING.dropout
            gains = (kept / (1 - TRAINING.dropout) / deviation).astype(np.float32)
        for step in range(ends[number], ends[number + 1]):
            rows = random.integers(len(samples.classes), size=TRAINING.batch)
            start = random.integers(_DROPOUT_ROWS - TRAINING.batch)
            inputs = (samples.features[rows] - mean) * gains[start : start + TRAINING.batch]
            values = activations(trainer.layers, inputs)
            slope = _slope(values[-1], samples.classes[rows], samples.geometry[rows])
            rate = TRAINING.learning_rate * min(
                (step + 1) / TRAINING.warm_up_steps, 1 - step / steps
            )
            trainer.step(values, slope, rate, TRAINING.weight_decay)
        layers = _for_raw_features(trainer.layers, mean, deviation)
    return layers


def _count(least_and_most: tuple[int, int], effort: float) -> int:
    return round(np.interp(effort, (0, 1), least_and_most))


def _scenes(material: Material, effort: float, random: np.random.Generator) -> Iterator[Scene]:
    """Yields one round's scenes. It reads only as many pictures as suit the memory."""
    frames = _some(material.frames, [each.pixels.shape for each in material.frames], random)
    others = _some(material.backgrounds, [each.shape for each in material.backgrounds], random)
    material = material._replace(
        frames=[Frame(np.asarray(each.pixels), each.sprites) for each in frames],
        backgrounds=[np.asarray(each) for each in others],
    )
    for _ in range(_count(TRAINING.whole_scenes, effort) // TRAINING.rounds):
        yield Scene.whole(material, random)
    for _ in range(_count(TRAINING.close_scenes, effort) // TRAINING.rounds):
        yield Scene.close(material, random)


def _some(
    items: Sequence[Item], shapes: Sequence[tuple[int, ...]], random: np.random.Generator
) -> list[Item]:
    order = random.permutation(len(items)).tolist()
    totals = np.cumsum([shapes[n][0] * shapes[n][1] for n in order])
    return [items[n] for n in order[: max(np.count_nonzero(totals <= _MAX_LOADED_PIXELS), 1)]]


def _sampled(
    backbone: Backbone, scene: Scene, layers: Sequence[Floats], random: np.random.Generator
) -> _Samples:
    """Prefers the patches of small objects, and the background that `layers` take for an object."""
    described = backbone.describe(scene.pixels)
    features, (owner, placed) = described.reshape(-1, described.shape[2]), scene.patches()

    def drawn(rows: Ints, weights: Floats | float, fraction: float) -> Ints:
        order = np.argsort(random.exponential(size=len(rows)) / weights)
        return rows[order[: round(fraction * len(owner))]]

    on, off = np.flatnonzero(owner > BACKGROUND), np.flatnonzero(owner == BACKGROUND)
    kept = drawn(on, placed[on, 5] ** -TRAINING.size_balance, TRAINING.object_fraction)
    errors = (
        1 - softmax(activations(layers, features[off])[-1][:, GEOMETRY:])[:, 0] if layers else 0
    )
    rows = np.r_[kept, drawn(off, errors + TRAINING.easy_weight, TRAINING.background_fraction)]
    label, centre, extent, area, angle = np.hsplit(placed[rows], [1, 3, 5, 6])
    offset = centre - positions_of(described).reshape(-1, 2)[rows]
    geometry = np.c_[offset / LENGTH, np.log(np.c_[extent, np.sqrt(area)] / LENGTH), angle]
    classes = np.where(owner[rows] > BACKGROUND, label[:, 0] + 1, 0).astype(int)
    return _Samples(features[rows].astype(np.float16), classes, geometry)


def _slope(outputs: Floats, classes: Ints, geometry: Floats) -> Floats:
    """The derivative of the loss: Huber's for the geometry on objects, and the cross-entropy."""
    errors = ((outputs[:, :GEOMETRY] - geometry) / TRAINING.huber_width).clip(-1, 1)
    probabilities = softmax(outputs[:, GEOMETRY:])
    probabilities[np.arange(len(classes)), classes] -= 1
    return np.hstack([TRAINING.geometry_weight * errors * (classes[:, None] > 0), probabilities])


def _for_raw_features(
    layers: Sequence[Floats], mean: Floats, deviation: Floats
) -> tuple[Floats, ...]:
    """Folds the standardisation of the features into the first layer."""
    weights = layers[0][:-1] / deviation[:, None]
    return np.vstack([weights, layers[0][-1] - mean @ weights]), *layers[1:]
