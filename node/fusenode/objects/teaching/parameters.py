"""The tuned constants of teaching from pictures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TeachingParameters:
    """How example pictures are segmented and turned into views.

    Chosen by reasoning, with no recorded fit. The benchmarks use them on COIL and LINEMOD-Occluded.
    """

    background_tolerance: int = 14  # grey levels by which a plain background may vary
    min_plain_border: float = 0.5  # the fraction of the border that must have one colour
    # The probability above which a pixel in a box is the object's.
    object_colour_probability: float = 0.6
    min_mask_fraction: float = 0.15  # a mask that fills less of its box is replaced by the box
    max_primitives: int = 128  # the most primitives for each view
    min_primitives: int = 16  # a picture with fewer edge points is left out
    max_object_side: int = 160  # the size in network units; pictures of larger objects are shrunk
    # The views are learned in this many interleaved rounds, in this order.
    round_order: tuple[int, ...] = (0, 2, 1, 3)
    # The quantile of the backgrounds' best scores, which sets a threshold.
    background_quantile: float = 0.98
    threshold_margin: float = 1.05  # multiplies that score
    lesson_views: int = 24  # about the most that one lesson collects
    # Grey levels by which a new view must differ from all the others.
    lesson_min_change: float = 4.0


TEACHING = TeachingParameters()
