"""How well a model does on labelled clips, and on clips of classes that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusenode.activity import ActivityModel, scores
from fusenode.activity.bayesian.uncertainty import avu
from fusenode.activity.classifier import Classifier, Tally, Verdict
from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.core.progress import Progress, no_progress
from fusenode.recognizers.activity.data import ClipFile, embed_clips, list_clips, media_files
from fusenode.recognizers.folders import entries, split_of

FUSED = "fused"


@dataclass(frozen=True)
class Outcome:
    """The verdicts of one modality, or of their fusion."""

    truth: Ints
    known: Sequence[Verdict]
    unseen: Sequence[Verdict]

    @property
    def probabilities(self) -> Floats:
        return np.array([verdict.probabilities for verdict in self.known])

    def figures(self) -> dict[str, float]:
        probabilities, truth = self.probabilities, self.truth
        excess = np.array([verdict.belief.bald - verdict.known_up_to for verdict in self.known])
        figures = {
            "top-1": scores.top_k(probabilities, truth, 1),
            "top-5": scores.top_k(probabilities, truth, 5),
            "precision-recall AUC": scores.precision_recall_auc(probabilities, truth),
            "ROC AUC": scores.roc_auc(scores.class_curve(probabilities, truth)),
            "calibration error": scores.calibration_error(probabilities, truth),
            "AvU": avu(probabilities.argmax(axis=1) == truth, excess, 0),
            "known clips labelled": float(np.mean([v.label is not None for v in self.known])),
        }
        if self.unseen:
            figures['unseen clips given "don\'t know"'] = float(
                np.mean([v.label is None for v in self.unseen])
            )
            known, unseen = doubts(self.known), doubts(self.unseen)
            for name in known:
                figures[f"unseen AUROC by {name}"] = scores.unseen_auroc(known[name], unseen[name])
        return figures


def doubts(verdicts: Sequence[Verdict]) -> dict[str, Floats]:
    """Scores that should be high for the unfamiliar."""
    return {
        "BALD": np.array([verdict.belief.bald for verdict in verdicts]),
        "entropy": np.array([verdict.belief.entropy for verdict in verdicts]),
        "confidence": np.array([-verdict.probabilities.max() for verdict in verdicts]),
    }


def judge_each_way(classifier: Classifier, tally: Tally) -> dict[str, Verdict]:
    alone = {modality: classifier.judge(tally.only(modality)) for modality in classifier.heads}
    return alone | {FUSED: classifier.judge(tally)}


def evaluate_activity(
    model: ActivityModel,
    data: str | Path,
    unseen: str | Path | None = None,
    *,
    split: str | None = None,
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> dict[str, Outcome]:
    """By modality, and "fused". `unseen` holds clips, loose or in folders."""
    classifier, files = model.classifier, list_clips(split_of(Path(data), split, "test"))
    if strangers := sorted({file.label for file in files} - set(classifier.labels)):
        raise InputError(
            f"the model has no label {strangers[0]!r}; rename that folder, or give it as --unseen"
        )
    others = _unseen_files(Path(unseen)) if unseen else []
    clips = embed_clips([*files, *others], model.backbones, cache, progress)
    truth = np.array([classifier.labels.index(clip.label) for clip in clips if clip.label])
    if not len(truth):
        raise InputError(f"no clip in {data} could be used; see the reasons above")
    verdicts = [judge_each_way(classifier, classifier.tally(clip.observations)) for clip in clips]
    columns = {way: [each[way] for each in verdicts] for way in verdicts[0]}
    return {way: Outcome(truth, c[: len(truth)], c[len(truth) :]) for way, c in columns.items()}


def _unseen_files(folder: Path) -> list[ClipFile]:
    folders = folder, *filter(Path.is_dir, entries(folder))
    paths = [path for each in folders for path in media_files(each)]
    if not paths:
        raise InputError(
            f"{folder} holds no clips; name a folder of activities that the model lacks"
        )
    return [ClipFile(path, "", "") for path in paths]
