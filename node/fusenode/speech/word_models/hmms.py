"""Left-to-right word HMMs, and their training by embedded Viterbi re-estimation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.speech.compiling import kernel
from fusenode.speech.word_models.mixtures import Mixtures, fit_mixtures

SILENCE = 0  # the state that silence before and after speech, and pauses within it, share
_FIRST_STATES = 4  # a word's, until its length is known
_FRAMES_PER_STATE = 2.2
_MAX_STATES = 13
_COMPONENTS = (1, 1, 1, 1, 1, 1, 1, 2, 3, 4)  # by round
_RESIZE_ROUNDS = (3, 6)
ROUNDS = len(_COMPONENTS)


@dataclass(frozen=True, eq=False)
class Topology:
    """Each word is a chain of states. Words may share states, as phone models do."""

    lexicon: Mapping[str, Sequence[int]]
    stay: Floats  # (states,): the probability of spending another frame in the state


class Alignment(NamedTuple):
    states: Ints  # by frame
    positions: Ints  # of the frame's word in the transcript; -1 in silence


@dataclass(frozen=True)
class Utterance:
    words: Sequence[str]
    streams: Sequence[Floats]  # each (frames, dimensions)
    first_guess: Ints  # as `Alignment.positions`
    margin: int = 0  # frames at each end that are known to be silence


def reestimate(
    utterances: Sequence[Utterance],
    stream_weights: Sequence[float] = (1.0,),
    on_round: Callable[[int], object] = lambda _: None,
) -> tuple[Topology, list[Mixtures]]:
    """Alternates fitting the states and aligning whole sentences with them.

    Words get states in proportion to their length. The result has mixtures for each stream.
    """
    lexicon = _numbered({word: _FIRST_STATES for each in utterances for word in each.words})
    alignments = [_spread(each.words, each.first_guess, lexicon) for each in utterances]
    for number, components in enumerate(_COMPONENTS):
        kept = [(u, a) for u, a in zip(utterances, alignments, strict=True) if a is not None]
        if not kept:
            raise InputError("every clip is silent or too short for its words; check the clips")
        if number in _RESIZE_ROUNDS:
            lexicon = _numbered(_state_counts(kept))
            kept = [(u, _spread(u.words, a.positions, lexicon) or a) for u, a in kept]
        states = np.concatenate([a.states for _, a in kept])
        topology = Topology(lexicon, _stay_probabilities(states, lexicon))
        mixtures = [
            fit_mixtures(
                np.concatenate(stream),
                states,
                len(topology.stay),
                components=components,
                frames_per_component=60,
                prior_frames=20,
                background_components=4 * components,
            )
            for stream in zip(*(u.streams for u, _ in kept), strict=True)
        ]
        if number + 1 < ROUNDS:
            alignments = [align(u, topology, mixtures, stream_weights) for u in utterances]
        on_round(number + 1)
    return topology, mixtures


def align(
    utterance: Utterance,
    topology: Topology,
    mixtures: Sequence[Mixtures],
    stream_weights: Sequence[float] = (1.0,),
) -> Alignment | None:
    """The best path through the words, with optional silence round each; None if none fits."""
    words, margin = utterance.words, utterance.margin
    chain, owners = [SILENCE], [-1]
    for position, word in enumerate(words):
        chain += [*topology.lexicon[word], SILENCE]
        owners += [position] * len(topology.lexicon[word]) + [-1]
    states, positions = np.array(chain), np.array(owners)
    streams = [x[margin : len(x) - margin] for x in utterance.streams]
    if len(streams[0]) < len(chain) - len(words) - 1:
        return None
    distinct, columns = np.unique(states, return_inverse=True)
    parts = [
        weight * stream.of_states(distinct).log_likelihoods(x)
        for stream, x, weight in zip(mixtures, streams, stream_weights, strict=True)
    ]
    scores = np.sum(parts, axis=0, dtype=np.float32).take(columns, axis=1)
    path = np.pad(best_path(scores, topology.stay[states].astype(float), positions < 0), margin)
    return Alignment(states[path], positions[path])


@kernel
def best_path(scores: Floats, stay: Floats, optional: np.ndarray) -> Ints:
    """Viterbi along a chain of (frames, cells) scores, in which `optional` cells may be skipped."""
    frames, cells = scores.shape
    log_stay, log_leave = np.log(stay), np.log(1 - stay)
    total = np.full(cells, -np.inf)
    steps = np.zeros((frames, cells), np.int8)
    for cell in range(min(2 if optional[0] else 1, cells)):
        total[cell] = scores[0, cell]
    for frame in range(1, frames):
        for cell in range(cells - 1, -1, -1):
            best = total[cell] + log_stay[cell]
            for step in range(1, min(cell, 2 if optional[cell - 1] else 1) + 1):
                if total[cell - step] + log_leave[cell - step] > best:
                    best = total[cell - step] + log_leave[cell - step]
                    steps[frame, cell] = step
            total[cell] = best + scores[frame, cell]
    cell = cells - 1
    if cell and optional[cell] and total[cell - 1] > total[cell]:
        cell -= 1
    path = np.empty(frames, np.int64)
    for frame in range(frames - 1, -1, -1):
        path[frame] = cell
        cell -= steps[frame, cell]
    return path


def guess_positions(word_count: int, level_db: Floats) -> Ints:
    """Shares the loud stretch of a clip equally among its words."""
    positions = np.full(len(level_db), -1)
    quiet_db, peak_db = np.percentile(level_db, [10, 97])
    loud = np.flatnonzero(level_db >= max(peak_db - 22, min(quiet_db + 6, peak_db - 12)))
    if word_count:
        length = loud[-1] + 1 - loud[0]
        positions[loud[0] : loud[-1] + 1] = np.arange(length) * word_count // length
    return positions


def _spread(
    words: Sequence[str], positions: Ints, lexicon: Mapping[str, Sequence[int]]
) -> Alignment | None:
    """Shares each word's frames equally among its states."""
    states = np.full(len(positions), SILENCE)
    for position, word in enumerate(words):
        frames, chain = np.flatnonzero(positions == position), np.array(lexicon[word])
        if not len(frames):
            return None
        states[frames] = chain[np.arange(len(frames)) * len(chain) // len(frames)]
    return Alignment(states, positions)


def _state_counts(aligned: Sequence[tuple[Utterance, Alignment]]) -> dict[str, int]:
    lengths: dict[str, list[int]] = {}
    for utterance, alignment in aligned:
        frames = np.bincount(alignment.positions + 1)[1:]
        for word, length in zip(utterance.words, frames, strict=True):
            lengths.setdefault(word, []).append(length)
    counts = {}
    for word, spans in lengths.items():
        brisk, usual = np.percentile(spans, [2, 50])
        counts[word] = round(max(min(usual / _FRAMES_PER_STATE, 0.8 * brisk, _MAX_STATES), 3))
    return counts


def _numbered(state_counts: Mapping[str, int]) -> dict[str, list[int]]:
    lexicon, first = {}, SILENCE + 1
    for word, count in sorted(state_counts.items()):
        lexicon[word] = list(range(first, first + count))
        first += count
    return lexicon


def _stay_probabilities(states: Ints, lexicon: Mapping[str, Sequence[int]]) -> Floats:
    count = 1 + sum(map(len, lexicon.values()))
    stays = np.bincount(states[1:][states[1:] == states[:-1]], minlength=count)
    stay: Floats = (stays + 2) / (np.bincount(states, minlength=count) + 4)
    stay[SILENCE] = 0.95  # a live stream's silences are unlike those of trimmed clips
    return stay
