"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class DecoderParameters:
    """Endpointing and confidence, for both kinds of model.

    They were set by hand on development clips of the GRID corpus's talker 1. Scores are natural
    log likelihood ratios, and a frame is 10 ms.
    """

    end_frames: int = 24  # the pause that ends a sentence
    open_end_frames: int = 40  # the pause that ends a sentence which could continue
    give_up_frames: int = 100  # the pause that ends an unfinished sentence
    max_frames: int = 3000  # a longer utterance is abandoned
    partial_lead: float = 25.0  # the lead over the background that a partial hypothesis needs
    stable_margin: float = 60.0  # a word is stable once all paths within this margin have it
    edge_frames: int = 14  # a sentence's faint start and end, which need to give no evidence
    posterior_scale: float = 0.12  # scales scores for confidences, because frames are correlated
    quiet_frames: int = 15  # the quiet that must separate other sound from a command
    # The cost of continuing a complete sentence. It keeps a breath from becoming a word.
    extra_word_cost: float = 30.0


DECODER = DecoderParameters()


@dataclass(frozen=True)
class ScoreLimits:
    """How the scores of the two streams are limited and scaled.

    They were set by hand on the same clips, mixed with four recorded noises.
    """

    other_sound: float = -6.0  # the background's score for a frame, relative to the best state
    audio_floor: float = -12.0  # the lowest audio score, which limits the cost of a click
    # The score of lips unrelated to the voice, relative to the best state.
    other_movement: float = -4.6
    lip_floor: float = -12.0  # the lowest lip score, which limits the cost of a passing hand
    lips_alone_gain: float = 1.5  # scales the lips' scores when there is no audio
    peak_decay_db: float = 0.1  # how much the remembered speech level falls in each frame
    expected_level_drop_db: int = 10  # how much softer than in training speech is assumed to be


LIMITS = ScoreLimits()


@dataclass(frozen=True)
class SynchronyParameters:
    """The test that a voice goes with the lips. Set by hand on the same clips, in babble."""

    kept_frames: int = 1000  # of a longer sentence, only the end is tested
    margin_frames: int = 20  # of the pause on either side of the sentence
    shifts: int = 10  # that are compared with the true timing
    min_shift_frames: int = 20
    jitter_frames: int = 6  # by which the pictures of one command may be early or late
    # Scales the limit on conflict where the audio alone accepts no command, and so is less sure.
    unsure_tolerance: float = 1.3
    stay: float = 0.6  # the self-transition probability of every state


SYNCHRONY = SynchronyParameters()


@dataclass(frozen=True)
class LipsDecideParameters:
    """When a command that was read from the lips skips the second pass. Set on the same clips."""

    max_snr_db: float = 27.0  # of its loudest frame, which is about 15 dB above the mean SNR
    lead_per_frame: float = 0.15  # that it needs over "no command", at a strictness of 1


LIPS_DECIDE = LipsDecideParameters()


class ModelParameters(NamedTuple):
    """The values that differ between word models and phone models.

    Both sets were chosen on development clips of the GRID corpus's talker 1. Each required lead
    is given at the two `snrs_db`, and is interpolated between them.
    """

    snrs_db: tuple[float, float]  # of the utterance's loudest frame
    lead_per_frame: tuple[float, float]  # that a command needs over "no command"
    # The lead that it needs over any unfinished sentence, for each state of its last word.
    lead_per_last_state: tuple[float, float]
    audio_weights_by_snr_db: dict[float, float]  # the audio's weight against the lips
    min_synchrony: float  # that a command needs if it relies on the lips; see `Synchrony`
    max_conflict: float  # that such a command may have with what the audio alone hears
    # The audio weight below which the best sentences are rescored, and the synchrony at which the
    # lips then keep their full weight; see `Synchrony.rescored`.
    rescoring: tuple[float, float]
    beam: float  # paths this far below the best are dropped
    block_frames: int  # frames processed together, whatever the size of the caller's chunks


WORD_MODEL = ModelParameters(
    snrs_db=(12.0, 25.0),
    lead_per_frame=(0.85, 1.8),
    lead_per_last_state=(0.5, 4.5),
    audio_weights_by_snr_db={5.0: 0.3, 30.0: 0.68},
    min_synchrony=12.0,
    max_conflict=38.0,
    rescoring=(0.0, 0.0),
    beam=150.0,
    block_frames=4,
)
PHONE_MODEL = ModelParameters(
    snrs_db=(25.0, 42.0),
    lead_per_frame=(0.15, 0.4),
    lead_per_last_state=(0.0, 1.5),
    audio_weights_by_snr_db={17.0: 0.33, 22.0: 0.55, 28.0: 0.65, 45.0: 0.9},
    min_synchrony=13.0,
    max_conflict=27.0,
    rescoring=(0.44, 16.0),
    beam=90.0,
    block_frames=8,
)
# A stored phone model that names no weights was built with these.
FIRST_PHONE_WEIGHTS = {15.0: 0.45, 28.0: 0.65, 45.0: 0.9}
