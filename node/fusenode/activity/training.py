"""Trains a head for each modality, and calibrates the classifier by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

from fusenode.activity.calibration import HeldOutClip, calibrate
from fusenode.activity.classifier import Classifier, sum_logits
from fusenode.activity.features.windows import Clip
from fusenode.activity.parameters import CALIBRATION
from fusenode.activity.training_set import TrainingSet
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress

MAX_LABELS = 200
_MAX_TRIALS = 300  # limits memory: with many labels, one clip's samples take megabytes


@dataclass(frozen=True)
class Training:
    """A trained classifier, with its training set and its cross-validation results."""

    classifier: Classifier
    training_set: TrainingSet
    held_out: Sequence[HeldOutClip]


def train_classifier(
    clips: Sequence[Clip],
    *,
    hidden: Sequence[int] = (),
    progress: Progress = no_progress,
) -> Training:
    """Trains on all clips. `hidden` gives the widths of any layers before the last."""
    labels = check_labels([(clip.label, clip.group) for clip in clips])
    examples = TrainingSet(clips, labels)
    folds = assign_folds(clips)
    used, trials = sorted({fold for fold in folds if fold is not None}), []
    held_out = [n for n, fold in enumerate(folds) if fold is not None]
    tried = held_out[:: len(held_out) // _MAX_TRIALS + 1]
    for done, fold in enumerate(used, 1):
        heads = examples.fit_heads([n for n, f in enumerate(folds) if f != fold], hidden)
        for n in (n for n in tried if folds[n] == fold):
            own, look_alike = examples.windows(n), examples.look_alike(n)
            trials.append(
                HeldOutClip(
                    examples.truth[n], sum_logits(heads, own), sum_logits(heads, look_alike)
                )
            )
        progress("training", done, len(used) + 1)
    classifier = calibrate(labels, examples.fit_heads(range(len(clips)), hidden), trials)
    progress("training", len(used) + 1, len(used) + 1)
    return Training(classifier, examples, trials)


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


def assign_folds(clips: Sequence[Clip]) -> list[int | None]:
    """Assigns each label's groups to the folds in turn, and returns each clip's fold.

    A label's only group gets None, and is never held out.
    """
    fold_of: dict[str, int | None] = {}
    for label in sorted({clip.label for clip in clips}):
        groups = sorted({clip.group for clip in clips if clip.label == label})
        for group in groups:
            fold_of.setdefault(group, len(fold_of) % CALIBRATION.folds if len(groups) > 1 else None)
    return [fold_of[clip.group] for clip in clips]
