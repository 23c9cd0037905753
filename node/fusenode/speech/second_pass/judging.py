"""Decides which sentence an utterance was, if any, from the scores of Whisper and the HMMs."""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from fusenode.core.arrays import Floats
from fusenode.speech.frames import FRAME_RATE_HZ
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.phone_models.triphones import TriphoneGraph
from fusenode.speech.second_pass.alignment import Alignment, align
from fusenode.speech.second_pass.confidence import Evidence, command_probability
from fusenode.speech.second_pass.endpointing import Loudness
from fusenode.speech.second_pass.parameters import CONFIDENCE, SEARCH
from fusenode.speech.second_pass.rescorer import Rescorer
from fusenode.speech.second_pass.spelling import SpelledGrammar
from fusenode.speech.second_pass.spotting import find_phrase
from fusenode.speech.second_pass.tokens import letters_of
from fusenode.speech.second_pass.transcription import Sentence, Transcription, transcribe


class Utterance(NamedTuple):
    """A stretch of sound. Each array has a row for each frame."""

    samples: Floats
    streams: list[Floats]  # the HMM states' scores: general, and then adapted and fused if any
    loudness: Loudness
    proposals: Sequence[Sentence]  # from the first pass, the best first


class Candidate(NamedTuple):
    sentence: Sentence
    probability: float  # that exactly this was said
    alignment: Alignment


class Verdict(NamedTuple):
    candidates: list[Candidate]  # the most probable first
    is_unfinished: bool  # it sounds like the beginning of a sentence
    spotted: Candidate | None  # a phrase that is always heard


class Judge:
    """`always` has the phrases that are heard in the middle of other speech too."""

    def __init__(
        self, rescorer: Rescorer, grammar: Grammar, graph: TriphoneGraph, always: Sequence[Sentence]
    ) -> None:
        self._whisper, self._graph, self._always = rescorer.whisper, graph, always
        tokens = self._whisper.tokens
        self._grammar = SpelledGrammar(grammar, rescorer.spellings, tokens)
        self._prompt = [tokens.previous, *tokens.encode(rescorer.prompt)]

    def judge(self, utterance: Utterance) -> Verdict:
        heard = self._transcribe(utterance)
        best = max(heard.sentences.values(), default=-math.inf)
        is_unfinished = heard.unfinished > max(best, heard.free_score - SEARCH.beam)
        return Verdict(
            self._candidates(utterance, heard), is_unfinished, self._spot(utterance, heard.free)
        )

    def spot(self, utterance: Utterance) -> Candidate | None:
        """Searches speech that is still going on. Its last word may be cut off, and is ignored."""
        free = self._transcribe(utterance).free
        starts = [place for place, (text, _) in enumerate(free) if text.startswith(" ")]
        return self._spot(utterance, free[: max(starts, default=0)])

    def _transcribe(self, utterance: Utterance) -> Transcription:
        return transcribe(
            self._whisper.listen(utterance.samples.ravel()),
            self._whisper.tokens,
            self._grammar,
            self._prompt,
            utterance.proposals,
            max_tokens=round(SEARCH.tokens_per_s * len(utterance.samples) / FRAME_RATE_HZ) + 2,
            whole=bool(self._always),
        )

    def _spot(self, utterance: Utterance, free: Sequence[tuple[str, float]]) -> Candidate | None:
        for phrase in self._always:
            probability = find_phrase([self._grammar.spellings[word] for word in phrase], free)
            if probability and (alignment := align(phrase, self._graph, utterance.streams)):
                return Candidate(phrase, probability, alignment)
        return None

    def _candidates(self, utterance: Utterance, heard: Transcription) -> list[Candidate]:
        ranked = sorted(heard.sentences, key=heard.sentences.__getitem__, reverse=True)
        aligned = {
            sentence: alignment
            for place, sentence in enumerate(ranked)
            if place < SEARCH.width or sentence in utterance.proposals
            if (alignment := align(sentence, self._graph, utterance.streams))
        }
        if not aligned:
            return []
        is_adapted = max(aligned.values()).stream > 0
        weight = CONFIDENCE.adapted_hmm_weight if is_adapted else CONFIDENCE.hmm_weight
        scores = {s: heard.sentences[s] + weight * each.lead for s, each in aligned.items()}
        order = sorted(scores, key=scores.__getitem__, reverse=True)
        odds = [math.exp(scores[sentence] - scores[order[0]]) for sentence in order]
        share = command_probability(_evidence(order[0], aligned[order[0]], utterance, heard)) / sum(
            odds
        )
        return [Candidate(s, share * its, aligned[s]) for s, its in zip(order, odds, strict=True)]


def _evidence(
    sentence: Sentence, alignment: Alignment, utterance: Utterance, heard: Transcription
) -> Evidence:
    letters, free = letters_of("".join(sentence)), letters_of("".join(t for t, _ in heard.free))
    common = sum(b.size for b in SequenceMatcher(None, letters, free, False).get_matching_blocks())
    uncovered = utterance.loudness.is_loud.copy()
    for span in alignment.spans:
        uncovered[span.start : span.end] = False
    return Evidence(
        score=heard.sentences[sentence],
        free=heard.free_score,
        unfinished=heard.unfinished,
        no_speech=heard.no_speech,
        edits=max(len(letters), len(free)) - common,
        letters=len(letters),
        lead=alignment.lead,
        frames=sum(span.end - span.start for span in alignment.spans),
        uncovered=int(uncovered.sum()),
        snr_db=utterance.loudness.snr_db,
        prominence_db=utterance.loudness.prominence_db,
        proposed=sentence in utterance.proposals,
    )
