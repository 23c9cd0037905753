"""Scores a model on labelled clips, and on clips of activities that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusenode.activity import ActivityModel, scores
from fusenode.activity.bayesian.uncertainty import avu
from fusenode.activity.classifier import Classification, Classifier, LogitSums
from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.activity.clip_list import ClipFile, list_clips, media_files
from fusenode.recognizers.activity.data import embed_clips
from fusenode.recognizers.folders import entries, split_of

FUSED = "fused"


@dataclass(frozen=True)
class Outcome:
    """The results of one modality, or of both fused. `figures()` summarises them.

    Attributes:
        truth: The index of each labelled clip's true label.
        known: The classifier's result for each labelled clip.
        unseen: Its result for each clip of an activity that it was not trained on.
    """

    truth: Ints
    known: Sequence[Classification]
    unseen: Sequence[Classification]

    @property
    def probabilities(self) -> Floats:
        return np.array([classification.probabilities for classification in self.known])

    def figures(self) -> dict[str, float]:
        probabilities, truth = self.probabilities, self.truth
        excess = np.array(
            [
                classification.uncertainty - classification.known_up_to
                for classification in self.known
            ]
        )
        figures = {
            "top-1": scores.top_k(probabilities, truth, 1),
            "top-5": scores.top_k(probabilities, truth, 5),
            "precision-recall AUC": scores.precision_recall_auc(probabilities, truth),
            "ROC AUC": scores.roc_auc(scores.class_curve(probabilities, truth)),
            "calibration error": scores.calibration_error(probabilities, truth),
            "AvU": avu(probabilities.argmax(axis=1) == truth, excess, 0),
            "known clips labelled": float(np.mean(excess <= 0)),
        }
        if self.unseen:
            figures['unseen clips given "don\'t know"'] = float(
                np.mean([v.label is None for v in self.unseen])
            )
            known, unseen = uncertainty_scores(self.known), uncertainty_scores(self.unseen)
            for name in known:
                figures[f"unseen AUROC by {name}"] = scores.unseen_auroc(known[name], unseen[name])
        return figures


def uncertainty_scores(classifications: Sequence[Classification]) -> dict[str, Floats]:
    """Gives three measures of uncertainty. Each should be high for an unseen activity."""
    return {
        "BALD": np.array([classification.uncertainty for classification in classifications]),
        "entropy": np.array(
            [classification.distribution.entropy for classification in classifications]
        ),
        "confidence": np.array(
            [-classification.probabilities.max() for classification in classifications]
        ),
    }


def classify_by_modality(
    classifier: Classifier, logit_sums: LogitSums
) -> dict[str, Classification]:
    """Classifies a clip with each modality alone, and with both fused."""
    alone = {
        modality: classifier.classify(logit_sums.only(modality)) for modality in classifier.heads
    }
    return alone | {FUSED: classifier.classify(logit_sums)}


def evaluate_activity(
    model: ActivityModel,
    data: str | Path,
    unseen: str | Path | None = None,
    *,
    split: str | None = None,
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> dict[str, Outcome]:
    """Scores an activity model on labelled clips.

    Args:
        model: The model to score.
        data: A folder laid out as for `train_activity`, or with splits above that.
        unseen: A folder with clips of activities that the model was not trained on. They may lie
            directly in it, or in subfolders.
        split: The split to score; `test` by default, if the folder has splits.
        cache: A folder in which to keep the clips' features between runs.
        progress: Called with a stage's name, the steps done and their total.

    Returns:
        The results under `fused`, and under `video` and `audio` if the model uses them. Each has
        a method `figures()`, which gives accuracy, calibration and other scores by name.

    Raises:
        InputError: If no clip can be used, or a folder's label is unknown to the model.
    """
    classifier, files = model.classifier, list_clips(split_of(Path(data), split, "test"))
    if unknown := sorted({file.label for file in files} - set(classifier.labels)):
        raise InputError(
            f"the model has no label {unknown[0]!r}; rename that folder, or give it as --unseen"
        )
    others = _unseen_files(Path(unseen)) if unseen else []
    clips = embed_clips([*files, *others], model.backbones, cache, progress, thermal=model.thermal)
    truth = np.array([classifier.labels.index(clip.label) for clip in clips if clip.label])
    if not len(truth):
        raise InputError(f"no clip in {data} could be used; see the reasons above")
    classifications = [
        classify_by_modality(classifier, classifier.sum_clip_logits(clip.observations))
        for clip in clips
    ]
    columns = {
        modality: [each[modality] for each in classifications] for modality in classifications[0]
    }
    return {
        modality: Outcome(truth, c[: len(truth)], c[len(truth) :])
        for modality, c in columns.items()
    }


def _unseen_files(folder: Path) -> list[ClipFile]:
    folders = folder, *filter(Path.is_dir, entries(folder))
    paths = [path for each in folders for path in media_files(each)]
    if not paths:
        raise InputError(
            f"{folder} holds no clips; name a folder of activities that the model lacks"
        )
    return [ClipFile(path, "") for path in paths]
