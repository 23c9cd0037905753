"""Tests whether a voice said the sentence that the lips showed.

In loud noise, the lips alone can make a sentence score well. So its states are aligned again with
the sound shifted against the lips. Noise fits them as well at any shift, but a voice fits them
much better without one. This needs no model of the noise.

Another voice that says a similar sentence at the same time can pass that test. So the sentence
must also fit the sound nearly as well as the one that the audio finds alone.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.parameters import SYNCHRONY
from fusenode.speech.decoding.search import SearchPath, WordSpan
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.hmm.viterbi import best_path

# Gives a word's HMM states, between two other words. None is a pause.
WordStates: TypeAlias = Callable[[str, str | None, str | None], Sequence[int]]


class Synchrony:
    """Keeps a stream's recent scores."""

    def __init__(self, vocabulary: Sequence[str], word_states: WordStates) -> None:
        self._vocabulary, self._word_states = vocabulary, word_states
        self._blocks: deque[tuple[int, Floats, Floats]] = deque()  # each with its first frame

    @staticmethod
    def warm_up() -> None:
        _aligned_score(np.zeros((1, 1), np.float32), np.ones(1, int))

    def remember(self, frame: int, audio: Floats, fused: Floats | None) -> None:
        if not frame:
            self._blocks.clear()
        self._blocks.append((frame, audio, audio if fused is None else fused))
        while frame - self._blocks[0][0] > SYNCHRONY.kept_frames:
            self._blocks.popleft()

    def strength(self, spans: Sequence[WordSpan]) -> float:
        """Returns the true alignment's lead over the shifted ones.

        It is divided by the root of the duration, so that chance gives the same spread for any.
        """
        if not (spans := [span for span in spans if span.start >= self._blocks[0][0]]):
            return 0.0
        states = self._chain(spans)
        audio, lips = self._scores(states, around=spans)
        least = min(SYNCHRONY.min_shift_frames, len(audio) // 2)
        shifts = np.linspace(least, len(audio) - least, SYNCHRONY.shifts).astype(int)
        shifted = [_aligned_score(np.roll(audio, n, axis=0) + lips, states) for n in shifts]
        return (_joint_score(audio, lips, states) - float(np.mean(shifted))) / math.sqrt(len(audio))

    def conflict(self, spans: Sequence[WordSpan], heard: Sequence[WordSpan]) -> float:
        """Returns how much better the streams fit apart than together, scaled as `strength` is.

        Apart, the lips show the words `spans`, and the voice says `heard` at its own pace.
        """
        if spans[0].start < self._blocks[0][0]:
            return 0.0
        states, other_states = self._chain(spans), self._chain(heard)
        audio, lips = self._scores(states, around=spans)
        other_audio, _ = self._scores(other_states, around=spans)
        apart = _aligned_score(other_audio, other_states) + _aligned_score(lips, states)
        return (apart - _joint_score(audio, lips, states)) / math.sqrt(len(audio))

    def rescored(self, sentences: list[SearchPath], full_lips_strength: float) -> list[SearchPath]:
        """Ranks the sentences again, with less weight for the lips if the voice is clear.

        Finding a command among other voices takes a large weight for the lips. But a voice with
        over `full_lips_strength` tells similar words apart better than they do.
        """
        best = sentences[0]
        if best.spans[0].start < self._blocks[0][0]:
            return sentences
        share = np.float32(full_lips_strength / max(self.strength(best.spans), full_lips_strength))
        scores = []
        for sentence in sentences:
            states = self._chain(sentence.spans)
            audio, lips = self._scores(states, around=best.spans)
            old, new = (_aligned_score(audio + k * lips, states) for k in (1, share))
            scores.append(sentence.score + new - old)
        # The best keeps its score, which is compared with that of "no command".
        ranked = (
            sentence._replace(score=best.score + score - max(scores))
            for sentence, score in zip(sentences, scores, strict=True)
        )
        return sorted(ranked, key=lambda sentence: -sentence.score)

    def _scores(self, states: np.ndarray, around: Sequence[WordSpan]) -> tuple[Floats, Floats]:
        """Returns the audio's and the lips' scores of the states, in and around these words."""
        first, margin = self._blocks[0][0], SYNCHRONY.margin_frames
        frames = slice(max(around[0].start - margin - first, 0), around[-1].end + margin - first)
        audio = np.concatenate([scores[:, states] for _, scores, _ in self._blocks])[frames]
        fused = np.concatenate([scores[:, states] for _, _, scores in self._blocks])[frames]
        return audio, fused - audio

    def _chain(self, spans: Sequence[WordSpan]) -> np.ndarray:
        states = [SILENCE]
        for span in spans:
            before = next((self._vocabulary[s.word] for s in spans if s.end == span.start), None)
            after = next((self._vocabulary[s.word] for s in spans if s.start == span.end), None)
            states += self._word_states(self._vocabulary[span.word], before, after)
            states += [] if after else [SILENCE]
        return np.array(states)


def _joint_score(audio: Floats, lips: Floats, states: np.ndarray) -> float:
    shifts = -SYNCHRONY.jitter_frames, 0, SYNCHRONY.jitter_frames
    return max(_aligned_score(np.roll(audio, n, axis=0) + lips, states) for n in shifts)


def _aligned_score(scores: Floats, states: np.ndarray) -> float:
    stay = np.full(scores.shape[1], SYNCHRONY.stay)
    cells = best_path(np.ascontiguousarray(scores, np.float32), stay, states == SILENCE)
    return float(scores[np.arange(len(cells)), cells].sum())
