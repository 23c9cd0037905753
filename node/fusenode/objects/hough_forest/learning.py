"""Trains a Hough forest from whole frames with boxes. Everything outside a box is background."""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import covered, overlap
from fusenode.objects.hough_forest.augmentation import ObjectCells, TrainingFrame, augment
from fusenode.objects.hough_forest.features import CELL, cell_features
from fusenode.objects.hough_forest.forest import HoughForest
from fusenode.objects.hough_forest.parameters import FOREST_TRAINING
from fusenode.objects.hough_forest.trees import Trees, grow


def learn_forest(frames: Sequence[TrainingFrame], labels: int) -> HoughForest:
    """Trains a forest. The `frames` are in network units, and `labels` is the number of labels."""
    random = np.random.default_rng(0)
    objects = [boxed for frame in frames for boxed in frame.objects]
    taught = {boxed.label for boxed in objects}
    side = np.zeros(labels, np.float32)
    for label in taught:
        side[label] = np.median([np.prod(f.box[2:]) for f in objects if f.label == label]) ** 0.5
    side /= CELL

    cells, on_objects, background = augment(frames, random)
    count = max(FOREST_TRAINING.samples_per_label * len(taught), FOREST_TRAINING.min_samples)
    # The cells of small objects are sampled more often.
    chance = np.bincount(on_objects.label)[on_objects.label] ** -FOREST_TRAINING.size_balance
    trees, votes = [], []
    for _ in range(FOREST_TRAINING.trees):
        positives = on_objects.take(random.choice(len(chance), 2 * count, p=chance / chance.sum()))
        negatives = random.choice(background, round(2 * count * FOREST_TRAINING.background_ratio))
        # Only half of the samples grow the tree. All of them fit its leaves, which limits
        # overfitting.
        classes = np.vstack([_classes(positives)[::2], np.zeros((len(negatives[::2]), 2), int)])
        trees.append(grow(cells, np.r_[positives.place[::2], negatives[::2]], classes, random))
        votes.append(_leaf_votes(trees[-1], cells, positives, np.sort(negatives), side))
    owner, weight, box = map(np.concatenate, zip(*votes, strict=True))
    forest = HoughForest(
        *Trees.joined(trees), owner, weight, box, side, np.ones(labels, np.float32)
    )
    return forest._replace(gain=_gains(forest, frames))


def _classes(positives: ObjectCells) -> Ints:
    """Returns each sample's coarse class (its label) and fine class (also its ninth of the box)."""
    zone = (3 * (positives.box[:, :2] / positives.box[:, 2:] + 0.5)).astype(int).clip(0, 2) @ [1, 3]
    return np.asarray(np.c_[positives.label, 9 * positives.label + zone])


def _leaf_votes(
    tree: Trees, cells: Pixels, positives: ObjectCells, negatives: Ints, side: Floats
) -> tuple[Ints, Floats, Floats]:
    """Returns each node's most frequent label, the weight of its vote, and its mean box."""
    nodes, leaf = len(tree.child), tree.leaves(cells, positives.place)[0]
    counts = np.zeros((nodes, len(side)), np.int32)
    np.add.at(counts, (leaf, positives.label - 1), 1)
    label, count = counts.argmax(1), counts.max(1)
    others = np.bincount(tree.leaves(cells, negatives)[0], minlength=nodes)
    object_probability = count / (counts.sum(1) + others + 1)

    own = positives.label - 1 == label[leaf]
    offset, size = positives.box[own, :2], positives.box[own, 2:]
    columns = *offset.T, *np.log(size).T, np.square(offset).sum(1)
    means = np.stack([np.bincount(leaf[own], each, nodes) for each in columns], 1)
    means = means / np.maximum(count, 1)[:, None]
    scatter = means[:, 4] - np.square(means[:, :2]).sum(1)
    weight = object_probability / (
        1 + scatter / (FOREST_TRAINING.half_weight_scatter * np.maximum(side[label], 1)) ** 2
    )
    return label.astype(np.int32), weight.astype(np.float32), means[:, :4].astype(np.float32)


def _gains(forest: HoughForest, frames: Sequence[TrainingFrame]) -> Floats:
    """Returns the factor that normalises each label's votes.

    It is the inverse geometric mean of the label's peaks on the object and on the background.
    """
    on_object: dict[int, list[float]] = {}
    on_background = np.zeros(len(forest.side))
    for n, (pixels, objects) in enumerate(frames):
        if n >= FOREST_TRAINING.calibration_frames and all(
            boxed.label in on_object for boxed in objects
        ):
            continue
        found = list(forest.peaks(cell_features(np.asarray(pixels))))
        for label, box, *_ in objects:
            hits = [p.strength for p in found if p.label == label and overlap(p.box, box) > 0.3]
            on_object.setdefault(label, []).extend([max(hits)] if hits else [])
        false_peaks = np.zeros_like(on_background)
        for label, strength, box in found if n < FOREST_TRAINING.calibration_frames else ():
            if all(each.label != label or covered(each.box, box) < 0.3 for each in objects):
                false_peaks[label] = max(false_peaks[label], strength)
        on_background += false_peaks / min(len(frames), FOREST_TRAINING.calibration_frames)
    gain = np.zeros_like(forest.gain)
    for label, hits in on_object.items():
        if hits:
            usual = np.median(hits)
            gain[label] = (
                usual * max(on_background[label], usual / FOREST_TRAINING.max_peak_ratio)
            ) ** -0.5
    return gain
