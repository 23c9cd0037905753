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
    # The part of that distance which is not symmetric. Above this, it is not just a wide mouth.
    blocked_asymmetry: float = 4.0
    # A hand disturbs the features before it is detected, and after it has seemed to leave.
    doubtful_ns: int = 120_000_000
    new_appearance_ns: float = 2e9  # a change that lasts this long is new lighting or a new face
    # A DCT this close to the last one shows a repeated picture. Live ones differ by about 1, and
    # by over 0.1 in 99 of 100.
    repeat_distance: float = 0.02
    frozen_ns: int = 100_000_000  # a picture that is repeated for this long is frozen,
    live_ns: int = 500_000_000  # if no picture was repeated for this long before
    max_offset_ns: int = 70_000_000  # a picture further from an audio frame is not used for it
    min_step_ns: int = 24_000_000  # skips every second picture of a 50 or 60 Hz camera
    taper_share: float = 0.12  # of the crop at each edge, over which it is faded out


MOUTH_FEATURES = MouthParameters()


@dataclass(frozen=True)
class OffsetParameters:
    """The estimate of the offset between picture and sound. A frame is 10 ms.

    Set by hand on development clips of the GRID corpus's talker 1, clean and in babble.
    """

    max_frames: int = 32
    step_frames: int = 4  # between candidates; a picture lasts about as long
    memory_frames: int = 6000  # the time constant for forgetting, while a mouth is visible
    min_trust: float = 0.5  # that a lip model needs before its scores are used
    audio_floor: float = -8.0  # the lowest audio score of a state
    mean_frames: int = 300  # the time constant of each state's usual score
    correlated_frames: int = 6  # that count as one observation
    min_deviations: float = 2.0  # by which another offset's agreement must lead the current one's
    judging_frames: int = 100  # how often the correlations are compared
    min_peak_ratio: float = 1.5  # of the best offset's correlations; unrelated lips reached 1.4


OFFSET = OffsetParameters()


@dataclass(frozen=True)
class LipModelParameters:
    """The video stream's model. Set by hand, and checked on the GRID corpus's talker 1."""

    dimensions: int = 30  # that LDA keeps
    components: int = 3  # the most Gaussians in a state
    frames_per_component: int = 60  # the training frames that each Gaussian needs
    prior_frames: int = 50  # the weight of the pooled variance in each Gaussian's variance
    silence_components: int = 16  # the most Gaussians for silence


LIP_MODEL = LipModelParameters()
