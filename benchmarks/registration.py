"""How well, how often and how fast rigs are aligned, and whether any is aligned wrongly.

python benchmarks/registration.py [--only PART]... [--overlays FOLDER]
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import csv
from pathlib import Path

import cv2
import numpy as np
from measure import timed

from fusenode.capture.scene import Scene
from fusenode.imaging.calibration import resizing, size_of
from fusenode.imaging.registration import Aligner, RegistrationError, calibrate
from fusenode.imaging.registration.geometry import Overlap, centre_of, similarity
from fusenode.imaging.registration.overlay import draw_overlay
from testbed.fusion_data import PAIRS, read_pairs

# Each set, and the step between the frames that are taken from it.
REGISTERED = {
    "vifb": 1,
    "roadscene": 1,
    "tno-stills": 1,
    "tno-nato-camp": 16,
    "m3svd-night": 10,
    "m3svd-stairs": 100,
    "m3svd-smoke": 150,
    "m3svd-lake-pan": 300,
}
CORES = ((160, 120), (256, 192), (384, 288))
WRONG = 0.03  # Of the overlap's extent. The sets' own alignment is out by up to half of this.


def attempt(visible, ir):
    try:
        return calibrate([(visible, ir)])
    except RegistrationError:
        return None


def registered():
    for name, step in REGISTERED.items():
        for visible, ir in read_pairs(name)[::step]:
            yield name, visible, ir


def random_core(ir, random):
    """A view of `ir` by another core, and the mapping from its pixels to those of `ir`."""
    size = CORES[random.integers(len(CORES))]
    step = min(np.divide(size_of(ir), size)) / random.uniform(1, 1.6)
    slack = (size_of(ir) - step * np.array(size)) / 2
    centre = centre_of(size_of(ir)) + random.uniform(-0.7, 0.7, 2) * slack
    roll_deg = random.uniform(-12, 12) + random.choice([0, 90, 180], p=[0.7, 0.1, 0.2])
    core_to_ir = similarity(centre_of(size), centre, step, roll_deg, random.random() < 0.25)
    blurred = cv2.GaussianBlur(ir, (0, 0), step / 2)
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    return cv2.warpPerspective(blurred, core_to_ir, size, flags=flags), core_to_ir


def reference():
    """Median error in IR pixels against the authors' hand alignment, from one pair."""
    name = "roadscene-unregistered"
    with (PAIRS / name / "ir-to-visible.csv").open() as file:
        truths = [np.array(row[2:11], float).reshape(3, 3) for row in list(csv.reader(file))[1:]]
    for size in ((640, 512), (160, 128)):
        errors, slowest_s = [], 0
        for (visible, ir), truth in zip(read_pairs(name), truths, strict=True):
            small = cv2.resize(ir, size, interpolation=cv2.INTER_AREA)
            found, seconds = timed(attempt, visible, small)
            overlap = Overlap(truth @ resizing(size, size_of(ir)), size_of(visible), size)
            errors.append(overlap.errors_px(found.ir_to_visible) if found else [np.inf])
            slowest_s = max(slowest_s, seconds)
        each = " ".join(f"{np.median(pair):.2f}" for pair in errors)
        overall = np.median(np.concatenate(errors))
        print(f"  IR {size}: {overall:.2f} (each pair: {each}), in at most {slowest_s:.1f} s")


def unreferenced(overlays):
    """Real rigs with no reference: judge the overlays."""
    for name in ("metu-unregistered", "raw-flir-pairs"):
        folder = PAIRS / name
        for path in sorted((folder / "ir").iterdir()):
            visible = cv2.imread(str(folder / "visible" / path.name))
            ir = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            found, seconds = timed(attempt, visible, ir)
            verdict = f"confidence {found.confidence:.2f}" if found else "refused"
            print(f"  {name}/{path.stem}: {verdict}, {seconds:.1f} s")
            if found and overlays:
                overlays.mkdir(parents=True, exist_ok=True)
                picture = draw_overlay(visible, ir, found)
                cv2.imwrite(str(overlays / f"{name}-{path.stem}.png"), picture)


def simulated():
    """Random cores on the simulator, whose mapping is exact."""
    random, errors = np.random.default_rng(0), []
    for seed in range(12):
        scene = Scene((960, 720), seed)
        ir, truth = random_core(scene.ir(2.0 * seed), random)
        if found := attempt(scene.visible(2.0 * seed), ir):
            overlap = Overlap(truth, (960, 720), size_of(ir))
            errors.append(np.median(overlap.errors_px(found.ir_to_visible)))
    print(
        f"  {len(errors)} of 12 aligned; {np.median(errors):.2f} IR px, at worst {max(errors):.2f}"
    )


def warped():
    """Registered pairs through random cores: smaller, rolled, turned and mirrored."""
    random, outcomes = np.random.default_rng(1), {}
    for name, visible, ir in registered():
        core, truth = random_core(ir, random)
        found, outcome = attempt(visible, core), "refused"
        if found:
            distance = Overlap(truth, size_of(visible), size_of(core)).distance(found.ir_to_visible)
            outcome = "right" if distance < WRONG else "wrong"
        outcomes.setdefault("vifb" if name == "vifb" else "other sets", []).append(outcome)
    for name, seen in outcomes.items():
        print(
            f"  {name}:", ", ".join(f"{seen.count(o)} {o}" for o in ("right", "refused", "wrong"))
        )


def mismatched():
    """The visible picture of one road scene with the IR of another."""
    pairs, random = read_pairs("roadscene"), np.random.default_rng(2)
    results = [
        timed(attempt, visible, ir)
        for (visible, _), (_, other) in zip(pairs[::2], pairs[1::2], strict=True)
        for ir in (other, random_core(other, random)[0])
    ]
    accepted = sum(found is not None for found, _ in results)
    median_s = np.median([seconds for _, seconds in results])
    print(f"  {accepted} of {len(results)} accepted; a refusal takes {median_s:.1f} s")


def undisturbed():
    """Registered pairs given to a new aligner."""
    results = [timed(Aligner().update, *pair) for _, *pair in registered()]
    changed = sum(found is not None for found, _ in results)
    median_ms, worst_ms = np.percentile([1e3 * seconds for _, seconds in results], (50, 100))
    print(f"  {changed} of {len(results)} changed; {median_ms:.0f} ms, at worst {worst_ms:.0f}")


def running():
    """The aligner's CPU time for each update of 1920x1080 with 640x512, once it has settled."""
    (visible, ir), _, (_, unrelated), _ = read_pairs("metu-unregistered")
    pans = [np.roll(visible, 120 * shift, axis=1) for shift in range(16)]
    for label, pictures, thermal, count in (
        ("aligned", [visible], ir, 20),
        ("fruitless, still scene", [visible], unrelated, 192),
        ("fruitless, moving scene", pans, unrelated, 96),
    ):
        aligner = Aligner()
        frames = (pictures[index % len(pictures)] for index in range(2 * count))
        seconds = [timed(aligner.update, frame, thermal)[1] for frame in frames]
        print(f"  {label}: {1e3 * np.mean(seconds[count:]):.0f} ms ({aligner.status})")


PARTS = (reference, unreferenced, simulated, warped, mismatched, undisturbed, running)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[part.__name__ for part in PARTS])
    parser.add_argument("--overlays", type=Path, help="a folder for the overlay pictures")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for part in PARTS:
        if not arguments.only or part.__name__ in arguments.only:
            print(f"{part.__name__}: {part.__doc__}", flush=True)
            part(arguments.overlays) if part is unreferenced else part()


if __name__ == "__main__":
    main()
