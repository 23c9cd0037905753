"""Accuracy, calibration, unseen classes and faulty sensors, leaving out one group at a time.

Each fold trains as a user would, and so chooses its own settings and thresholds. Each also judges
all unseen clips. Intervals are 95%, from resampling whole groups; differences are paired.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from activity_data import (
    KNOWN,
    MUTE,
    classify_clip,
    embedded,
    embedded_folder,
    files_of,
    held_out,
    resamples,
    with_interval,
)
from activity_faults import faulty_versions
from measure import print_table
from scipy.special import softmax

from fusenode.activity import scores
from fusenode.activity.classifier import clip_features, scale_temperature
from fusenode.activity.features.windows import AUDIO, DARK, FROZEN, NOISY, OK, SILENT, VIDEO
from fusenode.recognizers.activity.backbones import load_backbones
from fusenode.recognizers.activity.evaluation import (
    FUSED,
    Outcome,
    classify_by_modality,
    uncertainty_scores,
)
from fusenode.recognizers.activity.report import figures_table

OTHER = {VIDEO: AUDIO, AUDIO: VIDEO}
ANY_CONDITION = [OK, DARK, FROZEN, NOISY, SILENT]


def plain_average(classifier, observations):
    """Averages the same heads' probabilities, without any test for a faulty sensor."""
    heads = {m: replace(head, trusted=ANY_CONDITION) for m, head in classifier.heads.items()}
    unchecked = replace(classifier, heads=heads)
    logit_sums = unchecked.sum_clip_logits(observations)
    return np.mean([unchecked.classify(logit_sums.only(m)).probabilities for m in heads], axis=0)


def ridge_probe(clips, truth, groups):
    """On each clip's mean embeddings: the video's and the sound's scores, summed."""
    total, targets = np.zeros((len(clips), truth.max() + 1)), np.eye(truth.max() + 1)[truth]
    for modality in OTHER:
        windows = (clip_features(c.observations, modality, ANY_CONDITION, 6) for c in clips)
        means = np.array([np.mean([w.embedding for w in each], axis=0) for each in windows])
        for out in (groups == group for group in np.unique(groups)):
            x = means - means[~out].mean(axis=0)
            x /= np.linalg.norm(x, axis=1, keepdims=True)
            gram = x @ x[~out].T
            total[out] += gram[out] @ np.linalg.solve(gram[~out] + np.eye(sum(~out)), targets[~out])
    return softmax(total, axis=1)


def tempered(probabilities, truth, groups):
    """Each group's temperature is the best for the other groups."""
    options = np.array([scale_temperature(probabilities, s) for s in np.geomspace(0.1, 100, 61)])
    fit = np.log(options[:, np.arange(len(truth)), truth] + 1e-300)
    return np.array(
        [options[fit[:, groups != g].sum(axis=1).argmax(), n] for n, g in enumerate(groups)]
    )


def cross_validate(clips, unseen, mute, faulty):
    """`clips` are in the order of their groups, and so are the results."""
    known, on_unseen, predictions = defaultdict(list), defaultdict(list), defaultdict(list)
    on_mute, versions = [], iter(faulty)
    for training, own in held_out(clips):
        classifier = training.classifier
        for classifications, judged in ((known, own), (on_unseen, unseen)):
            for logit_sums in (classifier.sum_clip_logits(clip.observations) for clip in judged):
                for way, classification in classify_by_modality(classifier, logit_sums).items():
                    classifications[way].append(classification)
        on_mute += [classify_clip(classifier, clip) for clip in mute]
        for _ in own:
            for fault, observations in next(versions).items():
                fused = classifier.classify(classifier.sum_clip_logits(observations))
                predictions[fault, FUSED].append(fused.probabilities)
                predictions[fault, "average"].append(plain_average(classifier, observations))
    predictions |= {way: [each.probabilities for each in known[way]] for way in known}
    predictions["fused, no temperature"] = [
        each.distribution.probabilities for each in known[FUSED]
    ]
    return known, on_unseen, on_mute, {name: np.array(rows) for name, rows in predictions.items()}


def top_1(probabilities, truth):
    return scores.top_k(probabilities, truth, 1)


def gap(measure, first, second, truth, draws):
    return with_interval(
        lambda r: measure(first[r], truth[r]) - measure(second[r], truth[r]), draws
    )


def print_methods(predictions, truth, draws):
    measures = {
        "Top-1": top_1,
        "Calibration error": scores.calibration_error,
        "PR AUC": scores.precision_recall_auc,
    }
    heads = ["", *(title for name in measures for title in (name, "Fused minus this"))]
    rows = []
    for name in sorted(name for name in predictions if isinstance(name, str)):
        rows.append([name])
        for measure in measures.values():
            own = predictions[name]
            rows[-1] += [measure(own, truth), gap(measure, predictions[FUSED], own, truth, draws)]
    print_table(heads, rows, digits=3)
    fused = predictions[FUSED]
    print("\nFused top-1:", with_interval(lambda r: top_1(fused[r], truth[r]), draws))


def print_faults(faults, predictions, truth, draws):
    heads = [
        "Fault",
        "Fused",
        "Change from the healthy sensor alone",
        "Plain average",
        "Fused minus that",
    ]
    rows = []
    for fault in faults:
        fused, average = predictions[fault, FUSED], predictions[fault, "average"]
        rows.append(
            [
                ": ".join(fault),
                top_1(fused, truth),
                gap(top_1, fused, predictions[OTHER[fault[0]]], truth, draws),
                top_1(average, truth),
                gap(top_1, fused, average, truth, draws),
            ]
        )
    print_table(heads, rows, digits=3)


def print_unseen(name, known, draws, clips, classifications):
    """`classifications` has those of every fold on `clips`."""
    usual, strange = (
        uncertainty_scores(known)["BALD"],
        uncertainty_scores(classifications)["BALD"].reshape(-1, len(clips)),
    )
    refused = np.reshape(
        [classification.label is None for classification in classifications], strange.shape
    )
    own_draws = resamples([clip.group for clip in clips], 1)
    auroc = [
        scores.unseen_auroc(usual[a], strange[:, b].ravel())
        for a, b in zip(draws, own_draws, strict=True)
    ]
    low, high = np.percentile(auroc, [2.5, 97.5])
    print(
        f"{name}: AUROC by BALD {scores.unseen_auroc(usual, strange.ravel()):.3f} "
        f"({low:.3f} to {high:.3f}); don't know",
        with_interval(lambda rows: refused[:, rows].mean(), own_draws),
    )


def main():
    backbones = load_backbones()
    clips, unseen = embedded(backbones, *KNOWN), embedded(backbones, "unseen")
    mute = embedded_folder(backbones, MUTE)
    truth = np.unique([clip.label for clip in clips], return_inverse=True)[1]
    groups = np.array([clip.group for clip in clips])
    faulty = list(faulty_versions(backbones, files_of(*KNOWN), clips, unseen))
    known, on_unseen, on_mute, predictions = cross_validate(clips, unseen, mute, faulty)
    print(figures_table({way: Outcome(truth, known[way], on_unseen[way]) for way in known}))

    predictions["ridge probe"] = tempered(ridge_probe(clips, truth, groups), truth, groups)
    draws = resamples(groups)
    print_methods(predictions, truth, draws)
    print_faults(faulty[0], predictions, truth, draws)
    labelled = np.array([classification.label is not None for classification in known[FUSED]])
    print("\nKnown clips labelled:", with_interval(lambda rows: labelled[rows].mean(), draws))
    heard = predictions[AUDIO].argmax(axis=1) == truth
    named = np.array([each.label is not None for each in known[AUDIO]])
    print("Sound alone, right:", with_interval(lambda rows: heard[rows].mean(), draws))
    print("Of those, labelled:", with_interval(lambda r: named[r][heard[r]].mean(), draws))
    for label in sorted({clip.label for clip in unseen}):
        own = np.array([clip.label == label for clip in unseen])
        results = np.reshape(on_unseen[FUSED], (-1, len(unseen)))[:, own].ravel()
        print_unseen(label, known[FUSED], draws, [c for c in unseen if c.label == label], results)
    print_unseen("Unseen clips", known[FUSED], draws, unseen, on_unseen[FUSED])
    print_unseen("Unseen clips with no sound", known[VIDEO], draws, mute, on_mute)


if __name__ == "__main__":
    main()
