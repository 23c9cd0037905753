"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlpParameters:
    """The normalisation of PLP features. Set by hand, and checked on the GRID corpus's talker 1."""

    floor_frames: int = 250  # the recent frames from which the background level is estimated
    floor_quantile: float = 0.15  # the quantile of their levels that is the background level
    max_energy_db: float = 35.0  # the energy feature is capped this far above the background
    mean_frames: int = 1000  # the time constant of the running cepstral mean
    prior_frames: int = 150  # the weight of the training mean in the running mean


PLP = PlpParameters()


@dataclass(frozen=True)
class AlignmentParameters:
    """Embedded re-estimation. Set by hand, and checked on the GRID corpus's talker 1."""

    margin_frames: int = 20  # of faint noise, added at each end of a tightly trimmed clip
    outlier_deviations: float = 8.0  # a clip that fits this much worse than the median is skipped
    initial_states: int = 4  # of each word, until its duration is known
    frames_per_state: float = 2.2  # sets a word's number of states from its median duration
    max_states: int = 13  # of a word
    min_states: int = 3  # of a word
    # The most Gaussians in a state, for each round.
    components_by_round: tuple[int, ...] = (1, 1, 1, 1, 1, 1, 1, 2, 3, 4)
    # The rounds in which the words' numbers of states are set.
    resize_rounds: tuple[int, int] = (3, 6)
    frames_per_component: int = 60  # the training frames that each Gaussian needs
    prior_frames: int = 20  # the weight of the pooled variance in each Gaussian's variance
    silence_stay: float = 0.95  # silence's self-transition probability


ALIGNMENT = AlignmentParameters()


@dataclass(frozen=True)
class TrainingParameters:
    """The final fit of both streams.

    Set by hand on development clips of the GRID corpus's talker 1, mixed with four recorded
    noises.
    """

    # Each clip gets one noisy copy with an SNR in each of these ranges.
    copy_snrs_db: tuple[tuple[int, int], ...] = (
        (30, 50),
        (20, 30),
        (10, 20),
        (5, 12),
        (0, 6),
        (-3, 3),
        (-8, 0),
    )
    min_copy_frames: int = 300_000  # a corpus with fewer is copied up to four times as often
    mmi_steps: int = 4  # of discriminative training
    mmi_frames: int = 200_000  # the most frames in each step
    trusted_frames_per_state: int = 150  # the video that gives the lips their full weight
    offset_clips: int = 12  # from which the offset between picture and sound is estimated
    faces_averaged: int = 40  # the most clips that contribute to the average face
    components: int = 16  # the most Gaussians in an audio state
    frames_per_component: int = 120  # the training frames that each Gaussian needs
    prior_frames: int = 20  # the weight of the pooled variance in each Gaussian's variance
    silence_components: int = 64  # the most Gaussians for silence
    min_visible_share: float = 0.5  # a video that shows the mouth for less of the time is skipped


TRAINING = TrainingParameters()
