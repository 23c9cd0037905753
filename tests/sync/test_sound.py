import numpy as np
import pytest

from fusenode.recognizers.media import read_sound
from fusenode.sync.sound import ChannelMixer, Resampler, as_mono
from tests.capture.files.videos import ffmpeg

VOICE, OTHER = np.random.default_rng(0).normal(0, 0.1, (2, 16_000)).astype(np.float32)


def streamed(samples, block):
    mixer = ChannelMixer()
    return np.concatenate([mixer.push(samples[n : n + block]) for n in range(0, 16_000, block)])


@pytest.mark.parametrize("gains", [(1, -1), (0.5, -1), (1, 1, -1, -1), (1, -1, 0), (1, 1)])
def test_channels_of_opposite_polarity_add_up(gains):
    samples, expected = np.outer(VOICE, gains), VOICE * np.abs(gains).mean()
    np.testing.assert_allclose(as_mono(samples), expected, atol=1e-6)
    np.testing.assert_allclose(streamed(samples, 320), expected, atol=1e-6)


def test_unrelated_channels_are_averaged_even_with_opposite_offsets():
    samples = np.stack([VOICE + 0.5, OTHER - 0.5], axis=1)
    np.testing.assert_array_equal(streamed(samples, 320), samples.mean(axis=1))


def test_the_polarity_is_remembered_through_a_quiet_passage():
    samples = np.stack([VOICE, -VOICE], axis=1)
    samples[8000:] = 0.01 * OTHER[8000:, None]
    assert not streamed(samples, 320)[8000:].any()


@pytest.mark.parametrize("codec", ["pcm_alaw", "pcm_mulaw"])
@pytest.mark.slow
def test_narrow_band_sound_in_antiphase_arrives_intact(tmp_path, codec):
    tone = "aevalsrc=0.5*sin(2*PI*3100*t)|-0.5*sin(2*PI*3100*t):s=8000:d=1"
    sound = read_sound(ffmpeg("-f", "lavfi", "-i", tone, "-c:a", codec, tmp_path / "a.wav"), 2)
    wide = Resampler(sound.rate_hz, 16_000).push(sound.samples, last=True)
    expected = 0.5 * np.sin(2 * np.pi * 3100 * np.arange(16_000) / 16_000)
    assert np.abs(wide - expected)[200:-200].max() < 0.03


def test_two_opposed_channels_are_mended_beside_a_louder_unrelated_one():
    voice, noise = np.random.default_rng(0).normal(0, 0.1, (2, 8000))
    mono = ChannelMixer().push(np.stack([voice, -voice, 2 * noise, -2 * noise], axis=1))
    assert mono @ voice / (voice @ voice) == pytest.approx(0.5, abs=0.05)
