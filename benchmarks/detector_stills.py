"""How well the pretrained detector finds people and cars in the MSRS pairs, with its defaults.

It pairs, aligns, fuses and searches as `fusenode recognize MODEL visible --ir ir` does, which takes
about 1.5 s a pair. With `--votes FOLDER`, each pair's votes are kept there and used again.
"""

import argparse
import itertools
import pickle
import tempfile
from pathlib import Path

import numpy as np

from fusenode.objects.boxes import overlap
from fusenode.objects.detector import evidence
from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.labels import family_of
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.parameters import EVIDENCE
from fusenode.recognizers.objects.detector_files import Pairing, moments_of, read_pairs
from fusenode.recognizers.objects.evaluation import average_precision
from testbed.fusion_data import MSRS_PARTS, PAIRS, read_msrs

CLASSES = {"person": 0, "car": 2}
KINDS = {"camera": "camera", "ir": "thermal", "fused": "fused"}
MIN_OVERLAP = 0.5
THERE_OVERLAP = 0.3  # A probability says that something is there, and not that its box is exact.


def votes_of(detector, name, folder):
    if not (kept := folder / f"{name}.pickle").exists():
        pairing = Pairing(PAIRS / "msrs" / "ir" / f"{name}.jpg")
        pairs = read_pairs(PAIRS / "msrs" / "visible" / f"{name}.jpg", pairing)
        kept.write_bytes(pickle.dumps(detector.search(next(moments_of(pairs, pairing)))))
    return pickle.loads(kept.read_bytes())


def true_boxes(scene, family):
    rows = scene.boxes[scene.boxes[:, 0] == CLASSES[family], 1:] * np.tile((640, 480), 2)
    return [(x - width / 2, y - height / 2, width, height) for x, y, width, height in rows]


def sightings(votes, family, pictures=KINDS):
    own = (v for v in votes if family_of(v.label) == family and v.picture in pictures)
    least = EVIDENCE.still_threshold
    return [e for e in evidence.combine(own) if evidence.still_score(e.probability) >= least]


def is_there(sighting, scene):
    truth = true_boxes(scene, family_of(sighting.label))
    return any(overlap(sighting.box, box) >= THERE_OVERLAP for box in truth)


def precision_of(searched, family, pictures):
    outcomes, present = [], 0
    for scene, votes in searched:
        present += len(truth := true_boxes(scene, family))
        for each in sightings(votes, family, pictures):
            best = max(truth, key=lambda box, each=each: overlap(box, each.box), default=None)
            if is_right := bool(best and overlap(best, each.box) >= MIN_OVERLAP):
                truth.remove(best)
            outcomes.append((each.probability, is_right))
    return 100 * average_precision([right for _, right in sorted(outcomes, reverse=True)], present)


def print_calibration(searched):
    outcomes = np.array(
        [
            (evidence.still_score(each.probability), is_there(each, scene))
            for scene, votes in searched
            for family in CLASSES
            for each in sightings(votes, family)
        ]
    )
    print("\nScore        Objects  Mean score  Labelled there")
    edges = EVIDENCE.still_threshold, 0.3, 0.5, 0.7, 0.9, 1.01
    for low, high in itertools.pairwise(edges):
        own = outcomes[(outcomes[:, 0] >= low) & (outcomes[:, 0] < high)]
        score, there = own.mean(0)
        print(f"{low:<4} to {min(high, 1):<5}{len(own):8}{score:12.2f}{there:16.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="from `fusenode train objects --pretrained`")
    parser.add_argument("--part", choices=MSRS_PARTS, default="development")
    parser.add_argument("--votes", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    detector, scenes = Detector(DetectorModel.load(options.model)), read_msrs(options.part)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.votes or Path(scratch)).mkdir(exist_ok=True)
        searched = [(scene, votes_of(detector, scene.name, folder)) for scene in scenes]
    night = [each for each in searched if each[0].name.endswith("N")]
    print(f"{f'{len(scenes)} pairs':<18}  People   Night    Cars")
    for pictures in (["camera"], ["ir"], ["fused"], ["camera", "ir"], list(KINDS)):
        columns = (searched, "person"), (night, "person"), (searched, "car")
        row = "".join(f"{precision_of(*column, pictures):8.1f}" for column in columns)
        print(f"{', '.join(pictures):<18}{row}")
    print_calibration(searched)


if __name__ == "__main__":
    main()
