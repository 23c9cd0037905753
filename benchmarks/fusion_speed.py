"""Time for one default `ImageFusion.update`, beside the selection baseline in the same run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import cv2
import numpy as np
from fusion_baseline import Selection

from fusenode import ImageFusion
from fusenode.capture.scene import Scene
from fusenode.imaging.calibration import Calibration, resizing
from testbed.fusion_metrics import grey

SIZES = ((640, 512), (1920, 1080), (3840, 2160))
IR_SIZE = (640, 512)
FRAMES = 6
ROUNDS = 8


def footage(size):
    """A few frames of the simulated rig, forth and back so that the loop has no cut."""
    scene, ir_scene = Scene(size), Scene(IR_SIZE)
    times_s = [2 + frame / 30 for frame in range(FRAMES)]
    colour = [(scene.visible(time_s), ir_scene.ir(time_s)) for time_s in times_s]
    heat = (cv2.normalize(scene.ir(t), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for t in times_s)
    plain = [(grey(visible), ir) for (visible, _), ir in zip(colour, heat, strict=True)]
    panning = [
        tuple(np.roll(picture, 3 * n, 1) for picture in pair) for n, pair in enumerate(plain)
    ]
    return (frames + frames[-2:0:-1] for frames in (plain, panning, colour))


def rolled_rig(size):
    roll = np.vstack([cv2.getRotationMatrix2D(np.divide(size, 2), 2, 0.95), (0, 0, 1)])
    return Calibration(roll @ resizing(IR_SIZE, size), size, IR_SIZE)


def times_ms(update, pairs):
    for pair in pairs:
        start = time.perf_counter()
        update(*pair)
        yield 1000 * (time.perf_counter() - start)


def starts():
    """A new process, from before its imports to its first fused frame."""
    script = "import numpy, fusenode; p = numpy.eye(512, 640, dtype='B'); "
    script += "fusenode.ImageFusion().update(p, p)"
    with tempfile.TemporaryDirectory() as cache:
        for name in "compiling", "from the cache":
            start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)
            print(f"First frame, {name}: {time.perf_counter() - start:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out 4K and the start-up times")
    parser.add_argument("--best", action="store_true", help="minima, for a busy machine")
    options = parser.parse_args()
    summary = np.min if options.best else np.median
    cv2.setNumThreads(1)
    for size in SIZES[:2] if options.quick else SIZES:
        plain, panning, colour = footage(size)
        cases = {
            "selection baseline": (Selection(), plain),
            "grey": (ImageFusion(), plain),
            "grey, panning": (ImageFusion(), panning),
            "grey, four sensors": (ImageFusion(), [(a, b, b, b) for a, b in plain]),
            "grey, two threads": (ImageFusion(threads=2), plain),
            "colour": (ImageFusion(), [(c[0], p[1]) for c, p in zip(colour, plain, strict=True)]),
            "colour, warped 16-bit IR": (ImageFusion(calibration=rolled_rig(size)), colour),
        }
        samples = {name: [] for name in cases}
        for _ in range(1 + ROUNDS):
            for name, (fusion, pairs) in cases.items():
                samples[name].append(list(times_ms(fusion.update, pairs * 2)))
        results = {name: summary(rounds[1:]) for name, rounds in samples.items()}
        print(f"{size[0]}x{size[1]}{'ms':>26}  ns/pixel  of baseline  of grey")
        for name, ms in results.items():
            print(
                f"  {name:<26}{ms:7.2f}{1e6 * ms / np.prod(size):10.2f}"
                f"{ms / results['selection baseline']:13.2f}{ms / results['grey']:9.2f}"
            )
    if not options.quick:
        starts()


if __name__ == "__main__":
    main()
