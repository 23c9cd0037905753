"""Trains left-to-right word HMMs by embedded Viterbi re-estimation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.speech.hmm.mixtures import Mixtures, fit_mixtures
from fusenode.speech.hmm.topology import SILENCE, Topology
from fusenode.speech.hmm.viterbi import best_path
from fusenode.speech.word_models.parameters import ALIGNMENT

ROUNDS = len(ALIGNMENT.components_by_round)


class Alignment(NamedTuple):
    states: Ints  # by frame
    positions: Ints  # of the frame's word in the transcript; -1 in silence


@dataclass(frozen=True)
class Utterance:
    words: Sequence[str]
    features: Floats  # (frames, dimensions)
    first_guess: Ints  # as `Alignment.positions`
    margin: int = 0  # frames at each end that are known to be silence


def fit_round(features: Floats, states: Ints, state_count: int, components: int) -> Mixtures:
    """Fits the mixtures for one round of re-estimation."""
    return fit_mixtures(
        features,
        states,
        state_count,
        components=components,
        frames_per_component=ALIGNMENT.frames_per_component,
        prior_frames=ALIGNMENT.prior_frames,
        background_components=4 * components,
    )


def reestimate(
    utterances: Sequence[Utterance],
    on_round: Callable[[int], object] = lambda _: None,
    fit: Callable[[Floats, Ints, int, int], Mixtures] = fit_round,
) -> tuple[Topology, Mixtures]:
    """Alternates between fitting the states and aligning whole sentences with them.

    Words get states in proportion to their duration.
    """
    lexicon = _numbered(
        {word: ALIGNMENT.initial_states for each in utterances for word in each.words}
    )
    alignments = [_uniform_alignment(each.words, each.first_guess, lexicon) for each in utterances]
    for number, components in enumerate(ALIGNMENT.components_by_round):
        kept = [(u, a) for u, a in zip(utterances, alignments, strict=True) if a is not None]
        if not kept:
            raise InputError("every clip is silent or too short for its words; check the clips")
        if number in ALIGNMENT.resize_rounds:
            lexicon = _numbered(_state_counts(kept))
            kept = [(u, _uniform_alignment(u.words, a.positions, lexicon) or a) for u, a in kept]
        states = np.concatenate([a.states for _, a in kept])
        topology = Topology(lexicon, _stay_probabilities(states, lexicon))
        features = np.concatenate([u.features for u, _ in kept])
        mixtures = fit(features, states, len(topology.stay), components)
        if number + 1 < ROUNDS:
            alignments = [align(u, topology, mixtures) for u in utterances]
        on_round(number + 1)
    return topology, mixtures


def align(utterance: Utterance, topology: Topology, mixtures: Mixtures) -> Alignment | None:
    """Returns the best path through the words, with optional silence around each.

    It returns None if the utterance has fewer frames than its words have states.
    """
    words, margin = utterance.words, utterance.margin
    chain, owners = [SILENCE], [-1]
    for position, word in enumerate(words):
        chain += [*topology.lexicon[word], SILENCE]
        owners += [position] * len(topology.lexicon[word]) + [-1]
    states, positions = np.array(chain), np.array(owners)
    features = utterance.features[margin : len(utterance.features) - margin]
    if len(features) < len(chain) - len(words) - 1:
        return None
    distinct, columns = np.unique(states, return_inverse=True)
    scores = mixtures.of_states(distinct).log_likelihoods(features).take(columns, axis=1)
    path = np.pad(best_path(scores, topology.stay[states].astype(float), positions < 0), margin)
    return Alignment(states[path], positions[path])


def guess_positions(word_count: int, level_db: Floats) -> Ints:
    """Divides the loud part of a clip equally among its words (a flat start)."""
    positions = np.full(len(level_db), -1)
    quiet_db, peak_db = np.percentile(level_db, [10, 97])
    loud = np.flatnonzero(level_db >= max(peak_db - 22, min(quiet_db + 6, peak_db - 12)))
    if word_count:
        length = loud[-1] + 1 - loud[0]
        positions[loud[0] : loud[-1] + 1] = np.arange(length) * word_count // length
    return positions


def _uniform_alignment(
    words: Sequence[str], positions: Ints, lexicon: Mapping[str, Sequence[int]]
) -> Alignment | None:
    """Divides each word's frames equally among its states."""
    states = np.full(len(positions), SILENCE)
    for position, word in enumerate(words):
        frames, chain = np.flatnonzero(positions == position), np.array(lexicon[word])
        if not len(frames):
            return None
        states[frames] = chain[np.arange(len(frames)) * len(chain) // len(frames)]
    return Alignment(states, positions)


def _state_counts(aligned: Sequence[tuple[Utterance, Alignment]]) -> dict[str, int]:
    """Chooses each word's number of states, so that its fastest examples still fit."""
    lengths: dict[str, list[int]] = {}
    for utterance, alignment in aligned:
        frames = np.bincount(alignment.positions + 1)[1:]
        for word, length in zip(utterance.words, frames, strict=True):
            lengths.setdefault(word, []).append(length)
    counts = {}
    for word, spans in lengths.items():
        shortest, median = np.percentile(spans, [2, 50])
        counts[word] = round(
            max(
                min(median / ALIGNMENT.frames_per_state, 0.8 * shortest, ALIGNMENT.max_states),
                ALIGNMENT.min_states,
            )
        )
    return counts


def _numbered(state_counts: Mapping[str, int]) -> dict[str, list[int]]:
    """Returns a lexicon that gives each word its own consecutive states."""
    lexicon, first = {}, SILENCE + 1
    for word, count in sorted(state_counts.items()):
        lexicon[word] = list(range(first, first + count))
        first += count
    return lexicon


def _stay_probabilities(states: Ints, lexicon: Mapping[str, Sequence[int]]) -> Floats:
    count = 1 + sum(map(len, lexicon.values()))
    stays = np.bincount(states[1:][states[1:] == states[:-1]], minlength=count)
    stay: Floats = (stays + 2) / (np.bincount(states, minlength=count) + 4)
    stay[SILENCE] = ALIGNMENT.silence_stay  # clips have shorter silences than a live stream
    return stay
