import numpy as np
import pytest

from fusenode.speech.grammar.pronouncing import with_weak_vowels
from fusenode.speech.second_pass.endpointing import Loudness
from fusenode.speech.second_pass.frication import ends_in_frication


def has_frication(ending_db, *, is_over_talk=False):
    """A vowel at 60 dB above the background is followed by frames at these levels."""
    levels_db = np.array([*[0] * 25, *[60] * 15, *ending_db, *[0] * 20], float)
    frames = np.random.default_rng(0).normal(size=(len(levels_db), 160))
    frames *= 1e-4 * 10 ** (levels_db[:, None] / 20)
    return ends_in_frication(frames, Loudness(levels_db, 0, is_over_talk))


def test_steady_noise_after_the_vowel_is_a_fricative_unless_somebody_else_talks():
    assert has_frication([30] * 10)
    assert not has_frication([30] * 10, is_over_talk=True)


@pytest.mark.parametrize(
    "ending_db",
    [[], [0] * 4 + [30] * 8, range(40, 0, -2), [8] * 10],
    ids=["no release", "closure and burst", "echo", "faint breath"],
)
def test_the_endings_of_a_stop_are_no_fricative(ending_db):
    assert not has_frication(ending_db)


@pytest.mark.parametrize(
    ("phones", "added"),
    [("R AA B ER T", ["R AA B AH T"]), ("T ER N", []), ("B AE T ER IY", [])],
)
def test_only_a_later_syllable_without_a_following_vowel_loses_its_r(phones, added):
    assert list(map(" ".join, with_weak_vowels([phones.split()]))) == [phones, *added]
