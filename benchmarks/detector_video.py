"""How well, and how cheaply, the pretrained detector tracks people in video.

The live node is simulated, so that the results do not depend on the machine: a look's result comes
after the time that it takes on one core of the reference machine. The peer runs the same detector
on whole frames at 5 Hz. The M3SVD clips have no labels, so theirs are model-labelled: the sure
people of a full search of every 20th pair. With `--labels FOLDER`, those are kept and used again.
"""

import argparse
import math
import pickle
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from fusenode.objects.boxes import overlap
from fusenode.objects.detector.evidence import combine
from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.gaps import TrackedFrame, with_gaps_filled
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.parameters import LOOKS, WATCH
from fusenode.objects.detector.watcher import Watcher
from fusenode.recognizers.objects.detector_files import (
    FILE_EFFORT,
    Pairing,
    moments_of,
    read_pairs,
)
from testbed.fusion_data import PAIRS

RATE_HZ, PEER_HZ = 30, 5
LABELLED_EVERY, SURE, MIN_OVERLAP = 20, 0.75, 0.3
RIDER = "rgbt234-elecbike"
RIDER_STARTS = 5  # Each start gives other looks, which shows how much of a result is luck.


class CountingDetector(Detector):
    """`canvases` is the work of the last look."""

    canvases = 0

    def look_at(self, region, zoom, pictures):
        look = super().look_at(region, zoom, pictures)
        if pictures:
            self.canvases = len(pictures) * max(math.prod(look.size) / math.prod(LOOKS.canvas), 1)
        return look


def files_of(clip):
    return PAIRS / clip / "visible.mp4", Pairing(PAIRS / clip / "ir.mp4", align=clip == RIDER)


def moments_in(clip):
    file, pairing = files_of(clip)
    return moments_of(read_pairs(file, pairing), pairing)


def as_live(detector, moments):
    """Returns each frame's objects, and the share of a core that they took."""
    watcher, due, reports, cpu_s = Watcher(detector), None, [], 0
    for frame, moment in enumerate(moments):
        started_s = time.process_time()
        watcher.advance(moment)
        if watcher.task and due is None:
            due = frame + detector.canvases * WATCH.canvas_s * RATE_HZ
        if due is not None and frame >= due:
            watcher.collect()
            due = None
        reports.append(watcher.objects())
        cpu_s += time.process_time() - started_s
    return reports, cpu_s * RATE_HZ / len(reports)


def labels_and_peers(detector, clip):
    """For each labelled frame, the people; and what the peer shows then, for each picture."""
    labels, peers, passes_s, period = {}, {}, [], RATE_HZ // PEER_HZ
    for frame, moment in enumerate(moments_in(clip)):
        if frame and not frame % LABELLED_EVERY:
            labels[frame] = [each for each in detector.find(moment, 0.3) if each.label == "person"]
        # The peer's result is shown from one period after its frame until the next result.
        shown = range(frame + period, frame + 2 * period) if not frame % period else ()
        for later in (n for n in shown if not n % LABELLED_EVERY):
            for name in moment.pictures:
                started_s = time.process_time()
                found = combine(detector.votes(moment, detector.whole_view(moment, [name])))
                passes_s.append(time.process_time() - started_s)
                people = [e for e in found if e.label == "person" and e.probability >= 0.5]
                peers.setdefault(name, {})[later] = people
    return labels, peers, PEER_HZ * float(np.mean(passes_s))


def print_scores(title, labels, reports, cpu):
    hits = sure = false = 0
    for frame, people in labels.items():
        boxes = [each.box for each in reports[frame] if each.label == "person"]
        false += sum(all(overlap(box, p.box) < MIN_OVERLAP for p in people) for box in boxes)
        for person in (each for each in people if each.score >= SURE):
            best = max(boxes, key=lambda box, own=person.box: overlap(box, own), default=None)
            if is_hit := bool(best and overlap(best, person.box) >= MIN_OVERLAP):
                boxes.remove(best)
            hits, sure = hits + is_hit, sure + 1
    print(f"  {title:<28}{hits:4} of {sure} people, {false:2} false, {cpu:4.0%} of a core")


def print_tracks(reports):
    spans = {}
    for frame, found in enumerate(reports):
        for each in found:
            spans.setdefault((each.label, each.track), []).append(frame)
    print("  tracks:", ", ".join(f"{label} {s[0]}-{s[-1]}" for (label, _), s in spans.items()))


def as_file(detector, moments):
    """Returns each frame's objects, as `recognize` finds them."""
    watcher = Watcher(detector, effort=FILE_EFFORT)
    frames = (TrackedFrame(watcher.update(each), watcher.hidden, None) for each in moments)
    return [frame.objects for frame in with_gaps_filled(frames)]


def print_identity(title, reports):
    truth = np.loadtxt(PAIRS / RIDER / "visible-boxes.txt", delimiter=",")[-len(reports) :]
    shares = []
    for least in 0.1, 0.3, 0.5:
        frames = zip(reports, truth, strict=True)
        held = Counter(
            e.track for found, box in frames for e in found if overlap(e.box, box) > least
        )
        shares.append(f"{max(held.values(), default=0) / len(truth):.0%} at overlap {least}")
    print(f"{RIDER}, {title}: one track holds the rider for {', '.join(shares)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="from `fusenode train objects --pretrained`")
    parser.add_argument("clips", nargs="*", default=["m3svd-smoke", "m3svd-stairs", RIDER])
    parser.add_argument("--labels", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    detector = CountingDetector(DetectorModel.load(options.model))
    for clip in options.clips:
        if clip == RIDER:
            moments = list(moments_in(clip))
            for start in range(RIDER_STARTS):
                print_identity(f"live from frame {start}", as_live(detector, moments[start:])[0])
                print_identity(f"recognize from frame {start}", as_file(detector, moments[start:]))
            continue
        reports, cpu = as_live(detector, moments_in(clip))
        with tempfile.TemporaryDirectory() as scratch:
            (folder := options.labels or Path(scratch)).mkdir(exist_ok=True)
            if not (kept := folder / f"{clip}.pickle").exists():
                kept.write_bytes(pickle.dumps(labels_and_peers(detector, clip)))
            labels, peers, peer_cpu = pickle.loads(kept.read_bytes())
        print(clip)
        print_scores("fusenode", labels, reports, cpu)
        for name, found in peers.items():
            print_scores(f"whole {name} frames at 5 Hz", labels, found, peer_cpu)
        print_tracks(reports)


if __name__ == "__main__":
    main()
