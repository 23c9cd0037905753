"""From state scores to hypotheses: endpointing, stability, confidence and rejection.

Searches run side by side: one for each acoustic model, and one on both streams. Their scores are
likelihood ratios against the same background, so the best one also answers whether the voice is
one that was learned, and whether the lips in view are saying what is heard. If they are not, the
result is exactly the audio's. So it is when they went out of sight in mid-command and the fused
search then finds no command.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.search import Path, Search, Span
from fusenode.speech.decoding.weighting import Evidence
from fusenode.speech.hypothesis import Alternative, SpeechHypothesis, Word
from fusenode.speech.model import SpeechModel
from fusenode.speech.word_models.plp import FRAME_NS

# The pause, in frames, that ends a sentence; one that could go on; and an unfinished one.
_END, _OPEN_END, _GIVE_UP = 24, 40, 100
_MAX_FRAMES = 3000
_SHOW_LEAD = 25.0  # over the background, before a partial hypothesis is worth showing
_STABLE_MARGIN = 60.0
_EDGE_FRAMES = 14  # at a sentence's two ends, where it fades into the background
_POSTERIOR_SCALE = 0.12  # frames overlap, so their scores overstate the evidence


class Command(NamedTuple):
    """An accepted sentence, in the terms that learning needs."""

    spans: list[Span]
    confidences: list[float]  # by word
    margin: float
    snr_db: float


class Decoder:
    def __init__(self, model: SpeechModel, strictness: float = 1.0) -> None:
        grammar, self._network = model.grammar, model.network()
        self._demands, self._strictness = model.DEMANDS, strictness
        self._beam = model.BEAM
        self._vocabulary = grammar.vocabulary
        self._state_counts = [model.state_count(word) for word in self._vocabulary]
        self.last_command: Command | None = None
        self._fused: Search | None = None
        self._finals, self._open = grammar.finals, {arc.source for arc in grammar.arcs}
        self._unfinished = sorted(self._open - self._finals - {0})
        self._shown: SpeechHypothesis | None = None
        self._id = -1
        self.origin_ns = 0  # the time of frame 0
        self._restart()

    def advance(self, evidence: Evidence) -> list[SpeechHypothesis]:
        voices, fused = evidence.voices, evidence.fused
        del self._heard[len(voices) :]
        while len(self._heard) < len(voices):
            self._heard.append(self._heard[0].copy())
        if fused is not None and not self._fused:
            self._fused = self._heard[-1].copy()
        for search, scores in zip(self._heard, voices, strict=True):
            search.advance(scores)
        if self._fused:
            self._fused.advance(voices[-1] if fused is None else fused)
        self._conditions.extend([(evidence.audio_weight, evidence.snr_db)] * len(voices[0]))

        search = max(self._searches, key=lambda search: search.score)
        if search.score - search.background <= 0:
            return self._withdraw()
        best = search.best()
        if best.spans:
            pause = 0 if best.node is None else search.frame - best.spans[-1].end
            ending = _OPEN_END if best.node in self._open else _END
            if pause >= (ending if best.node in self._finals else _GIVE_UP):
                return [] if self._fall_back_on_audio() else self._conclude()
            if search.frame - best.spans[0].start > _MAX_FRAMES:
                return self._abandon()
        return self._revise(search, best)

    def finish(self) -> list[SpeechHypothesis]:
        """The stream has ended. Frames count from zero again."""
        self._fall_back_on_audio()
        results = self._conclude()
        self._restart()
        return results

    def interrupt(self) -> list[SpeechHypothesis]:
        """Sound was lost, and with it what was being said. Frames count from zero again."""
        self._restart()
        return self._withdraw()

    @property
    def _searches(self) -> list[Search]:
        return [*self._heard, self._fused] if self._fused else self._heard

    def _restart(self) -> None:
        self._heard = [Search(self._network, self._beam)]
        self._fused = None
        self._conditions: deque[tuple[float, float]] = deque(maxlen=_MAX_FRAMES + _GIVE_UP)

    def _revise(self, search: Search, best: Path) -> list[SpeechHypothesis]:
        spans = best.spans + ([best.current] if best.current else [])
        lead = best.score - search.background - _SHOW_LEAD
        if not spans or (not self._shown and lead < 0):
            return []
        rivals = search.rivals(_STABLE_MARGIN)
        agreed = min(_shared_words(best.spans, rival.spans) for rival in rivals)
        results = self._withdraw_if_contradicted(spans)
        shown = self._shown.words if self._shown else ()
        stable = max(agreed, sum(word.stable for word in shown))
        said = [(self._vocabulary[span.word], place < stable) for place, span in enumerate(spans)]
        if said != [(word.word, word.stable) for word in shown]:
            self._shown = self._describe(search, spans, rivals, stable, lead, final=False)
            results.append(self._shown)
        return results

    def _best_ending(self) -> tuple[Search, list[Path]]:
        endings = [(search, search.sentences(self._finals)) for search in self._searches]
        return max(endings, key=lambda end: end[1][0].score if end[1] else -math.inf)

    def _fall_back_on_audio(self) -> bool:
        """Drops the fused search if it lost the lips on the way and would now give no command.

        A hand misleads it for some frames before it is known for one.
        """
        if not self._fused or not (spans := self._fused.best().spans):
            return False
        lips_lost = (self._conditions_since(spans[0].start)[:, 0] == 1).any()
        _, sentences = self._best_ending()
        if not lips_lost or (sentences and self._margin(sentences[0]) > 0):
            return False
        self._fused = None
        return True

    def _conclude(self) -> list[SpeechHypothesis]:
        search, sentences = self._best_ending()
        if not sentences or (margin := self._margin(sentences[0])) <= 0:
            return self._abandon()
        spans = sentences[0].spans
        results = self._withdraw_if_contradicted(spans)
        results.append(self._describe(search, spans, sentences, len(spans), margin, final=True))
        confidences = [word.confidence for word in results[-1].words]
        self.last_command = Command(spans, confidences, margin, self._snr_db(spans))
        self._shown = None
        return results + self._abandon()

    def _margin(self, sentence: Path) -> float:
        """By how much the sentence passes the harder of two tests, as a log likelihood ratio.

        It must beat "no command", and beat every sentence that stops short. The clearer the
        sound, the more evidence a real command gives, and so the more is asked of it.
        """
        spans, (snrs_db, *demands) = sentence.spans, self._demands
        per_frame, per_state = (
            self._strictness * np.interp(self._snr_db(spans), snrs_db, demand) for demand in demands
        )
        frames = sum(span.end - span.start for span in spans)
        last_states = self._state_counts[spans[-1].word]
        unfinished = max(search.score_at(self._unfinished) for search in self._searches)
        to_beat = (
            self._searches[0].background + per_frame * max(frames - _EDGE_FRAMES, 0),
            unfinished + per_state * last_states,
        )
        return float(sentence.score - max(to_beat))

    def _snr_db(self, spans: Sequence[Span]) -> float:
        return float(self._conditions_since(spans[0].start)[:, 1].max())

    def _conditions_since(self, frame: int) -> Floats:
        """(frames, 2): the audio's weight and the SNR."""
        return np.array(list(self._conditions)[frame - self._searches[0].frame :])

    def _abandon(self) -> list[SpeechHypothesis]:
        del self._heard[1:]
        self._fused = None
        self._heard[0].forget_words()
        return self._withdraw()

    def _withdraw_if_contradicted(self, spans: Sequence[Span]) -> list[SpeechHypothesis]:
        stable = [word.word for word in self._shown.words if word.stable] if self._shown else []
        kept = stable == [self._vocabulary[span.word] for span in spans[: len(stable)]]
        return [] if kept else self._withdraw()

    def _withdraw(self) -> list[SpeechHypothesis]:
        shown, self._shown = self._shown, None
        if shown is None:
            return []
        revision = shown.revision + 1
        return [
            replace(shown, revision=revision, final=True, confidence=0.0, words=(), alternatives=())
        ]

    def _describe(
        self,
        search: Search,
        spans: list[Span],
        paths: list[Path],
        stable: int,
        margin: float,
        *,
        final: bool,
    ) -> SpeechHypothesis:
        """`paths` are the competing readings, this one first. `margin` is over no command."""
        is_speech = 0.5 + 0.5 * math.tanh(_POSTERIOR_SCALE * margin / 2)
        odds = [math.exp(_POSTERIOR_SCALE * (path.score - paths[0].score)) for path in paths]
        words = tuple(
            Word(
                self._vocabulary[span.word],
                self.origin_ns + span.start * FRAME_NS,
                self.origin_ns + span.end * FRAME_NS,
                round(_support(span, paths, odds) * is_speech, 3),
                place < stable,
            )
            for place, span in enumerate(spans)
        )
        share = is_speech / sum(odds)
        alternatives = tuple(
            Alternative(self._text(path), round(share * its_odds, 3))
            for path, its_odds in zip(paths[1:], odds[1:], strict=True)
            if final
        )
        weights = self._conditions_since(spans[0].start)[:, 0]
        # A weight of zero means that the one search is on the lips alone.
        audio_weight = float(weights.mean() if search is self._fused else weights.any())
        if not self._shown:
            # By time, so that a new decoder on the same stream repeats no id.
            self._id = max(self._id + 1, words[0].start_ns // 10**6)
        return SpeechHypothesis(
            id=self._id,
            revision=self._shown.revision + 1 if self._shown else 0,
            final=final,
            start_ns=words[0].start_ns,
            end_ns=words[-1].end_ns,
            confidence=round(share * odds[0], 3),
            words=words,
            alternatives=alternatives,
            audio_weight=round(audio_weight, 3),
        )

    def _text(self, path: Path) -> str:
        return " ".join(self._vocabulary[span.word] for span in path.spans)


def _support(span: Span, paths: Sequence[Path], odds: Sequence[float]) -> float:
    """The share of the readings that have the same word at that moment."""
    middle = (span.start + span.end) // 2
    agreeing = (
        any(
            other and other.word == span.word and other.start <= middle < other.end
            for other in (*path.spans, path.current)
        )
        for path in paths
    )
    return sum(share for share, agrees in zip(odds, agreeing, strict=True) if agrees) / sum(odds)


def _shared_words(spans: Sequence[Span], others: Sequence[Span]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(spans, others, strict=False)) if a.word != b.word)
    return next(differing, min(len(spans), len(others)))
