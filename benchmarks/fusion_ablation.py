"""What each part of the method contributes, by switching off one part at a time."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from fusenode import ImageFusion
from fusenode.imaging.fusion import pyramid
from fusenode.imaging.fusion.estimation import estimator, warm_bodies
from fusenode.imaging.fusion.estimation.estimator import SceneEstimator
from fusenode.imaging.fusion.estimation.temporal_filter import TemporalFilter
from fusenode.imaging.fusion.parameters import FUSION
from testbed import fusion_metrics as metrics
from testbed.fusion_data import known_scene, read_pairs


def after_measuring(change):
    """Applies `change` to every level, between its moments and its weights."""
    measure = SceneEstimator._measure

    def measure_and_change(self):
        measure(self)
        for level in self._levels:
            change(level)

    return patch.object(SceneEstimator, "_measure", measure_and_change)


def drop_covariance(level):
    """Uncorrelated sensors have nothing to combine, so the leader is used alone."""
    level.moments[:, pyramid.PRODUCT, 1] = 0


def drop_votes(level):
    """The lead then depends only on each sensor's signal in the cell itself."""
    level.moments[:, pyramid.SALIENCE] = 0
    level.for_finer = level.for_finer[:0]


def average_base(levels, trusts, glare_dimming, fused):
    fused[:] = levels.mean(0)
    pyramid.repeat_edges(fused)


VARIANTS = {
    "whole method": ("map", nullcontext()),
    "no temporal filter": ("map", patch.object(TemporalFilter, "update")),
    "no prior at all (ML)": ("ml", nullcontext()),
    "no ML weights": ("map", after_measuring(drop_covariance)),
    "no salience vote": ("map", after_measuring(drop_votes)),
    "no base rules": ("map", patch.object(estimator, "blend_base", average_base)),
    "no warm bodies": ("map", patch.object(warm_bodies, "FUSION", FUSION._replace(min_warmth=1e6))),
    "selection": ("select", nullcontext()),
    "average": ("average", nullcontext()),
}


def row(name, method):
    def fused(frames):
        fusion = ImageFusion(method)
        return [fusion.update(*sensors).image for sensors in frames]

    stills = read_pairs("roadscene", 10)
    pictures = [(*pair, metrics.as_published(fused([pair])[0])) for pair in stills]
    qabf, ssim = np.mean([(metrics.qabf(*p), metrics.ssim(*p)) for p in pictures], 0)
    clip = [tuple(map(metrics.grey, pair)) for pair in read_pairs("tno-nato-camp", 16)]
    scenes, *sensors = zip(*known_scene(metrics.grey(stills[0][0]), (12, 12)), strict=True)
    images = fused(zip(*sensors, strict=True))
    first, last = (metrics.psnr_db(metrics.detail_error(images[n], scenes[n])) for n in (0, -1))
    body = np.zeros((480, 640), np.uint8)
    body[150:350, 300:350] = 1
    profile = fused([(120 - 100 * body, 60 + 160 * body)])[0][200:300].mean(0)
    margin, flicker = metrics.dark_margin(profile, 300, 350), metrics.flicker(clip, fused(clip))
    print(f"{name:<22}{qabf:6.3f}{ssim:7.3f}{flicker:9.2f}{first:10.1f}{last:9.1f}{margin:8.0%}")


def main():
    ImageFusion().warm_up()  # The kernels must be compiled with the true constants.
    print(f"{'':<22}  Qabf   SSIM  Flicker  First dB  Last dB  Margin")
    for name, (method, switched_off) in VARIANTS.items():
        with switched_off:
            row(name, method)


if __name__ == "__main__":
    main()
