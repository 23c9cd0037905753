"""Shows an activity evaluation as a table and as plots."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fusenode.activity import scores
from fusenode.activity.bayesian.uncertainty import avu
from fusenode.core.arrays import Floats
from fusenode.recognizers.activity.evaluation import FUSED, Outcome, uncertainty_scores
from fusenode.recognizers.report import COLOURS, markdown_table


def figures_table(outcomes: Mapping[str, Outcome]) -> str:
    """Gives a Markdown table with one column for each modality, and one for both fused."""
    columns = {modality: outcome.figures() for modality, outcome in outcomes.items()}
    rows = [[name, *(f"{c[name]:.3f}" for c in columns.values())] for name in columns[FUSED]]
    return markdown_table([f"{len(outcomes[FUSED].known)} clips", *columns], rows)


def plot_outcomes(outcomes: Mapping[str, Outcome], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((12, 7), dpi=110, layout="constrained")
    (precision_recall, roc, calibration), (confidences, balds, avus) = figure.subplots(2, 3)
    calibration.plot([0, 1], [0, 1], ":", color="grey")
    for modality, outcome in outcomes.items():
        probabilities, truth = outcome.probabilities, outcome.truth
        style = {"label": modality, "color": COLOURS[modality]}
        false_rate, recall, precision = scores.class_curve(probabilities, truth)
        precision_recall.step(recall, precision, **style)
        roc.plot(false_rate, recall, **style)
        calibration.plot(*scores.reliability_curve(probabilities, truth)[:2], "o-", **style)
        bald, accurate = (
            uncertainty_scores(outcome.known)["BALD"],
            probabilities.argmax(axis=1) == truth,
        )
        levels = np.unique(bald)
        avus.step(levels, [avu(accurate, bald, level) for level in levels], where="post", **style)
    precision_recall.set(title="Precision-recall", xlabel="recall", ylabel="precision")
    roc.set(title="ROC", xlabel="false-positive rate", ylabel="true-positive rate")
    calibration.set(title="Calibration", xlabel="confidence", ylabel="accuracy")
    avus.set(title="Accuracy versus uncertainty", xlabel="BALD threshold (nats)", ylabel="AvU")

    fused = outcomes[FUSED]
    confidence, right = (
        fused.probabilities.max(axis=1),
        fused.probabilities.argmax(axis=1) == fused.truth,
    )
    _histograms(confidences, {"right": confidence[right], "wrong": confidence[~right]}, 1)
    confidences.set(title="Fused confidence", xlabel="confidence")
    modalities = len(outcomes) - 1  # a clip that lacks one of them has another threshold
    by_kind = {
        "known": uncertainty_scores(fused.known)["BALD"],
        "unseen": uncertainty_scores(fused.unseen)["BALD"],
    }
    _histograms(balds, by_kind, np.log(fused.probabilities.shape[1]))
    for threshold in {each.known_up_to for each in fused.known if len(each.weights) == modalities}:
        balds.axvline(threshold, color="grey", linestyle="--", label="threshold")
    balds.set(title="Fused uncertainty", xlabel="BALD (nats)")
    for axes in figure.axes:
        axes.legend()
    figure.savefig(path)


def _histograms(axes: Any, samples: Mapping[str, Floats], highest: float) -> None:
    for (name, values), colour in zip(samples.items(), ("#009e73", "#d55e00"), strict=True):
        if len(values):
            axes.hist(
                values, 20, (0, highest + 1e-6), density=True, alpha=0.6, label=name, color=colour
            )
    axes.set(ylabel="density")
