import numpy as np
import pytest

from fusenode.speech.second_pass.endpointing import Endpointer, Span
from fusenode.speech.second_pass.history import History
from fusenode.speech.second_pass.quiet_gate import QuietGate

HOP = 160


def noise(*stretches):
    """Each stretch is a number of frames and a level in dB."""
    gains = np.concatenate([np.full(frames, 10 ** (db / 20)) for frames, db in stretches])
    return np.random.default_rng(0).normal(size=(len(gains), HOP)) * gains[:, None]


def talk(db, syllables):
    return [(14, db), (8, -70)] * syllables


def utterance(*stretches):
    endpointer = Endpointer()
    endpointer.push(noise(*stretches))
    return endpointer.utterance()


def test_steady_noise_is_no_utterance():
    assert utterance((300, -30)) is None


def test_a_quieter_talker_counts_as_a_pause():
    found = utterance(*talk(-35, 10), (40, -20), *talk(-35, 3))
    assert found == pytest.approx((220, 260), abs=4)


def test_a_word_in_the_middle_of_talk_is_not_an_utterance_of_its_own():
    found = utterance((50, -70), *talk(-23, 10), (40, -20), *talk(-23, 3))
    assert found == pytest.approx((50, 368), abs=4)


def test_a_soft_ending_belongs_to_the_utterance():
    found = utterance((100, -70), (40, -20), (60, -38), (40, -70))
    assert found == pytest.approx((100, 200), abs=4)


@pytest.mark.parametrize(
    ("before", "is_talk"), [(talk(-40, 9), True), ([(120, -70), (78, -45)], False)]
)
def test_a_noise_that_begins_is_not_taken_for_a_talker(before, is_talk):
    endpointer = Endpointer()
    endpointer.push(noise(*before, (40, -20), (30, -70)))
    assert endpointer.loudness(Span(195, 250)).is_over_talk == is_talk


def test_history_gives_any_range_that_it_has_kept():
    history = History()
    for block in np.split(np.arange(40), [3, 11, 12, 30]):
        history.append(block)
    history.forget_before(5)
    for start in range(5, 40):
        for end in range(start + 1, 41):
            assert history.between(start, end).tolist() == list(range(start, end))


def test_the_gate_drops_only_steady_sound_and_counts_all_of_it():
    gate, blocks = QuietGate(), noise((800, -60), (40, -50), (80, -60)).reshape(-1, 8 * HOP)
    dropped, passed = zip(*(gate.push(block, keep_open=False) for block in blocks), strict=True)
    kept = np.concatenate([block for each in passed for block in each])
    assert sum(dropped) + len(kept) == blocks.size
    assert sum(dropped) > 0.6 * blocks.size
    assert np.array_equal(kept[-19 * 8 * HOP :], blocks[-19:].ravel())
