"""The tuned constants of this package, and the data that they were chosen on."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class EndpointParameters:
    """Where an utterance begins and ends. A frame is 10 ms.

    They were set by hand on the development part of `benchmarks/speech_commands.py`.
    """

    end_frames: int = 30  # the pause after which an utterance is judged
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
    letter_reward: float = 1.5  # for each letter of a proposal that a transcript has covered
    tokens_per_s: float = 10.0  # more than anybody says; it ends a transcript that repeats itself


SEARCH = SearchParameters()


class Evidence(NamedTuple):
    """The terms of the logistic regression in `confidence`, or their weights."""

    constant: float
    length: float  # of the sentence, in letters
    surprise: float  # Whisper's negative log probability of the sentence, for its length
    edits: float  # the letters in which the free transcript differs
    deficit: float  # by how much Whisper, without the prompt, prefers its free transcript
    extra_letters: float  # by how much that transcript is longer
    rival: float  # the probability of that transcript, if it is different
    unfinished: float  # the probability of the mere beginning of a sentence, if that is higher
    hmm_lead: float  # the HMMs' log likelihood ratio against other sound
    unexplained: float  # the loud frames that are outside the words
    prominence: float  # the level above the sound just before
    clarity: float  # the level above the noise; in clear sound, any doubt counts for more


# Fitted with whisper-base.en to about 500 utterances from the development part of
# `benchmarks/speech_commands.py`. Some were judged against a grammar that lacked their words.
WEIGHTS = Evidence(
    constant=4.84,
    length=-0.66,
    surprise=-1.26,
    edits=-0.56,
    deficit=-0.89,
    extra_letters=-0.88,
    rival=-4.19,
    unfinished=-3.19,
    hmm_lead=0.54,
    unexplained=-1.74,
    prominence=3.25,
    clarity=-2.13,
)


@dataclass(frozen=True)
class ConfidenceParameters:
    """How the scores of the two passes are combined. They were set by hand on the same data."""

    # These scale the HMMs' scores, which are added to Whisper's to rank the sentences.
    hmm_weight: float = 0.08
    hmm_weight_over_talk: float = 0.03
    adapted_hmm_weight: float = 0.25
    max_hmm_difference: float = 40.0  # between sentences; unadapted HMMs can be very wrong
    # A sentence whose scores add up to less than this is rejected at once, to save time.
    screening_score: float = -4.5
    max_deficit: float = 15.0  # a larger difference between scores counts as this much
    lead_unit: float = 20.0  # the HMMs' lead is compressed above this
    phone_frames: int = 8  # the unit of the unexplained frames
    full_prominence_db: float = 15.0
    clear_snr_db: float = 40.0


CONFIDENCE = ConfidenceParameters()
