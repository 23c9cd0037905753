"""Fits a head to each modality, and sets every threshold on clips that the head has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

from fusenode.activity.bayesian.calibration import Trial, calibrate
from fusenode.activity.classifier import Classifier, tally_of
from fusenode.activity.examples import Examples
from fusenode.activity.features.evidence import Clip
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress

MAX_LABELS = 200
_FOLDS = 6
_MAX_TRIALS = 300  # each keeps its samples, which take megabytes with many labels


@dataclass(frozen=True)
class Training:
    classifier: Classifier
    examples: Examples
    trials: Sequence[Trial]


def train_classifier(
    clips: Sequence[Clip],
    *,
    hidden: Sequence[int] = (),
    progress: Progress = no_progress,
) -> Training:
    """`hidden` gives the widths of any layers before the last."""
    labels = check_labels([(clip.label, clip.group) for clip in clips])
    examples = Examples(clips, labels)
    folds = assign_folds(clips)
    used, trials = sorted({fold for fold in folds if fold is not None}), []
    held_out = [n for n, fold in enumerate(folds) if fold is not None]
    tried = held_out[:: len(held_out) // _MAX_TRIALS + 1]
    for done, fold in enumerate(used, 1):
        heads = examples.fit_heads([n for n, f in enumerate(folds) if f != fold], hidden)
        for n in (n for n in tried if folds[n] == fold):
            own, look_alike = examples.windows(n), examples.look_alike(n)
            trials.append(
                Trial(examples.truth[n], tally_of(heads, own), tally_of(heads, look_alike))
            )
        progress("training", done, len(used) + 1)
    classifier = calibrate(labels, examples.fit_heads(range(len(clips)), hidden), trials)
    progress("training", len(used) + 1, len(used) + 1)
    return Training(classifier, examples, trials)


def check_labels(labelled_groups: Sequence[tuple[str, str]]) -> list[str]:
    """The labels in order, if there is enough to learn from and to validate on."""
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
    """Each label's groups go round the folds. A label's only group is never held out."""
    fold_of: dict[str, int | None] = {}
    for label in sorted({clip.label for clip in clips}):
        groups = sorted({clip.group for clip in clips if clip.label == label})
        for group in groups:
            fold_of.setdefault(group, len(fold_of) % _FOLDS if len(groups) > 1 else None)
    return [fold_of[clip.group] for clip in clips]
