import numpy as np
import pytest

from fusenode.speech.decoding.parameters import WORD_MODEL
from fusenode.speech.decoding.search import WordSpan
from fusenode.speech.decoding.synchrony import Synchrony

STATES = {"left": range(1, 31), "right": range(31, 61)}
LEFT, RIGHT = [WordSpan(0, 30, 150)], [WordSpan(1, 30, 150)]


def scores(word, cost, late_frames=0):
    """Each of the word's states lasts four frames. In a frame, every other state has this cost."""
    states = np.roll(np.pad(np.repeat(STATES[word], 4), 30), late_frames)
    return np.where(np.arange(62) == states[:, None], 0, -cost).astype(np.float32)


def watching_left(audio):
    synchrony = Synchrony(list(STATES), lambda word, *_: STATES[word])
    synchrony.remember(0, audio, audio + scores("left", 8))
    return synchrony


@pytest.mark.parametrize("late_frames", [-6, 0, 6])
def test_a_voice_counts_even_if_it_is_slightly_early_or_late(late_frames):
    assert watching_left(scores("left", 5, late_frames)).strength(LEFT) > WORD_MODEL.min_synchrony


def test_noise_does_not_count_as_a_voice():
    noise = np.random.default_rng(0).uniform(-5, 0, (180, 62)).astype(np.float32)
    assert watching_left(noise).strength(LEFT) < WORD_MODEL.min_synchrony


def test_only_a_voice_that_says_something_else_conflicts_with_the_lips():
    assert watching_left(scores("right", 5)).conflict(LEFT, RIGHT) > WORD_MODEL.max_conflict
    assert watching_left(scores("left", 5)).conflict(LEFT, RIGHT) < 0
