"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class EndpointParameters:
    """Where an utterance begins and ends. A frame is 10 ms.

    They were set by hand on the development part of `benchmarks/speech_commands.py`.
    """

    end_frames: int = 30  # the pause that ends an utterance
    # A sentence of this many words takes long to judge, so that begins after a shorter pause.
    early_words: int = 3
    early_frames: int = 14
    open_end_frames: int = 45  # the pause that ends a sentence which could continue
    join_frames: int = 60  # speech after a shorter pause continues a rejected utterance
    give_up_frames: int = 100  # the pause that ends an unfinished sentence
    context_frames: int = 150  # of a rejected utterance, heard again with what continues it
    margin_frames: int = 25  # heard before and after an utterance
    max_frames: int = 2000  # a longer utterance is not a command
    background_frames: int = 400  # before an utterance, from which the background is measured
    lead_in_frames: int = 50  # before that margin, with which its level is compared
    talk_frames: int = 200  # before that margin, in which a quieter talker is looked for
    talk_range_db: float = 10.0  # the level of talk varies by more than this, and most noise less
    floor_quantile: float = 0.15  # of the recent levels, which is the level of steady noise
    above_floor_db: float = 8.0  # a voice is at least this far above that level
    near_db: float = 8.0  # sound this close to an utterance's peak is always part of it
    range_db: float = 30.0  # and sound this far below the peak never is
    spotting_period_frames: int = 120  # between searches of long speech for always-heard phrases
    spotting_frames: int = 260  # the length of each of those searches


ENDPOINT = EndpointParameters()


@dataclass(frozen=True)
class GateParameters:
    """When sound is too steady to hold speech. They were set by hand. A block is 80 ms."""

    steady_blocks: int = 20  # longer than the pause that ends an unfinished sentence
    steady_db: float = 4.0  # the levels of that many blocks differ by less than this
    lead_in_blocks: int = 4  # before a change of level, which may hold a faint first phone


GATE = GateParameters()


@dataclass(frozen=True)
class SearchParameters:
    """The search of Whisper's output. Set by hand on the same data; scores are natural logs."""

    width: int = 4  # the transcripts that are continued, besides the first pass's proposals
    beam: float = 6.0  # a transcript this far below the best one is dropped
    free_beam: float = 20.0  # and so is one this far below the free transcript
    proposals: int = 4  # the most sentences taken from the first pass
    proposal_beam: float = 20.0  # one is given up this far below a sentence that has ended
    max_marks: int = 2  # tokens of punctuation or space in a row
    letter_reward: float = 1.5  # for each letter of a proposal that a transcript has covered
    tokens_per_s: float = 10.0  # more than anybody says; it ends a transcript that repeats itself
    context_words: int = 2  # that must fit, to take an always-heard phrase for part of a command


SEARCH = SearchParameters()


@dataclass(frozen=True)
class RivalParameters:
    """The near misses with which a sentence is compared. Set by hand on the same data."""

    tokens: int = 8  # Whisper's likeliest at each place
    min_score: float = -5.0  # that Whisper must give a rival, against the sentence
    max_score: float = 3.0  # without the prompt, any more shows only that the command is unusual
    short_word_letters: int = 4
    count: int = 8  # the most rivals that the HMMs score
    other_sound: float = -2.0  # the HMMs' score for a frame outside the words, unless it is silent
    # A rival's lead is the sum of both passes' log ratios, with these weights.
    whisper_weight: float = 0.5
    hmm_weight: float = 0.1
    frication_lead: float = 4.0  # is added if the sound ends in its fricative, and not in a stop
    trust_over_talk: float = 0.6  # scales the lead if a quieter talker is heard too
    chance_lead: float = 0.8  # is taken off it for each e-fold of the sentence's words
    overruling_lead: float = 2.6  # halves the sentence's probability
    steepness: float = 3.0  # the log odds for each unit of lead beyond that


RIVALS = RivalParameters()


@dataclass(frozen=True)
class FricationParameters:
    """The noise of a fricative after the last vowel. Set by hand on the same data."""

    lowest_hz: int = 2500  # voicing and its echo are weak above this
    vowel_db: float = 18.0  # the last vowel ends where the level falls this far below the peak
    frames: int = 8  # after the vowel, for which the noise must last
    onset_frames: int = 3
    max_fall_db: float = 5.0  # from the level of those first frames; an echo falls further
    above_floor_db: float = 15.0
    floor_quantile: float = 0.1


FRICATION = FricationParameters()


class Evidence(NamedTuple):
    """The terms of the logistic regression in `confidence`, or their weights."""

    constant: float
    clarity: float  # the level above the noise; in clear sound, any doubt counts for more
    over_talk: float  # whether a quieter talker was hidden from Whisper, which makes it less sure
    hmm_lead: float  # the HMMs' log likelihood ratio against other sound
    surprise: float  # Whisper's negative log probability of the sentence, for its length
    no_speech: float  # its probability, without the prompt, that nothing was said
    other_word: float  # and that a word of a rival was
    rival: float  # the best rival's lead
    unexplained: float  # the audible frames that are outside the words


# Fitted with whisper-base.en by `benchmarks/speech_confidence.py`.
WEIGHTS = Evidence(
    constant=1.02,
    clarity=4.58,
    over_talk=0.63,
    hmm_lead=1.12,
    surprise=-1.9,
    no_speech=-4.51,
    other_word=-4.2,
    rival=-0.64,
    unexplained=-0.36,
)


@dataclass(frozen=True)
class ConfidenceParameters:
    """How the scores of the two passes are combined. They were set by hand on the same data."""

    # These scale the HMMs' scores, which are added to Whisper's to rank the sentences.
    hmm_weight: float = 0.08
    hmm_weight_over_talk: float = 0.03
    adapted_hmm_weight: float = 0.25
    # Unadapted HMMs can be very wrong. So a difference between sentences counts for no more than
    # this, or than the best sentence's lead over other sound.
    max_hmm_difference: float = 20.0
    sharpness: float = 1.3  # scales the scores, to give each sentence's share of the probability
    # A sentence whose scores add up to less than this is rejected at once, to save time.
    screening_score: float = -4.5
    lead_unit: float = 20.0  # the HMMs' lead is compressed above this
    max_lead: float = 45.0  # a near miss of a long sentence has a large lead too
    phone_frames: int = 8  # the unit of the unexplained frames
    # The levels below are measured from the steady noise.
    clear_snr_db: float = 55.0
    quiet_room_db: float = 35.0
    min_audible_db: float = 10.0
    audible_range_db: float = 20.0  # below the utterance's peak
    min_speech_db: float = 25.0  # a fainter sound before the utterance may be noise
    same_voice_db: float = 5.0  # below the peak; a louder sound before it is the same speaker's


CONFIDENCE = ConfidenceParameters()
