"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MixtureParameters:
    """How Gaussian mixtures are fitted. Set by hand, and checked on the GRID corpus's talker 1."""

    mmi_scale: float = 0.6  # flattens the posteriors in MMI training, so that near misses count
    max_frames: int = 40_000  # used for one state; silence has far more than it needs
    mmi_smoothing: float = 2.5  # extended Baum-Welch's D, per frame of denominator occupancy
    mmi_min_smoothing: int = 10  # added to D
    mmi_variance_floor: float = 0.7  # relative to the variance before the step
    variance_floor: float = 0.05  # relative to the pooled variance
    split_offset: float = 0.2  # how far the halves of a split Gaussian move, in standard deviations
    em_iterations: int = 6  # after each split


MIXTURES = MixtureParameters()
