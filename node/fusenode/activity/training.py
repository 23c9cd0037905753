"""Trains a head for each modality, and calibrates the classifier by cross-validation."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fusenode.activity.calibration import Trial, calibrate
from fusenode.activity.classifier import Classifier, LogitSums
from fusenode.activity.examples import Examples, collect_examples
from fusenode.activity.features.windows import Clip
from fusenode.activity.head_trainer import HeadTrainer
from fusenode.activity.kernel_selection import KernelSettings
from fusenode.activity.parameters import CALIBRATION
from fusenode.core.arrays import Ints
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress

MAX_LABELS = 200
_MAX_TRIALS = 300  # limits memory: with many labels, one clip's samples take megabytes


@dataclass(frozen=True)
class Training:
    """A trained classifier, with what cross-validation chose and predicted."""

    classifier: Classifier
    settings: Mapping[str, KernelSettings]  # by modality
    held_out: Sequence[Trial]  # each predicted without its group


def train_classifier(
    clips: Sequence[Clip],
    *,
    hidden: Sequence[int] = (),
    progress: Progress = no_progress,
) -> Training:
    """Trains on all clips. `hidden` gives the widths of any layers before the last."""
    labels = check_labels([(clip.label, clip.group) for clip in clips])
    trainers = {
        modality: HeadTrainer(modality, examples, len(labels), hidden)
        for modality, examples in collect_examples(clips, labels).items()
    }
    progress("training", 1, 3)
    known = _cross_validate(trainers, lambda examples: examples.folds)
    progress("training", 2, 3)
    # A label that is left out stands for the activities that the model will never be taught.
    unknown = _cross_validate(trainers, lambda examples: examples.truth % CALIBRATION.folds)
    heads = {modality: trainer.head() for modality, trainer in trainers.items()}
    classifier = calibrate(labels, heads, known, unknown)
    progress("training", 3, 3)
    return Training(classifier, {m: trainer.settings for m, trainer in trainers.items()}, known)


def _cross_validate(
    trainers: Mapping[str, HeadTrainer], folds_of: Callable[[Examples], Ints]
) -> list[Trial]:
    """Predicts the examples of each fold from the other examples."""
    stride = max(each.examples.numbers[-1] for each in trainers.values()) // _MAX_TRIALS + 1
    truth: dict[int, int] = {}
    logit_sums: dict[int, LogitSums] = defaultdict(LogitSums)
    for trainer in trainers.values():
        examples, folds = trainer.examples, folds_of(trainer.examples)
        truth |= zip(examples.numbers.tolist(), examples.truth.tolist(), strict=True)
        for fold in np.unique(folds[folds >= 0]):
            predicted = trainer.held_out_logits(folds == fold, examples.numbers % stride == 0)
            for number, each in predicted.items():
                logit_sums[number] += each
    return [Trial(truth[number], each) for number, each in logit_sums.items()]


def check_labels(labelled_groups: Sequence[tuple[str, str]]) -> list[str]:
    """Returns the sorted labels of (label, group) pairs, if they suffice for training."""
    labels = sorted({label for label, _ in labelled_groups})
    if not 2 <= len(labels) <= MAX_LABELS:
        raise InputError(
            f"there are clips of {len(labels)} label(s); give 2 to {MAX_LABELS}, a folder each"
        )
    if len(set(labelled_groups)) == len(labels):
        raise InputError(
            "each label has one clip or one group, which leaves nothing to validate on; "
            "add clips from another recording"
        )
    return labels
