"""Turns state scores into hypotheses: endpointing, stability, confidence and rejection.

Several searches run in parallel: one for each acoustic model (general and adapted), and one for
audio and lips fused. All scores are likelihood ratios against the same background, so the best
search gives the result. If the visible lips are not saying what is heard, the fused search
scores worse, and the result is exactly that of the audio alone. A command of the fused search
counts only if a voice is in synchrony with the lips, and does not clearly say something else. If
the fused search ends without a command, the audio decides, as it would have without a camera.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.network import SearchNetwork
from fusenode.speech.decoding.parameters import DECODER, SYNCHRONY, ModelParameters
from fusenode.speech.decoding.revisions import Revisions
from fusenode.speech.decoding.search import BeamSearch, SearchPath, WordSpan
from fusenode.speech.decoding.synchrony import Synchrony, WordStates
from fusenode.speech.decoding.weighting import FrameScores
from fusenode.speech.frames import FRAME_NS
from fusenode.speech.grammar.automaton import Grammar
from fusenode.speech.hypothesis import Alternative, SpeechHypothesis, Word


class AcceptedCommand(NamedTuple):
    """An accepted sentence, with what is needed to learn from it."""

    spans: list[WordSpan]
    confidences: list[float]  # by word
    margin: float  # see `Decoder._margin`
    snr_db: float  # of its loudest frame


class _Conclusion(NamedTuple):
    final: SpeechHypothesis
    command: AcceptedCommand
    by_lips: bool


class Decoder:
    """Decodes one stream."""

    def __init__(
        self,
        grammar: Grammar,
        network: SearchNetwork,
        word_states: WordStates,
        parameters: ModelParameters,
        strictness: float = 1.0,
    ) -> None:
        self._network, self._parameters, self._strictness = network, parameters, strictness
        self._vocabulary = grammar.vocabulary
        self._state_counts = [len(word_states(word, None, None)) for word in self._vocabulary]
        self._synchrony = Synchrony(self._vocabulary, word_states)
        self.last_command: AcceptedCommand | None = None
        self._fused: BeamSearch | None = None
        self._finals, self._continuable = grammar.finals, {arc.source for arc in grammar.arcs}
        self._unfinished = sorted(self._continuable - self._finals - {0})
        self._revisions = Revisions()
        self.origin_ns = 0  # the time of frame 0
        self._restart()

    def advance(self, evidence: FrameScores) -> list[SpeechHypothesis]:
        """Searches a block of frames, and returns the new hypotheses."""
        audio, fused = evidence.audio, evidence.fused
        self._synchrony.remember(self._searches[0].frame, audio[-1], fused)
        del self._audio_searches[len(audio) :]
        while len(self._audio_searches) < len(audio):
            self._audio_searches.append(self._audio_searches[0].copy())
        if fused is not None and not self._fused:
            self._fused = self._audio_searches[-1].copy()
        for search, scores in zip(self._audio_searches, audio, strict=True):
            search.advance(scores)
        if self._fused:
            self._fused.advance(audio[-1] if fused is None else fused)
        self._conditions.extend([(evidence.audio_weight, evidence.snr_db)] * len(audio[0]))
        return self._follow()

    def finish(self) -> list[SpeechHypothesis]:
        """Concludes the utterance at the end of the stream, and restarts at frame 0."""
        results = self._conclude(last=True)
        self._restart()
        return results

    def interrupt(self) -> list[SpeechHypothesis]:
        """Withdraws the utterance after sound was lost, and restarts at frame 0."""
        self._restart()
        return self._revisions.withdraw()

    @property
    def leading_sentence(self) -> tuple[str, ...]:
        """The completed words of the current partial hypothesis."""
        spans = self._leading.spans if self._leading and self._revisions.partial else []
        return tuple(self._words(spans))

    @property
    def leading_sentences(self) -> list[tuple[str, ...]]:
        """Those words, if there are any. If they are a sentence, its alternatives follow."""
        leading = self.leading_sentence
        complete = [tuple(self._words(p.spans)) for p in self._best_sentences(self._searches)[1]]
        return complete if complete[:1] == [leading] else [leading] if leading else []

    @property
    def sentence_frames(self) -> tuple[int, int] | None:
        """The first frame of those words, and the frame after the latest speech."""
        if not self._leading or not self.leading_sentence:
            return None
        spans, is_pausing = self._leading.spans, self._leading.node is not None
        return spans[0].start, spans[-1].end if is_pausing else self._searches[0].frame

    @property
    def _searches(self) -> list[BeamSearch]:
        return [*self._audio_searches, self._fused] if self._fused else self._audio_searches

    def _restart(self) -> None:
        self._audio_searches = [BeamSearch(self._network, self._parameters.beam)]
        self._fused = None
        self._by_audio: _Conclusion | None = None  # it waits for the fused search to end
        self._leading: SearchPath | None = None
        self._conditions: deque[tuple[float, float]] = deque(
            maxlen=DECODER.max_frames + DECODER.give_up_frames
        )

    def _follow(self) -> list[SpeechHypothesis]:
        search = _leader(self._searches)
        if search is self._fused and not self._by_audio:
            by_audio = _leader(self._audio_searches)
            if by_audio.score > by_audio.background and self._has_ended(by_audio.best()):
                self._by_audio = self._conclusion(self._audio_searches)
        if self._by_audio and search is not self._fused:
            return self._conclude()
        if search.score - search.background <= 0:
            return self._accept(self._by_audio) if self._by_audio else self._revisions.withdraw()
        best = self._leading = search.best()
        if self._has_ended(best):
            return self._conclude()
        if best.spans and search.frame - best.spans[0].start > DECODER.max_frames:
            return self.abandon()
        return self._revise(search, best)

    def _has_ended(self, path: SearchPath) -> bool:
        if not path.spans or path.node is None:
            return False
        ending = DECODER.open_end_frames if path.node in self._continuable else DECODER.end_frames
        pause = self._searches[0].frame - path.spans[-1].end
        return pause >= (ending if path.node in self._finals else DECODER.give_up_frames)

    def _revise(self, search: BeamSearch, best: SearchPath) -> list[SpeechHypothesis]:
        """Returns a partial hypothesis if the words or their stability have changed."""
        spans = best.spans + ([best.current] if best.current else [])
        lead = best.score - search.background - DECODER.partial_lead
        if not spans or (not self._revisions.partial and lead < 0):
            return []
        rivals = search.rivals(DECODER.stable_margin)
        agreed = min(_common_prefix_length(best.spans, rival.spans) for rival in rivals)
        results = self._revisions.withdraw_if_contradicted(self._words(spans))
        partial = self._revisions.partial.words if self._revisions.partial else ()
        stable = max(agreed, sum(word.stable for word in partial))
        said = [(self._vocabulary[span.word], place < stable) for place, span in enumerate(spans)]
        if said != [(word.word, word.stable) for word in partial]:
            revision = self._hypothesis(search, spans, rivals, stable, lead, final=False)
            results += self._revisions.publish(revision)
        return results

    def _conclude(self, *, last: bool = False) -> list[SpeechHypothesis]:
        """Accepts the best complete sentence as a command, or rejects the utterance."""
        conclusion = self._conclusion(self._searches)
        if conclusion and (not conclusion.by_lips or self._was_heard(conclusion)):
            return self._accept(conclusion)
        if not self._fused or (not conclusion and self._lips_show_a_break(self._fused)):
            return self.abandon()
        self._fused = None
        if self._by_audio:
            return self._accept(self._by_audio)
        return self._conclude(last=True) if last else self._follow()

    def _best_sentences(
        self, searches: Sequence[BeamSearch]
    ) -> tuple[BeamSearch, list[SearchPath]]:
        """Returns the search that has the best complete sentence, and all of its sentences."""
        endings = [(search, search.sentences(self._finals)) for search in searches]
        return max(endings, key=lambda end: end[1][0].score if end[1] else -math.inf)

    def _conclusion(self, searches: Sequence[BeamSearch]) -> _Conclusion | None:
        """Returns the best complete sentence of these searches, if it is good enough."""
        search, sentences = self._best_sentences(searches)
        if not sentences or (margin := self._margin(sentences[0], searches)) <= 0:
            return None
        lowest_weight, full_lips_strength = self._parameters.rescoring
        weights = self._conditions_since(sentences[0].spans[0].start)[:, 0]
        if search is self._fused and weights.min() < lowest_weight:
            sentences = self._synchrony.rescored(sentences, full_lips_strength)
        spans = sentences[0].spans
        final = self._hypothesis(search, spans, sentences, len(spans), margin, final=True)
        confidences = [word.confidence for word in final.words]
        command = AcceptedCommand(spans, confidences, margin, self._snr_db(spans))
        return _Conclusion(final, command, search is self._fused)

    def _accept(self, conclusion: _Conclusion) -> list[SpeechHypothesis]:
        self.last_command = conclusion.command
        return self._revisions.publish(conclusion.final) + self.abandon()

    def _was_heard(self, by_lips: _Conclusion) -> bool:
        by_audio = self._by_audio or self._conclusion(self._audio_searches)
        if by_audio and by_audio.final.text == by_lips.final.text:
            return True
        spans, (_, sentences) = by_lips.command.spans, self._best_sentences(self._audio_searches)
        heard = by_audio.command.spans if by_audio else sentences[0].spans if sentences else spans
        limit = self._parameters.max_conflict * (1 if by_audio else SYNCHRONY.unsure_tolerance)
        return self._has_voice(spans) and self._synchrony.conflict(spans, heard) < limit

    def _has_voice(self, spans: Sequence[WordSpan]) -> bool:
        return self._synchrony.strength(spans) > self._parameters.min_synchrony

    def _lips_show_a_break(self, fused: BeamSearch) -> bool:
        """Whether the speaker's lips stayed in view, and stopped before the sentence's end."""
        best = fused.best()
        if fused is not _leader(self._searches) or not best.spans or best.node in self._finals:
            return False
        stayed_in_view = (self._conditions_since(best.spans[0].start)[:, 0] < 1).all()
        return bool(stayed_in_view) and self._has_voice(best.spans)

    def _margin(self, sentence: SearchPath, searches: Sequence[BeamSearch]) -> float:
        """Returns by how much the sentence passes the harder of two tests. Above 0 it is
        accepted.

        It must score higher than "no command", and higher than every unfinished sentence. A real
        command gives more evidence in clear sound, so the required lead grows with the SNR.
        """
        spans, required = sentence.spans, self._parameters
        per_frame, per_state = (
            self._strictness * np.interp(self._snr_db(spans), required.snrs_db, lead)
            for lead in (required.lead_per_frame, required.lead_per_last_state)
        )
        frames = sum(span.end - span.start for span in spans)
        last_states = self._state_counts[spans[-1].word]
        unfinished = max(search.score_at(self._unfinished) for search in searches)
        to_beat = (
            self._searches[0].background + per_frame * max(frames - DECODER.edge_frames, 0),
            unfinished + per_state * last_states,
        )
        return float(sentence.score - max(to_beat))

    def _snr_db(self, spans: Sequence[WordSpan]) -> float:
        return float(self._conditions_since(spans[0].start)[:, 1].max())

    def _conditions_since(self, frame: int) -> Floats:
        """Returns the audio's weight and the SNR for each frame since this one: (frames, 2)."""
        return np.array(list(self._conditions)[frame - self._searches[0].frame :])

    def abandon(self) -> list[SpeechHypothesis]:
        """Drops all paths that contain words, and withdraws any partial hypothesis."""
        del self._audio_searches[1:]
        self._fused = self._by_audio = None
        self._audio_searches[0].forget_words()
        return self._revisions.withdraw()

    def _hypothesis(
        self,
        search: BeamSearch,
        spans: list[WordSpan],
        paths: list[SearchPath],
        stable: int,
        margin: float,
        *,
        final: bool,
    ) -> SpeechHypothesis:
        """Builds the hypothesis for `spans`, of which the first `stable` words are stable.

        `paths` are the competing paths, this one first. `margin` is its lead over "no command".
        """
        is_speech = 0.5 + 0.5 * math.tanh(DECODER.posterior_scale * margin / 2)
        odds = [math.exp(DECODER.posterior_scale * (path.score - paths[0].score)) for path in paths]
        words = tuple(
            Word(
                self._vocabulary[span.word],
                self.origin_ns + span.start * FRAME_NS,
                self.origin_ns + span.end * FRAME_NS,
                round(_word_posterior(span, paths, odds) * is_speech, 3),
                place < stable,
            )
            for place, span in enumerate(spans)
        )
        share = is_speech / sum(odds)
        alternatives = tuple(
            Alternative(" ".join(self._words(path.spans)), round(share * its_odds, 3))
            for path, its_odds in zip(paths[1:], odds[1:], strict=True)
            if final
        )
        weights = self._conditions_since(spans[0].start)[:, 0]
        # The weights are all zero only when the lips are decoded without audio.
        audio_weight = float(weights.mean() if search is self._fused else weights.any())
        return SpeechHypothesis(
            id=0,
            revision=0,
            final=final,
            start_ns=words[0].start_ns,
            end_ns=words[-1].end_ns,
            confidence=round(share * odds[0], 3),
            words=words,
            alternatives=alternatives,
            audio_weight=round(audio_weight, 3),
        )

    def _words(self, spans: Sequence[WordSpan]) -> list[str]:
        return [self._vocabulary[span.word] for span in spans]


def _leader(searches: Sequence[BeamSearch]) -> BeamSearch:
    return max(searches, key=lambda search: search.score)


def _word_posterior(span: WordSpan, paths: Sequence[SearchPath], odds: Sequence[float]) -> float:
    """Returns the posterior share of the paths that have the same word at that time."""
    middle = (span.start + span.end) // 2
    agreeing = (
        any(
            other and other.word == span.word and other.start <= middle < other.end
            for other in (*path.spans, path.current)
        )
        for path in paths
    )
    return sum(share for share, agrees in zip(odds, agreeing, strict=True) if agrees) / sum(odds)


def _common_prefix_length(spans: Sequence[WordSpan], others: Sequence[WordSpan]) -> int:
    """Returns how many words at the start of both sequences are the same."""
    differing = (n for n, (a, b) in enumerate(zip(spans, others, strict=False)) if a.word != b.word)
    return next(differing, min(len(spans), len(others)))
