import numpy as np
import pytest

from fusenode.recognizers.media import Sound
from fusenode.recognizers.speech.evaluation import Noise, word_errors
from testbed.needs import shared_data


@pytest.mark.parametrize(
    ("said", "heard", "errors"),
    [("abc", "abc", 0), ("abc", "", 3), ("", "a", 1), ("abcd", "bxde", 3)],
)
def test_word_errors_are_the_edit_distance(said, heard, errors):
    assert word_errors(said, heard) == errors


@pytest.mark.parametrize("snr_db", [-6, 12])
def test_noise_is_mixed_at_the_ratio_asked_for(snr_db):
    tone = np.sin(np.arange(80_000), dtype=np.float32)
    mix = Noise(shared_data("av-speech/noise/train.flac")).added_to(Sound(tone, 8000), snr_db, "a")
    ratio = np.mean(tone**2) / np.mean((mix - tone) ** 2)
    assert 10 * np.log10(ratio) == pytest.approx(snr_db, abs=0.01)
