"""Estimates the probability that an utterance was a command.

A logistic regression weighs how well Whisper and the HMMs find that the sentence fits, and whether
it accounts for all of the sound. A rival that both clearly prefer overrules it.
"""

import math

import numpy as np

from fusenode.speech.second_pass.alignment import SentenceAlignment
from fusenode.speech.second_pass.endpointing import Loudness
from fusenode.speech.second_pass.parameters import CONFIDENCE, RIVALS, WEIGHTS, Evidence
from fusenode.speech.second_pass.rivals import Rivals
from fusenode.speech.second_pass.transcription import Sentence


def is_plausible(score: float, alignment: SentenceAlignment) -> bool:
    """Returns whether a sentence with this score from Whisper is worth examining further."""
    lead = max(alignment.lead, -CONFIDENCE.lead_unit)
    return score + CONFIDENCE.hmm_weight * lead > CONFIDENCE.screening_score


def is_part_of_other_speech(alignment: SentenceAlignment, loudness: Loudness) -> bool:
    """Returns whether the words belong to speech that goes on after them, or came just before.

    If they miss all of the loud sound and last until the excerpt ends, they begin fainter speech
    that is cut off. That is how the "Knowles" of "Ned Knowles" comes to sound like "no". And a
    single word soon after equally loud speech is more often the end of a sentence than a command.
    """
    spans, is_loud = alignment.spans, loudness.is_loud
    if spans[-1].end == len(is_loud) and not any(is_loud[s.start : s.end].any() for s in spans):
        return True
    lowest_db = max(loudness.peak_db - CONFIDENCE.same_voice_db, CONFIDENCE.min_speech_db)
    return len(spans) == 1 and loudness.before_db > lowest_db


def has_extra_words(written: Sentence, sentence: Sentence, loudness: Loudness) -> bool:
    """Returns whether Whisper wrote the sentence and more, where nobody else can have said it."""
    rest = iter(written)
    has_more = len(written) > len(sentence) and all(word in rest for word in sentence)
    return has_more and loudness.peak_db > CONFIDENCE.quiet_room_db and not loudness.is_over_talk


def rival_lead(rivals: Rivals, word_count: int, loudness: Loudness) -> float:
    """Returns the best rival's lead, reduced for the ways in which it can come about by chance.

    Noise and other talkers make both passes err, and more words have more rivals.
    """
    trust = _clarity(loudness) * (RIVALS.trust_over_talk if loudness.is_over_talk else 1)
    by_chance = RIVALS.chance_lead * math.log(word_count)
    return max(trust * rivals.replaced_lead - by_chance, trust * rivals.resized_lead)


def gather_evidence(
    sentence: Sentence,
    score: float,
    rivals: Rivals,
    alignment: SentenceAlignment,
    loudness: Loudness,
) -> Evidence:
    """`score` is Whisper's. Most values are compressed, so that none can outweigh the others."""
    clarity, length = _clarity(loudness), math.log(max(len("".join(sentence)), 2))
    lowest_db = max(loudness.peak_db - CONFIDENCE.audible_range_db, loudness.before_db)
    unexplained = loudness.levels_db > max(lowest_db, CONFIDENCE.min_audible_db)
    for span in alignment.spans:
        unexplained[span.start : span.end] = False
    return Evidence(
        constant=1.0,
        clarity=clarity,
        over_talk=float(loudness.is_over_talk),
        hmm_lead=math.asinh(min(alignment.lead, CONFIDENCE.max_lead) / CONFIDENCE.lead_unit),
        surprise=_compress(-score) / length,
        no_speech=rivals.no_speech,
        other_word=rivals.other_word**2 * clarity,
        rival=float(np.logaddexp(0, rival_lead(rivals, len(sentence), loudness))),
        unexplained=_compress(float(unexplained.sum()) / CONFIDENCE.phone_frames),
    )


def command_probability(evidence: Evidence) -> float:
    return _logistic(float(np.dot(WEIGHTS, evidence))) * not_overruled(evidence.rival)


def not_overruled(lead: float) -> float:
    """Returns the probability that a sentence was said in spite of a rival with this lead."""
    return _logistic(RIVALS.steepness * (RIVALS.overruling_lead - lead))


def _clarity(loudness: Loudness) -> float:
    return min(max(loudness.peak_db, 1) / CONFIDENCE.clear_snr_db, 1)


def _logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(log_odds / 2)


def _compress(value: float) -> float:
    return math.log1p(max(value, 0))
