"""Falls before a fixed camera, leaving out one person at a time.

The first table labels whole clips. The second learns from timed labels, with everything else as
background, and looks for falls in each clip as a running node does. Intervals are 95% binomial
ones over clips. They are too narrow if the four people are not typical.
"""

import csv
import re
import tempfile
from pathlib import Path

from activity_data import FALLS, embedded_folder, held_out, revisions, splits
from measure import print_table
from scipy.stats import binomtest

from fusenode.activity.features.windows import BACKGROUND
from fusenode.recognizers.activity.backbones import load_backbones
from fusenode.recognizers.activity.evaluation import classify_by_modality


def count(outcomes):
    low, high = binomtest(int(sum(outcomes)), len(outcomes)).proportion_ci(method="wilson")
    return f"{sum(outcomes)} of {len(outcomes)} ({low:.0%} to {high:.0%})"


def whole_clips(clips):
    right, refused = {}, {}
    for training, own in held_out(clips):
        classifier = training.classifier
        for clip in own:
            sums = classifier.sum_clip_logits(clip.observations)
            for way, each in classify_by_modality(classifier, sums).items():
                best = classifier.labels[each.distribution.best]
                right.setdefault(way, []).append(bool(each.weights) and best == clip.label)
                refused.setdefault(way, []).append(each.label is None)
    rows = [[way, count(right[way]), count(refused[way])] for way in right]
    print_table(["", "Right by probability", "Don't know"], rows)


def write_timed_labels(folder):
    """The authors' times for a fall include lying on the floor afterwards."""
    lines = ["file,label,start_s,end_s"]
    with (FALLS / "actions.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            (folder / (name := Path(row["file"]).name)).symlink_to(FALLS / row["file"])
            lines.append(f"{name},{BACKGROUND},,")
            if found := re.match(r"Fall[^[]*\[([\d.]+) to ([\d.]+)", row["actions"]):
                lines.append(f"{name},fall,{found[1]},{found[2]}")
    (folder / "labels.csv").write_text("\n".join(lines))


def streams(backbones, clips):
    with tempfile.TemporaryDirectory() as folder:
        write_timed_labels(Path(folder))
        timed = embedded_folder(backbones, folder)
    at_any_time, in_a_final = {}, {}
    for (training, _), (_, own) in zip(held_out(timed), splits(clips), strict=True):
        for clip in own:
            falls = [h for h in revisions(training.classifier, [clip]) if h.label == "fall"]
            at_any_time.setdefault(clip.label, []).append(bool(falls))
            in_a_final.setdefault(clip.label, []).append(any(each.final for each in falls))
    rows = [[label, count(at_any_time[label]), count(in_a_final[label])] for label in in_a_final]
    print_table(["Clips of", "A fall in some revision", "A fall in a final hypothesis"], rows)


if __name__ == "__main__":
    both = load_backbones()
    falls = embedded_folder(both, FALLS)
    whole_clips(falls)
    streams(both, falls)
