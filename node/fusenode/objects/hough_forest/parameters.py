"""The tuned constants of the Hough forest."""

from dataclasses import dataclass
from typing import NamedTuple


class TreeParameters(NamedTuple):
    """How one tree is grown.

    Chosen on the training frames of LINEMOD-Occluded, with `benchmarks/objects_desk.py --folds`.
    """

    test_pool: int = 1 << 14  # the random tests that a tree chooses from
    tests_per_node: int = 32  # the tests that are tried at each node
    samples_per_test: int = 160  # the samples on which each test is scored
    min_samples_to_split: int = 6  # a node with fewer is a leaf
    # The fraction of the tests that read one cell instead of a difference.
    single_cell_fraction: float = 0.6
    # The fraction of the nodes with mixed labels that split by position in the box.
    fine_class_fraction: float = 0.25


@dataclass(frozen=True)
class ForestTrainingParameters:
    """How training frames are selected, augmented and sampled.

    Chosen on the training frames of LINEMOD-Occluded, with `benchmarks/objects_desk.py --folds`.
    """

    min_box_positions: int = 4  # a label needs this many distinct boxes to get a forest
    # A box that fills more than this fraction of its frame is not counted.
    max_box_fraction: float = 0.5
    max_frames: int = 72  # further frames are not used, unless a label would have none
    trees: int = 32  # the number of trees in one forest
    augmented_frames: int = 72  # the number of variations made from the training frames
    # An augmented frame's largest width and height, in network units.
    max_augmented_size: tuple[int, int] = (640, 480)
    pasted_objects: int = 4  # the objects added to each augmented frame
    rotation_sigma_deg: int = 8  # the standard deviation of the random rotation
    zoom_sigma: float = 0.15  # the standard deviation of the log of the random zoom
    brightness_sigma: float = 0.25  # the standard deviation of the log of the random brightness
    # The standard deviation of the log of each colour channel's random gain.
    tint_sigma: float = 0.02
    samples_per_label: int = 3000  # the object cells for each label that grow one tree
    min_samples: int = 8000  # the fewest object cells that grow one tree
    # 0 samples all object cells equally, and 1 samples all labels equally.
    size_balance: float = 0.7
    background_ratio: float = 1.5  # background samples for each object sample
    # A leaf whose votes scatter by this fraction of the object counts half.
    half_weight_scatter: float = 0.2
    max_peak_ratio: int = 25  # the largest trusted ratio of object peaks to background peaks
    calibration_frames: int = 24  # the frames on which the votes are normalised


@dataclass(frozen=True)
class VotingParameters:
    """How votes become peaks.

    Chosen on the training frames of LINEMOD-Occluded, with `benchmarks/objects_desk.py --folds`.
    `surround_weight` was also checked on object-free scenes other than the benchmark's.
    """

    min_vote_weight: float = 0.05  # leaves with less do not vote
    vote_sigma: float = 0.12  # the blur of the votes, as a fraction of the object's side
    # The weight of the wider Gaussian; it is above 1, so that the edge of a large area of votes is
    # no peak.
    surround_weight: float = 1.5
    weak_peaks: int = 4  # the peaks taken for each label and scale, however weak they are
    max_peaks: int = 64  # the most peaks for each label and scale
    strong_peak: float = 0.5  # the strength that the further peaks need
    # No other peak is taken within this distance around a peak, as a fraction of the object's side.
    suppression_radius: float = 0.7
    min_strength: float = 0.35  # weaker peaks are not examined
    duplicate_coverage: float = 0.3  # a peak is dropped if a stronger one covers this much of it
    merge_overlap: float = 0.35  # boxes that overlap a peak's by more are averaged with it


TREES = TreeParameters()
FOREST_TRAINING = ForestTrainingParameters()
VOTING = VotingParameters()
