"""Adapts a model to a command that it has just recognised, if that was long and clear.

Only words with a high confidence are used. The audio aligns them with their states, and both the
voice and the lips are adapted to that alignment.
"""

import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.decoding.decoder import AcceptedCommand
from fusenode.speech.frames import FRAME_RATE_HZ, Frames
from fusenode.speech.hmm.topology import SILENCE
from fusenode.speech.hmm.viterbi import best_path
from fusenode.speech.phone_models.learned_statistics import MAX_CHECKSUMS, forgetting_factor
from fusenode.speech.phone_models.lip_adaptation import LipSums
from fusenode.speech.phone_models.mfcc import noisy_copy
from fusenode.speech.phone_models.parameters import LEARNING
from fusenode.speech.phone_models.phone_loop import silent_states
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.phone_models.speaker_adaptation import VoiceSums

_UNSURE = -1  # in place of a state, for the frames of a word with low confidence


class _Block(NamedTuple):
    """The features and scores of consecutive frames."""

    features: Floats
    cepstra: Floats
    level_db: Floats
    general: Floats  # the states' scores by the general acoustic model
    adapted: Floats  # and by the adapted one
    contexts: Floats  # of the lips
    seen: np.ndarray  # whether the mouth was visible


class Learner:
    """Keeps the last 12 s of a stream's features in memory, to learn from a command in them."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, _Block]] = deque()  # each with its first frame
        self._end = 0

    @staticmethod
    def warm_up() -> None:
        _align_chain(np.zeros((1, 1), np.float32), [0], np.full(1, 0.5))

    def remember(
        self, frames: Frames, scores: Sequence[Floats], contexts: Floats, seen: np.ndarray
    ) -> None:
        features, level_db, _, cepstra = frames
        assert cepstra is not None
        block = _Block(features, cepstra, level_db, scores[0], scores[-1], contexts, seen)
        self._blocks.append((self._end, block))
        self._end += len(seen)
        while self._end - self._blocks[0][0] > LEARNING.kept_frames:
            self._blocks.popleft()

    def learn(self, model: PhoneModel, command: AcceptedCommand) -> PhoneModel:
        """Returns the model adapted to this command, or the same model if it is unsuitable."""
        start, end = command.spans[0].start, command.spans[-1].end
        vocabulary = model.grammar.vocabulary
        phones = sum(model.phone_count(vocabulary[span.word]) for span in command.spans)
        doubtful = (
            phones < LEARNING.min_phones
            or command.margin < LEARNING.min_margin_per_frame * (end - start)
        )
        if doubtful or command.snr_db < LEARNING.min_snr_db or start < self._blocks[0][0]:
            return model
        firsts, blocks = zip(
            *(
                each
                for each in self._blocks
                if each[0] + len(each[1].seen) > start - LEARNING.rest_frames
            ),
            strict=True,
        )
        recent = _Block(*map(np.concatenate, zip(*blocks, strict=True)))
        states = _align_command(model, command, recent, firsts[0])
        if not (frames := int(np.count_nonzero(states > SILENCE))):
            return model
        learned, keep = model.learned, forgetting_factor(frames)
        count = learned.commands + 1
        level_step_db = (recent.level_db.max() - learned.speech_level_db) / min(
            count, LEARNING.level_memory
        )
        # The checksum uses the loudest frame, which does not depend on the alignment.
        checksum = f"{zlib.crc32(recent.cepstra[recent.level_db.argmax()].tobytes()):08x}"
        learned = replace(
            learned,
            voice=_with_voice(model, recent, states, keep),
            commands=count,
            speech_s=learned.speech_s + frames / FRAME_RATE_HZ,
            speech_level_db=learned.speech_level_db + float(level_step_db),
            marks=(*learned.marks, checksum)[-MAX_CHECKSUMS:],
        )
        if _lips_move(recent, states > SILENCE):
            lips = _with_lips(model, recent, states, keep)
            learned = replace(learned, lips=lips, filmed_commands=learned.filmed_commands + 1)
        # Refitting is slow, and later commands change less, so it is done ever more rarely.
        refit_period = 2 if count < 20 else 5 if count <= 60 else 10
        return model.with_learned(learned, refit=count % refit_period == 0)


def _with_voice(model: PhoneModel, recent: _Block, states: Ints, keep: float) -> VoiceSums:
    """Returns the voice statistics with this command and a noisy copy of it added.

    Without the copy, the adapted model would be worse in noise. Pauses are added too: if only
    the speech states were adapted to noise, noise would be recognised as speech.
    """
    silent = silent_states(model.phones)
    states = np.where(states == SILENCE, silent[recent.general[:, silent].argmax(axis=1)], states)
    copy = noisy_copy(model.phones, recent.cepstra, seed=model.learned.commands)
    features, states = np.concatenate([recent.features, copy]), np.tile(states, 2)
    features, states = features[states != _UNSURE], states[states != _UNSURE]
    posteriors, senones = (
        model.mixtures[-1].posteriors(features, states),
        model.graph.senones[states],
    )
    return model.learned.voice.plus(model.phones, features, senones, posteriors, keep)


def _lips_move(recent: _Block, spoken: np.ndarray) -> bool:
    if recent.seen[spoken].mean() < LEARNING.min_visible_share:
        return False
    return bool(recent.contexts[spoken].std(axis=0).mean() > LEARNING.min_movement)


def _with_lips(model: PhoneModel, recent: _Block, states: Ints, keep: float) -> LipSums:
    """Returns the lip statistics with this command added, after testing the lips on it."""
    used = recent.seen & (states != _UNSURE)
    contexts, states = recent.contexts[used], states[used]
    sums, spoken = model.learned.lips or LipSums.empty(), states != SILENCE
    if model.lips:
        sums = sums.tested_on(model.lips, contexts[spoken], states[spoken])
    return sums.plus(contexts, model.graph.senones[states], spoken, keep)


def _align_command(model: PhoneModel, command: AcceptedCommand, recent: _Block, first: int) -> Ints:
    """Returns the state of each frame from `first` on, by forced alignment.

    Each word uses the pronunciation and the acoustic model that fit it best.
    """
    spans, graph, vocabulary = command.spans, model.graph, model.grammar.vocabulary
    states = np.full(len(recent.seen), SILENCE)
    for place, span in enumerate(spans):
        part = slice(span.start - first, span.end - first)
        if command.confidences[place] < LEARNING.min_word_confidence:
            states[part] = _UNSURE
            continue
        before = next((vocabulary[each.word] for each in spans if each.end == span.start), None)
        after = next((vocabulary[each.word] for each in spans if each.start == span.end), None)
        chains = graph.chains(vocabulary[span.word], before, after)
        fits = [
            _align_chain(scores[part], chain, graph.stay)
            for scores in (recent.general, recent.adapted)
            for chain in chains
            if len(chain) <= span.end - span.start
        ]
        states[part] = max(fits, key=lambda fit: fit[0])[1]
    return states


def _align_chain(scores: Floats, chain: Sequence[int], stay: Floats) -> tuple[float, Ints]:
    """Aligns the frames with a chain of states. Returns the total score and the states."""
    cells = np.array(chain)
    states = cells[best_path(scores.take(cells, axis=1), stay[cells], np.zeros(len(cells), bool))]
    return float(scores[np.arange(len(states)), states].sum()), states
