"""Thermal conditioning beside per-frame min-max normalising: cost, steadiness and palettes."""

import time

import cv2
import numpy as np

from fusenode.capture.scene import Scene
from fusenode.imaging.thermal import ThermalConditioner, ThermalSettings
from fusenode.imaging.thermal.palettes import COLOUR_PALETTES, colours
from testbed.fusion_data import PAIRS

ROUNDS = 30


def read(name, flags=cv2.IMREAD_UNCHANGED):
    return [cv2.imread(str(file), flags) for file in sorted((PAIRS / name / "ir").iterdir())]


def min_max(frame):
    return cv2.normalize(frame, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def conditioner(**settings):
    update = ThermalConditioner(ThermalSettings(**settings)).update
    return lambda frame: update(frame).image


def cost_ms(step, inputs):
    """The mean CPU time of a step, in the quietest round."""
    rounds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        for each in inputs:
            step(each)
        rounds.append((time.process_time() - start) / len(inputs))
    return 1e3 * min(rounds)


def costs():
    drive = read("raw-driving")
    drive = (drive + drive[-2:0:-1]) * 2  # there and back, so that it loops without a cut
    greys = [min_max(frame) for frame in drive]
    faulty = np.array(drive)
    faulty[:, 7::41, 5::37] = 16383
    cases = {
        "counts, min-max": (min_max, drive),
        "counts": (conditioner(), drive),
        "counts, 234 stuck pixels": (conditioner(), faulty),
        "counts, a masked clock": (conditioner(masks=[(8, 8, 220, 28)]), drive),
        "counts, repeated": (conditioner(), drive[:1] * 36),
        "8-bit grey": (conditioner(), greys),
        "8-bit grey as BGR": (conditioner(), [cv2.merge([grey] * 3) for grey in greys]),
        "ironbow": (conditioner(), [colours("ironbow")[grey] for grey in greys]),
        "rainbow": (conditioner(), [colours("rainbow")[grey] for grey in greys]),
    }
    print("CPU ms a frame at 640x512")
    for name, (step, frames) in cases.items():
        print(f"  {name:28}{cost_ms(step, frames):6.2f}")


def steadiness():
    lepton = read("raw-lepton-ffc")
    heated = np.array(lepton)
    heated[60:, 80:, :48] += 2000
    print("Mean level of the background: largest step between frames, and whole range")
    for clip, frames in {"Lepton clip": lepton, "a hot object added": heated}.items():
        for name, step in {"min-max": min_max, "fusenode": conditioner()}.items():
            levels = [step(frame)[:60].mean() for frame in frames]
            print(f"  {clip:20}{name:10}{np.abs(np.diff(levels)).max():6.1f}{np.ptp(levels):7.1f}")


def palettes():
    heats = read("vifb", cv2.IMREAD_GRAYSCALE)
    print(f"Mean error in levels on {len(heats)} pictures, JPEG quality 70")
    for palette in COLOUR_PALETTES:
        errors, recognised = [], 0
        for heat in heats:
            _, jpeg = cv2.imencode(".jpg", colours(palette)[heat], [cv2.IMWRITE_JPEG_QUALITY, 70])
            picture = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
            as_grey, auto, named = (
                conditioner(palette=name)(picture) for name in ("white-hot", "auto", palette)
            )
            errors.append([cv2.absdiff(image, heat).mean() for image in (as_grey, auto)])
            recognised += np.array_equal(auto, named)
        as_grey, auto = np.mean(errors, axis=0)
        print(f"  {palette:16}as grey {as_grey:5.1f}   auto {auto:4.1f}   recognised {recognised}")


def simulator():
    print("Simulator at 640x480: CPU ms to the first frame, and for each later one")
    times_s = np.arange(0.0, 30.0, 2.5)
    for sensor in ("visible", "ir"):
        start = time.process_time()
        draw = getattr(Scene(), sensor)
        draw(0.0)
        first_ms = 1e3 * (time.process_time() - start)
        print(f"  {sensor:10}{first_ms:6.0f}{cost_ms(draw, times_s):6.1f}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    costs()
    steadiness()
    palettes()
    simulator()
