"""The tuned constants of the hierarchy."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Budget:
    """The effort of one search. It is set in counts, so results do not depend on CPU speed.

    The defaults were chosen by hand for pictures of 640x480; see `benchmarks/objects_speed.py`.
    """

    observations: int = 4000  # the most observations that may start a particle
    per_primitive: int = 4  # the observations at which each primitive starts one
    particles: int = 5000  # the particles kept in layer 1
    narrowing: float = 0.48  # each layer keeps this fraction of the particles of the one below
    iterations: int = 1  # rounds of resampling the top particles
    steps: int = 1  # Gauss-Newton steps for a particle of the upper layers
    regions: int = 5  # one region of the scene gets at most 1 / regions of the particles


class EdgeParameters(NamedTuple):
    """How edges are found and described.

    Chosen by hand, with no recorded fit; `benchmarks/objects_coil.py` measures them on COIL. Stored
    models depend on the gains, so changing one needs a new model version.
    """

    canny_low: int = 14  # Canny's lower gradient threshold
    canny_high: int = 28  # Canny's upper gradient threshold
    max_edges_per_pixel: float = 0.02  # beyond this density, the weakest edges are dropped
    min_area_pixels: int = 640 * 480  # a smaller picture is treated as a crop of one this large
    contrast_gain: float = 2.6  # the weight of the brightness profile in a descriptor
    brightness_gain: float = 2.0  # the weight of the mean brightness
    colour_gain: float = 42.0  # the weight of the chromaticity
    roughness_gain: float = 2.0  # the weight of the texture far from the edge
    colour_knee: float = 1.5  # weighted chromaticities above this are compressed


@dataclass(frozen=True)
class ColourParameters:
    """How the colours of an object are compared with a picture.

    Chosen by hand, with no recorded fit; `benchmarks/objects_coil.py` measures them on COIL.
    """

    sample_points: int = 32  # points sampled on the object, and as many around it
    stride_pixels: int = 4  # the picture is subsampled by this factor
    # The exposures at which each example is counted.
    brightness_factors: tuple[float, ...] = (0.75, 1.0, 1.3)
    background_odds: float = 4.0  # the prior odds against a pixel belonging to the object


@dataclass(frozen=True)
class HierarchyLearningParameters:
    """How primitives and compounds are learned and reused. Lengths are in network units.

    Chosen by hand, with no recorded fit; `benchmarks/objects_coil.py` measures them on COIL.
    """

    primitive_radius: float = 1.6  # descriptors within this distance form one primitive
    position_bin: float = 3.0  # the size of a bin of the co-occurrence histogram
    rotation_bin: float = 0.3  # the same for quaternion components; it halves with each layer
    neighbours: int = 4  # the nearest features with which one may be paired
    recurrence_bonus: float = 0.6  # how strongly recurring pairs are preferred to close ones
    min_spread: float = 0.8  # the smallest standard deviation of a child's position
    spread_per_distance: float = 0.04  # its growth with the child's distance from the parent
    # The effort spent on finding known compounds in a new view.
    reuse_budget: Budget = Budget(per_primitive=3, particles=2000, narrowing=0.5, regions=1)
    reuse_layers: tuple[int, ...] = (2, 3, 4, 5)  # the layers whose compounds a new view may reuse
    reuse_rarity: float = 8.0  # the same for all primitives, so that a weight measures only the fit
    reuse_max_misfit: float = 1.5  # the log likelihood that a reused part may lose per primitive
    # The fraction of a view's primitives that may come from reused parts.
    reuse_max_fraction: float = 0.5
    # The distance between two reused parts, as a fraction of the usual gap between points.
    reuse_min_gap: float = 0.6


class InferenceParameters(NamedTuple):
    """The potentials of the network. Lengths are in network units, and angles in radians.

    Chosen by hand, with no recorded fit; `benchmarks/objects_coil.py` measures them on COIL.
    Pictures and shapes use the same values.
    """

    # The standard deviation of a point's distance from the edge or surface.
    across_sigma: float = 2.0
    along_sigma: float = 5.0  # the standard deviation of its distance in any direction
    normal_sigma: float = 0.3  # the standard deviation of the angle between the normals
    # The standard deviation of a part's rotation relative to its parent.
    rotation_sigma: float = 0.08
    scale_sigma: float = 0.06  # the standard deviation of its log scale
    # Multiplies the pose's deviations while a particle climbs to its mode.
    search_slack: float = 2.5
    missing: float = -1.0  # the log potential of a primitive that is not found
    hidden: float = -3.0  # the log potential of a whole part that is not found
    part_layer: int = 3  # the layer of the smallest compounds that can shift on their own
    region_side: int = 80  # the side of the regions among which the particles are shared out
    clutter_samples: int = 256  # the observations from which rarity is estimated
    min_clutter_probability: float = 3e-4  # a floor, which bounds a primitive's rarity
    # The angles tried about a surface normal, which leaves that angle open.
    surface_rotations: int = 12
    # The fraction of its perfect evidence that a part needs to count as seen.
    seen_fraction: float = 0.12
    expected_factor: float = 0.75  # multiplies the threshold of an expected object


EDGES = EdgeParameters()
COLOURS = ColourParameters()
LEARNING = HierarchyLearningParameters()
INFERENCE = InferenceParameters()
