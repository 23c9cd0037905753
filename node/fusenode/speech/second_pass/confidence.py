"""Estimates the probability that an utterance was a command, by logistic regression.

The main evidence is how Whisper rates the sentence against its own free transcript. The HMMs add
an independent opinion, and show whether the sentence accounts for all of the loud sound.
"""

import math
from difflib import SequenceMatcher

import numpy as np

from fusenode.speech.second_pass.alignment import SentenceAlignment
from fusenode.speech.second_pass.endpointing import Loudness
from fusenode.speech.second_pass.parameters import CONFIDENCE, WEIGHTS, Evidence
from fusenode.speech.second_pass.transcription import Sentence, Transcription
from fusenode.speech.whisper.tokens import letters_of


def is_plausible(score: float, alignment: SentenceAlignment) -> bool:
    """Returns whether a sentence with this score from Whisper is worth examining further."""
    lead = max(alignment.lead, -CONFIDENCE.lead_unit)
    return score + CONFIDENCE.hmm_weight * lead > CONFIDENCE.screening_score


def is_in_following_sound(alignment: SentenceAlignment, loudness: Loudness) -> bool:
    """Returns whether the words miss all of the loud sound, and last until the excerpt ends.

    They are then the beginning of fainter speech, which the end of the excerpt has cut off. That
    is how the "Knowles" of "Ned Knowles" comes to sound like "no".
    """
    spans, is_loud = alignment.spans, loudness.is_loud
    return spans[-1].end == len(is_loud) and not any(is_loud[s.start : s.end].any() for s in spans)


def gather_evidence(
    sentence: Sentence,
    prompted: Transcription,
    unprompted: Transcription,
    alignment: SentenceAlignment,
    loudness: Loudness,
) -> Evidence:
    """Most values are compressed with a logarithm, so that none can outweigh all the others."""
    letters, score = letters_of("".join(sentence)), prompted.sentences[sentence]
    lowest = unprompted.free_score - CONFIDENCE.max_deficit
    unprompted_score = max(unprompted.sentences.get(sentence, lowest), lowest)
    rival = _rival(letters, prompted, score)
    unprompted_rival = _rival(letters, unprompted, unprompted_score)
    unexplained = loudness.is_loud.copy()
    for span in alignment.spans:
        unexplained[span.start : span.end] = False
    length = math.log(max(len(letters), 2))
    return Evidence(
        constant=1.0,
        length=length,
        surprise=_compress(-score) / length,
        edits=_compress(_edit_count(letters, rival)),
        deficit=_compress(unprompted.free_score - unprompted_score),
        extra_letters=_compress(len(unprompted_rival) - len(letters)),
        rival=math.exp(unprompted.free_score) * (unprompted_rival != letters),
        unfinished=math.exp(prompted.unfinished) * (prompted.unfinished > score),
        hmm_lead=math.asinh(alignment.lead / CONFIDENCE.lead_unit),
        unexplained=_compress(float(unexplained.sum()) / CONFIDENCE.phone_frames),
        prominence=min(max(loudness.prominence_db / CONFIDENCE.full_prominence_db, -1), 1),
        clarity=min(loudness.snr_db / CONFIDENCE.clear_snr_db, 1),
    )


def command_probability(evidence: Evidence) -> float:
    return 0.5 + 0.5 * math.tanh(float(np.dot(WEIGHTS, evidence)) / 2)


def _compress(value: float) -> float:
    return math.log1p(max(value, 0))


def _rival(letters: str, heard: Transcription, score: float) -> str:
    """Returns the letters of the free transcript if Whisper prefers it, or else `letters`."""
    if score >= heard.free_score:
        return letters
    return letters_of("".join(text for text, _ in heard.free))


def _edit_count(a: str, b: str) -> int:
    blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    return max(len(a), len(b)) - sum(block.size for block in blocks)
