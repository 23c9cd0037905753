"""Learns from a command that was just recognised, if it was long, clear and said in quiet.

Only the words that had no close rival count. The audio aligns them with their states, and both
the voice and the lips learn from that alignment.
"""

import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.decoding.decoder import Command
from fusenode.speech.phone_models.learned import MAX_MARKS, fading
from fusenode.speech.phone_models.mfcc import noisy_copy
from fusenode.speech.phone_models.phone_loop import silent_states
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.phone_models.visemes import LipSums
from fusenode.speech.phone_models.voice import VoiceSums
from fusenode.speech.word_models.hmms import SILENCE, best_path
from fusenode.speech.word_models.plp import FRAME_RATE_HZ, Frames

# Other speech often passes for a shorter command. Learning from that would make it pass more often.
MIN_PHONES = 6
_MIN_SNR_DB = 33.0  # of the loudest frame
_MIN_MARGIN_PER_FRAME = 0.1
_MIN_WORD_CONFIDENCE = 0.6
_MIN_SEEN = 0.9
_MIN_MOVEMENT = 0.1  # of a DCT value: about 0.2 in speech, and 0.06 at rest
_KEPT_FRAMES = 1200
_REST_FRAMES = 20  # before a command, which show the room, and the lips at rest
_LEVEL_MEMORY = 10  # commands
_UNSURE = -1


class _Heard(NamedTuple):
    """By frame."""

    features: Floats
    cepstra: Floats
    level_db: Floats
    general: Floats  # the states' scores
    adapted: Floats
    contexts: Floats  # of the lips
    seen: np.ndarray


class Learner:
    """Keeps the last 12 s of a stream's features, in memory only."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, _Heard]] = deque()  # each with its first frame
        self._end = 0

    @staticmethod
    def warm_up() -> None:
        _fit(np.zeros((1, 1), np.float32), [0], np.full(1, 0.5))

    def note(
        self, frames: Frames, voices: Sequence[Floats], contexts: Floats, seen: np.ndarray
    ) -> None:
        features, level_db, _, cepstra = frames
        assert cepstra is not None
        block = _Heard(features, cepstra, level_db, voices[0], voices[-1], contexts, seen)
        self._blocks.append((self._end, block))
        self._end += len(seen)
        while self._end - self._blocks[0][0] > _KEPT_FRAMES:
            self._blocks.popleft()

    def teach(self, model: PhoneModel, command: Command) -> PhoneModel:
        """The model after this command; the same one if there was nothing to learn."""
        start, end = command.spans[0].start, command.spans[-1].end
        vocabulary = model.grammar.vocabulary
        phones = sum(model.phone_count(vocabulary[span.word]) for span in command.spans)
        doubtful = phones < MIN_PHONES or command.margin < _MIN_MARGIN_PER_FRAME * (end - start)
        if doubtful or command.snr_db < _MIN_SNR_DB or start < self._blocks[0][0]:
            return model
        firsts, blocks = zip(
            *(each for each in self._blocks if each[0] + len(each[1].seen) > start - _REST_FRAMES),
            strict=True,
        )
        heard = _Heard(*map(np.concatenate, zip(*blocks, strict=True)))
        states = _aligned(model, command, heard, firsts[0])
        if not (frames := int(np.count_nonzero(states > SILENCE))):
            return model
        learned, keep = model.learned, fading(frames)
        count = learned.commands + 1
        level_step_db = (heard.level_db.max() - learned.speech_level_db) / min(count, _LEVEL_MEMORY)
        # The loudest frame is the same, however much the model had learned before.
        mark = f"{zlib.crc32(heard.cepstra[heard.level_db.argmax()].tobytes()):08x}"
        learned = replace(
            learned,
            voice=_with_voice(model, heard, states, keep),
            commands=count,
            speech_s=learned.speech_s + frames / FRAME_RATE_HZ,
            speech_level_db=learned.speech_level_db + float(level_step_db),
            marks=(*learned.marks, mark)[-MAX_MARKS:],
        )
        if _shows_talking(heard, states > SILENCE):
            lips = _with_lips(model, heard, states, keep)
            learned = replace(learned, lips=lips, filmed_commands=learned.filmed_commands + 1)
        # Each command changes the fit less than the one before.
        return model.knowing(
            learned, refit=count % (2 if count < 20 else 5 + 5 * (count > 60)) == 0
        )


def _with_voice(model: PhoneModel, heard: _Heard, states: Ints, keep: float) -> VoiceSums:
    """A noisy copy counts too. A voice that is known only in quiet fails sooner in noise.

    So do the pauses: if only speech learned what noise is like, noise would pass for speech.
    """
    silent = silent_states(model.phones)
    states = np.where(states == SILENCE, silent[heard.general[:, silent].argmax(axis=1)], states)
    copy = noisy_copy(model.phones, heard.cepstra, seed=model.learned.commands)
    features, states = np.concatenate([heard.features, copy]), np.tile(states, 2)
    features, states = features[states != _UNSURE], states[states != _UNSURE]
    shares, senones = model.voices[-1].shares(features, states), model.spelling.senones[states]
    return model.learned.voice.plus(model.phones, features, senones, shares, keep)


def _shows_talking(heard: _Heard, spoken: np.ndarray) -> bool:
    if heard.seen[spoken].mean() < _MIN_SEEN:
        return False
    return bool(heard.contexts[spoken].std(axis=0).mean() > _MIN_MOVEMENT)


def _with_lips(model: PhoneModel, heard: _Heard, states: Ints, keep: float) -> LipSums:
    used = heard.seen & (states != _UNSURE)
    contexts, states = heard.contexts[used], states[used]
    sums, spoken = model.learned.lips or LipSums.empty(), states != SILENCE
    if model.lips:
        sums = sums.judged(model.lips, contexts[spoken], states[spoken])
    return sums.plus(contexts, model.spelling.senones[states], spoken, keep)


def _aligned(model: PhoneModel, command: Command, heard: _Heard, first: int) -> Ints:
    """By frame from `first` on. Each word gets the pronunciation and the voice that fit best."""
    spans, spelling, vocabulary = command.spans, model.spelling, model.grammar.vocabulary
    states = np.full(len(heard.seen), SILENCE)
    for place, span in enumerate(spans):
        part = slice(span.start - first, span.end - first)
        if command.confidences[place] < _MIN_WORD_CONFIDENCE:
            states[part] = _UNSURE
            continue
        before = next((vocabulary[each.word] for each in spans if each.end == span.start), None)
        after = next((vocabulary[each.word] for each in spans if each.start == span.end), None)
        chains = spelling.chains(vocabulary[span.word], before, after)
        fits = [
            _fit(voice[part], chain, spelling.stay)
            for voice in (heard.general, heard.adapted)
            for chain in chains
            if len(chain) <= span.end - span.start
        ]
        states[part] = max(fits, key=lambda fit: fit[0])[1]
    return states


def _fit(scores: Floats, chain: Sequence[int], stay: Floats) -> tuple[float, Ints]:
    cells = np.array(chain)
    states = cells[best_path(scores.take(cells, axis=1), stay[cells], np.zeros(len(cells), bool))]
    return float(scores[np.arange(len(states)), states].sum()), states
