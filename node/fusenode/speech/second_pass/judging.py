"""Decides which sentence an utterance was, if any, from the scores of Whisper and the HMMs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fusenode.core.arrays import Floats
from fusenode.speech.frames import FRAME_RATE_HZ
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.second_pass.alignment import SentenceAlignment, align
from fusenode.speech.second_pass.confidence import (
    command_probability,
    gather_evidence,
    has_extra_words,
    is_part_of_other_speech,
    is_plausible,
    not_overruled,
    rival_lead,
)
from fusenode.speech.second_pass.endpointing import Loudness
from fusenode.speech.second_pass.frication import ends_in_frication
from fusenode.speech.second_pass.parameters import CONFIDENCE, SEARCH, Evidence
from fusenode.speech.second_pass.rivals import RivalFinder
from fusenode.speech.second_pass.spelling import SpelledGrammar
from fusenode.speech.second_pass.spotting import find_phrase
from fusenode.speech.second_pass.transcription import Sentence, Transcription, transcribe
from fusenode.speech.whisper.network import TokenTree
from fusenode.speech.whisper.tokens import words_of


class HeardUtterance(NamedTuple):
    """A stretch of sound. Each array has a row for each frame."""

    samples: Floats
    features: Floats
    streams: list[Floats]  # the HMM states' scores: general, and then adapted and fused if any
    loudness: Loudness
    proposals: Sequence[Sentence]  # from the first pass, the best first
    talk: Floats | None  # samples of a quieter talker, from just before

    @property
    def has_frication(self) -> bool:
        return ends_in_frication(self.samples, self.loudness)


class Candidate(NamedTuple):
    sentence: Sentence
    probability: float  # that exactly this was said
    alignment: SentenceAlignment


class Spotted(NamedTuple):
    phrase: Candidate  # one that is always heard
    can_continue: bool  # it may be part of a longer command that is not yet finished


class Verdict(NamedTuple):
    candidates: list[Candidate]  # the most probable first
    evidence: Evidence | None  # from which their total probability was estimated
    is_unfinished: bool  # it sounds like the beginning of a sentence
    spotted: Spotted | None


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
    def __init__(self, model: PhoneModel) -> None:
        assert model.rescorer
        self._whisper, self._graph = model.rescorer.whisper, model.graph
        tokens, self._always = self._whisper.tokens, model.grammar.always
        self.grammar = SpelledGrammar(model.grammar, model.rescorer.spellings, tokens)
        self._prompt = [tokens.previous, *tokens.encode(model.rescorer.prompt)]
        self._rivals = RivalFinder(model, self.grammar)

    def judge(self, utterance: HeardUtterance) -> Verdict:
        tree = self._whisper.listen(utterance.samples.ravel(), utterance.talk)
        heard = self._transcribe(tree, utterance)
        best = max(heard.sentences.values(), default=-math.inf)
        candidates, evidence = self._candidates(tree, utterance, heard)
        spotted = self._spot(tree, utterance, heard.free, has_ended=True)
        is_unfinished = heard.unfinished > max(best, heard.free_score - SEARCH.beam)
        return Verdict(
            candidates, evidence, is_unfinished or bool(spotted and spotted.can_continue), spotted
        )

    def spot(self, utterance: HeardUtterance) -> Spotted | None:
        """Searches speech that is still going on. Its last word may be cut off, and is ignored."""
        tree = self._whisper.listen(utterance.samples.ravel(), utterance.talk)
        free = self._transcribe(tree, utterance).free
        starts = [place for place, (text, _) in enumerate(free) if text.startswith(" ")]
        return self._spot(tree, utterance, free[: max(starts, default=0)], has_ended=False)

    def _transcribe(self, tree: TokenTree, utterance: HeardUtterance) -> Transcription:
        return transcribe(
            tree,
            self._whisper.tokens,
            self.grammar,
            self._prompt,
            utterance.proposals,
            max_tokens=round(SEARCH.tokens_per_s * len(utterance.samples) / FRAME_RATE_HZ) + 2,
            whole=bool(self._always),
        )

    def _spot(
        self,
        tree: TokenTree,
        utterance: HeardUtterance,
        free: Sequence[tuple[str, float]],
        *,
        has_ended: bool,
    ) -> Spotted | None:
        spotted = []
        for phrase in self._always:
            found = find_phrase([self.grammar.spellings[word] for word in phrase], free)
            if not found or not (alignment := align(phrase, self._graph, utterance.streams)):
                continue
            words = (*found.before, *phrase, *found.after)
            places = range(len(found.before), len(found.before) + len(phrase))
            rivals = self._rivals.find(
                tree,
                utterance.features,
                words,
                places,
                has_frication=has_ended and utterance.has_frication,
            )
            rivals = rivals._replace(resized_lead=-math.inf)  # any words may surround the phrase
            lead = rival_lead(rivals, len(phrase), utterance.loudness)
            probability = found.probability * not_overruled(lead)
            # The transcript's first words may be cut off, so few of them are used.
            ending = words[-len(phrase) - max(len(found.after), SEARCH.context_words) :]
            can_continue = self.grammar.can_continue(ending, anywhere=True)
            spotted.append(Spotted(Candidate(phrase, probability, alignment), can_continue))
        return max(spotted, key=lambda each: each.phrase.probability, default=None)

    def _candidates(
        self, tree: TokenTree, utterance: HeardUtterance, heard: Transcription
    ) -> tuple[list[Candidate], Evidence | None]:
        ranked = sorted(heard.sentences, key=heard.sentences.__getitem__, reverse=True)
        aligned = {
            sentence: alignment
            for place, sentence in enumerate(ranked)
            if place < SEARCH.width or sentence in utterance.proposals
            if (alignment := align(sentence, self._graph, utterance.streams))
        }
        if not aligned:
            return [], None
        loudness = utterance.loudness
        scores = _combined_scores(heard, aligned, over_talk=loudness.is_over_talk)
        order = sorted(scores, key=scores.__getitem__, reverse=True)
        best, alignment = order[0], aligned[order[0]]
        score, written = heard.sentences[best], words_of(text for text, _ in heard.free)
        if (
            not is_plausible(score, alignment)
            or is_part_of_other_speech(alignment, loudness)
            or has_extra_words(written, best, loudness)
        ):
            return [], None
        places, transcript = self.grammar.choice_places(best), (written, heard.free_score - score)
        rivals = self._rivals.find(
            tree,
            utterance.features,
            best,
            places,
            transcript,
            has_frication=utterance.has_frication,
        )
        evidence = gather_evidence(best, score, rivals, alignment, loudness)
        odds = {s: math.exp(CONFIDENCE.sharpness * (scores[s] - scores[best])) for s in order}
        share = command_probability(evidence) / sum(odds.values())
        return [Candidate(s, share * odds[s], aligned[s]) for s in order], evidence


def _combined_scores(
    heard: Transcription, aligned: dict[Sentence, SentenceAlignment], *, over_talk: bool
) -> dict[Sentence, float]:
    """The HMMs count for less if they also hear a second talker, and for more if they have
    adapted to the voice or read the lips.
    """
    best = max(aligned.values())
    weight, lowest = CONFIDENCE.hmm_weight, min(best.lead - CONFIDENCE.max_hmm_difference, 0)
    if over_talk:
        weight = CONFIDENCE.hmm_weight_over_talk
    elif best.stream:
        weight, lowest = CONFIDENCE.adapted_hmm_weight, -math.inf
    return {s: heard.sentences[s] + weight * max(each.lead, lowest) for s, each in aligned.items()}
