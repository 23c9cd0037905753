"""Decides which sentence an utterance was, if any, from the scores of Whisper and the HMMs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fusenode.core.arrays import Floats
from fusenode.speech.frames import FRAME_RATE_HZ
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.phone_models.triphones import TriphoneGraph
from fusenode.speech.second_pass.alignment import SentenceAlignment, align
from fusenode.speech.second_pass.confidence import (
    command_probability,
    gather_evidence,
    is_in_following_sound,
    is_plausible,
)
from fusenode.speech.second_pass.endpointing import Loudness
from fusenode.speech.second_pass.parameters import CONFIDENCE, SEARCH
from fusenode.speech.second_pass.spelling import SpelledGrammar
from fusenode.speech.second_pass.spotting import find_phrase
from fusenode.speech.second_pass.transcription import Sentence, Transcription, transcribe
from fusenode.speech.whisper.network import TokenTree
from fusenode.speech.whisper.rescorer import Rescorer


class HeardUtterance(NamedTuple):
    """A stretch of sound. Each array has a row for each frame."""

    samples: Floats
    streams: list[Floats]  # the HMM states' scores: general, and then adapted and fused if any
    loudness: Loudness
    proposals: Sequence[Sentence]  # from the first pass, the best first
    talk: Floats | None  # samples of a quieter talker, from just before


class Candidate(NamedTuple):
    sentence: Sentence
    probability: float  # that exactly this was said
    alignment: SentenceAlignment


class Verdict(NamedTuple):
    candidates: list[Candidate]  # the most probable first
    is_unfinished: bool  # it sounds like the beginning of a sentence
    spotted: Candidate | None  # a phrase that is always heard


def word_probabilities(candidates: Sequence[Candidate]) -> list[float]:
    """Returns the probability of each word of the first candidate.

    A candidate has the word if it has it at the same time.
    """
    timed = [list(zip(each.sentence, each.alignment.spans, strict=True)) for each in candidates]
    return [
        sum(
            each.probability
            for each, its in zip(candidates, timed, strict=True)
            if any(w == word and s.start <= (span.start + span.end) // 2 < s.end for w, s in its)
        )
        for word, span in timed[0]
    ]


class Judge:
    """`always` has the phrases that are heard in the middle of other speech too."""

    def __init__(
        self, rescorer: Rescorer, grammar: Grammar, graph: TriphoneGraph, always: Sequence[Sentence]
    ) -> None:
        self._whisper, self._graph, self._always = rescorer.whisper, graph, always
        tokens = self._whisper.tokens
        self._grammar = SpelledGrammar(grammar, rescorer.spellings, tokens)
        self._prompt = [tokens.previous, *tokens.encode(rescorer.prompt)]

    def judge(self, utterance: HeardUtterance) -> Verdict:
        tree = self._whisper.listen(utterance.samples.ravel(), utterance.talk)
        heard = self._transcribe(tree, utterance, self._prompt)
        best = max(heard.sentences.values(), default=-math.inf)
        return Verdict(
            candidates=self._candidates(tree, utterance, heard),
            is_unfinished=heard.unfinished > max(best, heard.free_score - SEARCH.beam),
            spotted=self._spot(utterance, heard.free),
        )

    def spot(self, utterance: HeardUtterance) -> Candidate | None:
        """Searches speech that is still going on. Its last word may be cut off, and is ignored."""
        tree = self._whisper.listen(utterance.samples.ravel(), utterance.talk)
        free = self._transcribe(tree, utterance, self._prompt).free
        starts = [place for place, (text, _) in enumerate(free) if text.startswith(" ")]
        return self._spot(utterance, free[: max(starts, default=0)])

    def _transcribe(
        self, tree: TokenTree, utterance: HeardUtterance, prompt: Sequence[int]
    ) -> Transcription:
        return transcribe(
            tree,
            self._whisper.tokens,
            self._grammar,
            prompt,
            utterance.proposals,
            max_tokens=round(SEARCH.tokens_per_s * len(utterance.samples) / FRAME_RATE_HZ) + 2,
            whole=bool(self._always),
        )

    def _spot(
        self, utterance: HeardUtterance, free: Sequence[tuple[str, float]]
    ) -> Candidate | None:
        found = []
        for phrase in self._always:
            probability = find_phrase([self._grammar.spellings[word] for word in phrase], free)
            if probability and (alignment := align(phrase, self._graph, utterance.streams)):
                found.append(Candidate(phrase, probability, alignment))
        return max(found, key=lambda each: each.probability, default=None)

    def _candidates(
        self, tree: TokenTree, utterance: HeardUtterance, heard: Transcription
    ) -> list[Candidate]:
        ranked = sorted(heard.sentences, key=heard.sentences.__getitem__, reverse=True)
        aligned = {
            sentence: alignment
            for place, sentence in enumerate(ranked)
            if place < SEARCH.width or sentence in utterance.proposals
            if (alignment := align(sentence, self._graph, utterance.streams))
        }
        if not aligned:
            return []
        scores = _combined_scores(heard, aligned, over_talk=utterance.talk is not None)
        order = sorted(scores, key=scores.__getitem__, reverse=True)
        odds = [math.exp(scores[sentence] - scores[order[0]]) for sentence in order]
        best = order[0]
        if not is_plausible(heard.sentences[best], aligned[best]):
            return []
        if is_in_following_sound(aligned[best], utterance.loudness):
            return []
        # The prompt helps to tell sentences apart, but also makes a near miss sound like one.
        unprompted = self._transcribe(tree, utterance._replace(proposals=[best]), prompt=())
        evidence = gather_evidence(best, heard, unprompted, aligned[best], utterance.loudness)
        share = command_probability(evidence) / sum(odds)
        return [Candidate(s, share * its, aligned[s]) for s, its in zip(order, odds, strict=True)]


def _combined_scores(
    heard: Transcription, aligned: dict[Sentence, SentenceAlignment], *, over_talk: bool
) -> dict[Sentence, float]:
    """The HMMs count for less if they also hear a second talker, and for more if they have
    adapted to the voice or read the lips.
    """
    best = max(aligned.values())
    weight, lowest = CONFIDENCE.hmm_weight, best.lead - CONFIDENCE.max_hmm_difference
    if over_talk:
        weight = CONFIDENCE.hmm_weight_over_talk
    elif best.stream:
        weight, lowest = CONFIDENCE.adapted_hmm_weight, -math.inf
    return {s: heard.sentences[s] + weight * max(each.lead, lowest) for s, each in aligned.items()}
