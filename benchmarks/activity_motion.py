"""Classes that differ only in motion, by sight alone, on scenes that training never saw.

Intervals are 95%, from resampling whole groups.
"""

from collections import Counter
from itertools import takewhile

import numpy as np
from activity_data import (
    KNOWN,
    classify_clip,
    files_of,
    held_out,
    resamples,
    with_interval,
)
from measure import print_table

from fusenode.activity.features.extractor import StampedPicture, observe
from fusenode.activity.features.windows import VIDEO, Clip
from fusenode.recognizers.activity.backbones import load_backbones
from fusenode.recognizers.media import read_pictures

FRAME_NS, PAN_FRAMES, MAX_FRAMES, FOLDS = 10**8, 20, 60, 6
TASKS = (
    ["frozen", "still, panning", "still, panning, reversed"],
    ["frozen", "panning", "panning, reversed"],
    ["frozen", "panning", "playing, reversed"],
    ["frozen", "playing", "panning", "panning, reversed"],
)


def frames_of(file, most):
    early = takewhile(lambda each: each[0] < most * FRAME_NS, read_pictures(file.path))
    return list({stamp_ns // FRAME_NS: pixels for stamp_ns, pixels in early}.values())


def clips_of(backbones, file, versions):
    for label, frames in versions.items():
        pictures = (StampedPicture(n * FRAME_NS, frame) for n, frame in enumerate(frames))
        yield Clip(label, file.group, observe(backbones, pictures))


def staged(frames):
    """Crops of one scene. Many scenes have camera motion of their own."""
    playing = [frame[30:210, 40:280] for frame in frames]
    panning = [frame[30:210, 4 * n : 4 * n + 240] for n, frame in enumerate(frames)]
    still = [frames[0][30:210, 4 * n : 4 * n + 240] for n in range(len(frames))]
    moving = {"playing": playing, "panning": panning, "still, panning": still}
    backwards = {f"{label}, reversed": version[::-1] for label, version in moving.items()}
    return moving | backwards | {"frozen": [playing[len(frames) // 2]] * len(frames)}


def score(clips, folds=None):
    right, groups, shares = [], [], Counter()
    for training, unseen in held_out(clips, folds):
        classifier = training.classifier
        right += [
            classifier.labels[classify_clip(classifier, c).distribution.best] == c.label
            for c in unseen
        ]
        groups += [clip.group for clip in unseen]
        by_part = training.settings[VIDEO].shares
        shares[max(by_part, key=by_part.get)] += 1
    top_1 = with_interval(lambda rows: np.array(right)[rows].mean(), resamples(groups))
    return [str(len(right)), top_1, str(shares.most_common(1)[0][0])]


def main():
    backbones, files = load_backbones(audio="none"), files_of(*KNOWN)
    columns = ["Clips", "Top-1", "Features that counted most"]

    scenes = {file.group: file for file in files}.values()
    clips = [c for f in scenes for c in clips_of(backbones, f, staged(frames_of(f, PAN_FRAMES)))]
    rows = [["; ".join(t), *score([c for c in clips if c.label in t], FOLDS)] for t in TASKS]
    print_table(["Classes", *columns], rows)

    both_ways = []
    for file in scenes:
        frames = frames_of(file, MAX_FRAMES)
        both_ways += clips_of(backbones, file, {"forwards": frames, "backwards": frames[::-1]})
    rows = [["All ten activities in one model", *score(both_ways, FOLDS)]]
    print_table(["Forwards or backwards", *columns], rows)


if __name__ == "__main__":
    main()
