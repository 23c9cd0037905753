"""What each part of the method adds: the same tests, with one part changed or removed at a time.

On UCF101, each of ten folds leaves out a tenth of the groups and one whole class. That class, and
some clips of two others, count as unseen. On the falls, each person is left out.
"""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from activity_data import FALLS, KNOWN, embedded, embedded_folder, splits
from measure import print_row

from fusenode.activity import calibration, head_trainer, kernel_selection, scores, training
from fusenode.activity.bayesian.network import Layer, VariationalNetwork, linear_network
from fusenode.activity.bayesian.uncertainty import PredictiveDistribution
from fusenode.activity.classifier import Classifier, FusionCalibration
from fusenode.activity.features.windows import AUDIO, VIDEO
from fusenode.activity.parameters import KERNEL
from fusenode.recognizers.activity.backbones import load_backbones

FOLDS = 10
COLUMNS = (
    "Top-1",
    "Log loss",
    "Labelled",
    'Unseen given "don\'t know"',
    "Unseen AUROC",
    "Sound alone",
    "Sound with unseen video",
    "Falls right",
    "Falls labelled",
    "Falls: AUROC for UCF101",
)


def without_variance(rows):
    """Removes the variance of these rows of the layer. The last two are the residual and bias."""

    def network(posterior):
        ((mean, log_sigma),) = linear_network(posterior).layers
        log_sigma[rows] = -20
        return VariationalNetwork([Layer(mean, log_sigma)])

    return [patch.object(head_trainer, "linear_network", network)]


def without_part(name):
    priors = {
        p: odds for p, odds in zip(KERNEL.parts, KERNEL.part_priors, strict=True) if p != name
    }
    kernel = replace(KERNEL, parts=tuple(priors), part_priors=tuple(priors.values()))
    return [patch.object(kernel_selection, "KERNEL", kernel)]


def variants():
    """Each variant's patches."""
    entropy = patch.object(PredictiveDistribution, "bald", property(lambda self: self.entropy))
    calibrate = calibration.calibrate
    return {
        "The default": [],
        "Deterministic, with entropy as the uncertainty": [*without_variance(slice(None)), entropy],
        "No residual variance": without_variance(-2),
        "Weights that ignore BALD": [
            patch.object(FusionCalibration, "weight", lambda self, _: self.max_weight)
        ],
        "Weights that ignore skill": [patch.object(calibration, "_skill", lambda *_: 1.0)],
        "BALD of the fused samples": [
            patch.object(calibration, "Classifier", lambda *a: Classifier(*a, averages_bald=False))
        ],
        "AvU without left-out labels": [
            patch.object(training, "calibrate", lambda *a: calibrate(*a[:3], []))
        ],
        "Equal priors for the features": [
            patch.object(kernel_selection, "KERNEL", replace(KERNEL, part_priors=(1, 1, 1, 1)))
        ],
        **{f"No {part}": without_part(part) for part in KERNEL.parts},
    }


def judge(trials):
    """Takes each fold's clips: taught, held out and unseen. Returns classifications by kind."""
    truth, results = [], defaultdict(list)
    for taught, own, unseen in trials:
        classifier = training.train_classifier(taught).classifier
        strange = [classifier.sum_clip_logits(clip.observations) for clip in unseen]
        results["unseen"] += map(classifier.classify, strange)
        for n, clip in enumerate(own):
            truth.append(classifier.labels.index(clip.label))
            sums = classifier.sum_clip_logits(clip.observations)
            results["known"].append(classifier.classify(sums))
            results["sound"].append(classifier.classify(sound := sums.only(AUDIO)))
            for turn in range(3):
                video = strange[(3 * n + turn) % len(strange)].only(VIDEO)
                results[turn].append(classifier.classify(sound + video))
    return np.array(truth), results


def figures(truth, results):
    def probabilities(kind):
        return np.array([each.probabilities for each in results[kind]])

    def top_1(kind):
        return scores.top_k(probabilities(kind), truth, 1)

    known, unseen = ([each.uncertainty for each in results[k]] for k in ("known", "unseen"))
    return [
        top_1("known"),
        -np.log(probabilities("known")[range(len(truth)), truth]).mean(),
        np.mean([each.label is not None for each in results["known"]]),
        np.mean([each.label is None for each in results["unseen"]]),
        scores.unseen_auroc(np.array(known), np.array(unseen)),
        top_1("sound"),
        np.mean([top_1(turn) for turn in range(3)]),
    ]


def trials_of(backbones):
    known, others = embedded(backbones, *KNOWN), embedded(backbones, "unseen")
    labels = sorted({clip.label for clip in known})
    ucf = [
        (
            [clip for clip in taught if clip.label != out],
            [clip for clip in own if clip.label != out],
            [clip for clip in known if clip.label == out] + others[fold % 5 :: 5],
        )
        for fold, (out, (taught, own)) in enumerate(zip(labels, splits(known, FOLDS), strict=True))
    ]
    return ucf, [(*each, known[::6]) for each in splits(embedded_folder(backbones, FALLS))]


def print_variant(name, patches, ucf, falls):
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        on_ucf, (truth, on_falls) = figures(*judge(ucf)), judge(falls)
    top_1, _, labelled, _, auroc, *_ = figures(truth, on_falls)
    counts = round(top_1 * len(truth)), round(labelled * len(truth))
    print_row(name, *on_ucf, *counts, auroc, digits=3)


if __name__ == "__main__":
    print_row("", *COLUMNS)
    trials = trials_of(load_backbones())
    for name, patches in variants().items():
        print_variant(name, patches, *trials)
