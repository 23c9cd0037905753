"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CompensationParameters:
    """Noise and channel compensation.

    All parameter objects in this file were set by hand on clips of the GRID corpus's talker 1
    other than the test clips, with CMU Sphinx's en-us acoustic model. A frame is 10 ms.
    """

    noise_frames: int = 250  # the recent frames from which the noise is estimated
    floor_quantile: float = 0.15  # the quantile of their levels that is the background level
    noise_db: float = 5.0  # frames this close to the background level are noise
    # The lowest variance of the noise, for each cepstral coefficient.
    min_noise_variance: tuple[float, ...] = (2.0, 8, 16, 25, 36, 45, 55, 60, 65, 65, 65, 65, 60)
    noise_variance_gain: float = 1.3  # multiplies the measured variance of the noise
    loud_db: float = 6.0  # frames this far above the background level belong to a burst
    pause_frames: int = 50  # the pause that ends a burst
    held_frames: int = 48  # how long a burst's start is delayed to estimate its channel
    burst_frames: int = 300  # the most frames used for that estimate
    peak_quantile: float = 0.9  # the quantile of a burst's energies that sets its gain
    # The zeroth cepstral coefficient of loud speech in the acoustic model.
    peak_energy: float = 20.0
    # The prior's standard deviations for h[1:], around the mean of earlier bursts.
    channel_deviations: tuple[float, ...] = (10.0, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6)
    frames_per_observation: int = 5  # correlated frames that count as one
    channel_memory_frames: int = 500  # the memory of the mean channel
    silence_odds: float = 7.0  # the prior of a silence state, relative to another state


COMPENSATION = CompensationParameters()


@dataclass(frozen=True)
class PhoneLoopParameters:
    """The model of speech that is not a command. Set by hand on the GRID clips."""

    acoustic_scale: float = 0.5  # scales log likelihoods, because frames are correlated
    phone_cost: float = 3.0  # for entering a phone
    frame_penalty: float = 1.0  # for the loop, which can fit an accent better than a command can
    score_floor: float = -15.0  # the lowest score of a state in one frame
    quiet_db: float = 5.0  # frames within this of the background level are quiet
    idle_frames: int = 150  # after this much quiet, the search drops all words to save time
    switch_cost: float = 8.0  # for moving between the general and the adapted model's loop
    silence_stay: float = 0.95  # the self-transition probability of a pause in the grammar


PHONE_LOOP = PhoneLoopParameters()


@dataclass(frozen=True)
class LearningParameters:
    """Which commands a model learns from, and how fast. Set by hand on the GRID clips."""

    memory_frames: int = 100_000  # the time constant, in frames of speech, for forgetting
    # Other speech is often mistaken for a command with fewer phones than this, and learning from
    # such mistakes would make them more frequent.
    min_phones: int = 6
    min_snr_db: float = 33.0  # of the command's loudest frame
    min_margin_per_frame: float = 0.1  # by which the command passed the decoder's tests
    min_confidence: float = 0.8  # the mean of the words, in a model that has a second pass
    min_word_confidence: float = 0.6  # a word with less is left out
    min_visible_share: float = 0.9  # of the speech frames must show the mouth, to learn the lips
    min_movement: float = 0.1  # a DCT value's standard deviation: about 0.2 in speech, 0.06 at rest
    kept_frames: int = 1200  # of recent features; a longer command is not learned from
    rest_frames: int = 20  # before a command, which show the room's noise and the resting lips
    level_memory: int = 10  # the number of commands over which the speech level is averaged
    copy_lead_in_frames: int = 64  # of noise alone, before a command's noisy copy
    copy_snrs_db: tuple[float, float] = (-2.0, 12.0)  # the range of that copy's SNR
    min_commands: int = 2  # learned before the adapted acoustic model is used


LEARNING = LearningParameters()


@dataclass(frozen=True)
class AdaptationParameters:
    """Adaptation to voices and lips. Set by hand on the GRID clips.

    The weight of each prior is given as the number of observed frames that would equal it.
    """

    lip_prior_frames: float = 40.0  # the weight of the broader class's mean in a state's mean
    # Added to a DCT value per squared frequency, relative to the mean variance.
    crop_variance: float = 0.0015
    lip_scale: float = 0.5  # scales the lips' log likelihoods
    min_lip_frames: int = 500  # of speech with video, before the lips are used
    full_information: float = 1.5  # nats per frame at which the lips get their full weight
    information_memory: int = 15  # the number of commands over which that is averaged
    mllr_prior_frames: float = 300.0  # the weight of the identity transform in MLLR
    mean_prior_frames: float = 8.0  # the weight of the transformed mean in MAP
    weight_prior_frames: float = 8.0  # the weight of the general mixture weights in MAP


ADAPTATION = AdaptationParameters()
