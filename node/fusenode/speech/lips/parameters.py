"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FaceParameters:
    """Face detection and tracking. Set by hand, and checked on the GRID corpus's videos."""

    # How long a face is tracked before the detector must confirm it.
    redetect_ns: int = 4_000_000_000
    # With the same face at its last detection; below it, the face is lost.
    min_correlation: float = 0.75
    min_average_correlation: float = 0.5  # with the training clips' average face, to align to that
    tracking_iterations: int = 8  # of Lucas-Kanade, from one picture to the next
    alignment_iterations: int = 30  # of Lucas-Kanade, against the average face
    # The size of the picture's copy at each level of the search.
    areas_px: tuple[int, ...] = (120 * 90, 240 * 180, 480 * 360)
    rest_ns_per_px: int = 25_000  # the pause after a failed search, which limits the CPU load
    max_candidates: int = 4  # from a sparse search, around which it searches fully


FACE = FaceParameters()


@dataclass(frozen=True)
class MouthParameters:
    """The mouth's features. Set by hand, and checked on the GRID corpus's talker 1.

    The threshold for a covered mouth was chosen on one speaker, with drawn hands.
    """

    mean_memory_ns: float = 1e9  # the time constant of the running mean
    # A DCT further than this from the mean shows a covered mouth. Speech reached 11, and a hand
    # gave over 18.
    covered_distance: float = 14.0
    new_appearance_ns: float = 2e9  # a change that lasts this long is new lighting or a new face
    max_offset_ns: int = 70_000_000  # a picture further from an audio frame is not used for it
    min_step_ns: int = 24_000_000  # skips every second picture of a 50 or 60 Hz camera
    taper_share: float = 0.12  # of the crop at each edge, over which it is faded out


MOUTH_FEATURES = MouthParameters()


@dataclass(frozen=True)
class LipModelParameters:
    """The video stream's model. Set by hand, and checked on the GRID corpus's talker 1."""

    dimensions: int = 30  # that LDA keeps
    components: int = 3  # the most Gaussians in a state
    frames_per_component: int = 60  # the training frames that each Gaussian needs
    prior_frames: int = 50  # the weight of the pooled variance in each Gaussian's variance
    silence_components: int = 16  # the most Gaussians for silence


LIP_MODEL = LipModelParameters()
