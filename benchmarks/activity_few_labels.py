"""How well unseen classes are refused with two or three labels, leaving out one group at a time.

The labels are drawn at random. Every second clip of any other class counts as unseen.
"""

import numpy as np
from activity_data import KNOWN, classify_clip, embedded, held_out
from measure import print_table

from fusenode.recognizers.activity.backbones import load_backbones
from fusenode.recognizers.activity.evaluation import Outcome

MODELS = 8
SHOWN = (
    "top-1",
    "known clips labelled",
    'unseen clips given "don\'t know"',
    "unseen AUROC by BALD",
)


def figures(labels, clips):
    truth, known, unseen = [], [], []
    for training, own in held_out([clip for clip in clips if clip.label in labels]):
        classifier = training.classifier
        truth += [classifier.labels.index(clip.label) for clip in own]
        known += [classify_clip(classifier, clip) for clip in own]
        unseen += [classify_clip(classifier, clip) for clip in clips if clip.label not in labels][
            ::2
        ]
    every = Outcome(np.array(truth), known, unseen).figures()
    return [every[name] for name in SHOWN]


def main():
    backbones, rng = load_backbones(), np.random.default_rng(2)
    known, unseen = embedded(backbones, *KNOWN), embedded(backbones, "unseen")
    labels = sorted({clip.label for clip in known})
    heads = ["Labels: mean (lowest to highest)", *SHOWN]
    rows = []
    for count in (2, 3):
        drawn = (set(rng.choice(labels, count, replace=False)) for _ in range(MODELS))
        columns = np.transpose([figures(each, known + unseen) for each in drawn])
        rows.append(
            [str(count), *(f"{c.mean():.2f} ({c.min():.2f} to {c.max():.2f})" for c in columns)]
        )
    print_table(heads, rows)


if __name__ == "__main__":
    main()
