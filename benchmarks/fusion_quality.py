"""Edge transfer and similarity on stills, flicker on videos, and accuracy on known scenes."""

import argparse
import csv
from itertools import product

import cv2
import numpy as np
from fusion_baseline import Selection

from fusenode import ImageFusion
from testbed.fusion_data import (
    FAULTS,
    FIXED_CAMERA_SETS,
    NOISE_SIGMAS,
    PAIRS,
    STILL_SETS,
    fuse_with_fault,
    known_scene,
    read_frames,
    read_pairs,
)
from testbed.fusion_metrics import (
    as_published,
    coverage,
    dark_margin,
    detail_error,
    flicker,
    grey,
    psnr_db,
    qabf,
    ssim,
)

PANS_PX = {"still": (0.0, 0.0), "panning": (2.3, 0.6)}
KNOWN_PICTURES = ("roadscene", "tno-stills", "m3svd-stairs", "m3svd-lake-pan")
SETTLING_FRAMES = 10
VIDEO_FRAMES = 100


def scores(pairs, pictures):
    each = [
        (qabf(*pair, fused), ssim(*pair, fused))
        for pair, fused in zip(pairs, pictures, strict=True)
    ]
    return "{:.3f}  {:.3f}".format(*np.mean(each, 0))


def stills():
    print(f"{'Stills':<41}Qabf   SSIM")
    for name in STILL_SETS:
        pairs = read_pairs(name)
        for method in "map", "select":
            pictures = (as_published(ImageFusion(method).update(*pair).image) for pair in pairs)
            print(f"  {name:<16}{method:<22}{scores(pairs, pictures)}")
        if name == "vifb":
            published_results(PAIRS / name, pairs)


def published_results(folder, pairs):
    """Scoring VIFB's own pictures checks the metrics against its own figures."""
    with (folder / "published-means.csv").open(encoding="utf-8") as file:
        means = {row["method"]: row for row in csv.DictReader(file)}
    for method in sorted((folder / "published-fused").iterdir()):
        theirs = "published as {Qabf}  {Ssim}".format(**means[method.name])
        print(f"  {folder.name:<16}{method.name:<22}{scores(pairs, read_frames(method))}  {theirs}")


def videos():
    print(f"{'Flicker, grey levels':<20}  MAP  selection  ratio  in colour")
    for name in FIXED_CAMERA_SETS:
        in_colour = read_pairs(name, VIDEO_FRAMES)
        pairs = [(grey(visible), grey(ir)) for visible, ir in in_colour]
        fusion, selection = ImageFusion(), Selection()
        ours = flicker(pairs, (fusion.update(*pair).image for pair in pairs))
        theirs = flicker(pairs, (selection.update(*pair).copy() for pair in pairs))
        colour, selected = (
            flicker(in_colour, (method.update(*pair).image for pair in in_colour))
            for method in (ImageFusion(), ImageFusion("select"))
        )
        print(f"  {name:<17}{ours:6.2f}{theirs:11.2f}{ours / theirs:7.2f}{colour / selected:11.2f}")


def known_scene_scores(frames):
    """(gain over averaging in dB, the same on the first frame, coverage of 90% intervals)."""
    fusion, average, gains, covered = ImageFusion(), ImageFusion("average"), [], []
    for scene, *sensors in frames:
        result = fusion.update(*sensors)
        error = detail_error(result.image, scene)
        gains.append(psnr_db(error) - psnr_db(detail_error(average.update(*sensors).image, scene)))
        covered.append(coverage(error, result.variance))
    return np.mean(gains[SETTLING_FRAMES:]), gains[0], np.mean(covered[SETTLING_FRAMES:])


def known_scenes():
    print(f"{'Known scenes':<22}gain dB (range)  first frame  coverage (range)")
    pictures = [grey(read_pairs(name, 1)[0][0]) for name in KNOWN_PICTURES]
    for camera, pan_px in PANS_PX.items():
        for sigmas in NOISE_SIGMAS:
            each = [known_scene_scores(known_scene(p, sigmas, pan_px=pan_px)) for p in pictures]
            gain, first, covered = np.transpose(each)
            gains = f"{gain.mean():4.1f} ({gain.min():.1f} to {gain.max():4.1f})"
            coverages = f"{covered.mean():.0%} ({covered.min():.0%} to {covered.max():.0%})"
            print(f"  {camera:<9}{sigmas!s:<11}{gains}{first.mean():11.1f}   {coverages}")


def faults():
    """The variance and the error on known scenes, when a sensor fails or is added."""
    pictures = [grey(read_pairs(name, 1)[0][0])[:360, :480] for name in KNOWN_PICTURES]
    scenes = [list(known_scene(picture, (12,) * 3, frames=16)) for picture in pictures]

    def report(name, results):
        errors = [detail_error(r.image, s[-1][0]) for r, s in zip(results, scenes, strict=True)]
        variance, squares, covered = np.mean(
            [
                (r.variance.mean(), np.mean(error**2), coverage(error, r.variance))
                for r, error in zip(results, errors, strict=True)
            ],
            0,
        )
        psnr = np.mean([psnr_db(error) for error in errors])
        print(f"  {name:<18}{variance:8.1f}{squares:15.1f}{psnr:7.1f}{covered:10.0%}")

    def with_all_sensors(frames):
        fusion = ImageFusion()
        return [fusion.update(*sensors) for _, *sensors in frames][-1]

    print(f"{'Fault':<20}variance  squared error   PSNR  coverage")
    for fault in FAULTS:
        report(fault, [fuse_with_fault([frame[:3] for frame in s], fault) for s in scenes])
    report("a third sensor", [with_all_sensors(frames) for frames in scenes])


def artefacts():
    """The dark margin round a warm body, and the brightness of limbs with a slow IR camera."""
    body = np.zeros((480, 640), np.float32)
    body[150:350, 300:350] = 1
    body, margins = cv2.GaussianBlur(body, (0, 0), 0.8), []
    for ground, clothes, warmth in product((40, 120, 200, 255), (0, -0.8), (60, 190)):
        pair = np.uint8(ground * (1 + clothes * body)), np.uint8(30 + warmth * body)
        profile = ImageFusion().update(*pair).image[200:300].mean(0)
        if profile[325] > profile[100]:  # Otherwise the body is drawn in its dark clothes.
            margins.append(dark_margin(profile, 300, 350))
    print(f"Margin round {len(margins)} bright bodies: {min(margins):.0%} to {max(margins):.0%}")
    pairs, legs = read_pairs("m3svd-night"), np.s_[300:480, 150:300]
    for period in 1, 3:
        fusion, levels = ImageFusion(), []
        for frame, (visible, ir) in enumerate(pairs):
            age = frame % period
            image = fusion.update(visible, pairs[frame - age][1], ir_age_s=age / 30).image
            levels.append(grey(image)[legs][grey(ir)[legs] > 200].mean())
        print(
            f"Warm limbs, IR every {period} frames: {min(levels[3:]):.0f} to {max(levels[3:]):.0f}"
        )


def main():
    parts = {"stills": stills, "videos": videos, "known": known_scenes}
    parts |= {"faults": faults, "artefacts": artefacts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
