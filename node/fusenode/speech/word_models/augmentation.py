"""Data augmentation: adds synthetic noise, reverberation and filtering to clean clips.

The ranges of the random draws were chosen by hand to cover varied rooms and microphones.
"""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats


def mix_at_snr(speech: Floats, noise: Floats, snr_db: float) -> Floats:
    """Adds the noise at this signal-to-noise ratio, measured over the whole clip."""
    ratio = np.mean(speech**2) / max(float(np.mean(noise**2)), 1e-20)
    return np.asarray(speech + noise * np.sqrt(ratio / 10 ** (snr_db / 10)), np.float32)


class Augmenter:
    """Holds a set of synthetic noises. Babble is made from `voices`, reversed and shifted in
    pitch.
    """

    def __init__(self, voices: Sequence[Floats], rate_hz: int) -> None:
        self._random = np.random.default_rng(0)
        self._rate_hz = rate_hz
        self._noises = [self._coloured(self._babble(voices), 5) for _ in range(24)]
        self._noises += [self._coloured(self._machine(), 9) for _ in range(40)]

    def degrade(self, speech: Floats, snr_db: float, padding: int = 0) -> Floats:
        """Returns the speech in a random room and noise, with `padding` samples added at each
        end.
        """
        random = self._random
        if random.random() < 0.5:
            speech = self._coloured(speech, 3, reverberant=random.random() < 0.4)
        speech = np.pad(speech, padding)
        noise = np.zeros_like(speech)
        for index in random.integers(len(self._noises), size=random.integers(1, 3)):
            source = self._noises[index]
            places = np.arange(len(speech)) + random.integers(len(source))
            noise += source.take(places, mode="wrap") * (random.uniform(0.3, 1) / source.std())
        return mix_at_snr(speech, noise, snr_db)

    def _babble(self, voices: Sequence[Floats]) -> Floats:
        random, length = self._random, 8 * self._rate_hz
        babble = np.zeros(length)
        for _ in range(random.integers(6, 24)):
            times = np.arange(length) * random.uniform(0.8, 1.35)
            talk = np.concatenate([voices[i][::-1] for i in random.integers(len(voices), size=12)])
            times = (times + random.integers(len(talk))) % len(talk)
            babble += np.interp(times, np.arange(len(talk)), talk) * random.uniform(0.4, 1)
        return self._coloured(babble, 0, reverberant=True)

    def _machine(self) -> Floats:
        """Returns noise with a random spectral slope, a varying level, and knocks."""
        random, length = self._random, 8 * self._rate_hz
        hz = np.fft.rfftfreq(length, 1 / self._rate_hz)
        slope = (1 + hz / 150) ** -random.uniform(-0.3, 1.3)
        noise = np.fft.irfft(np.fft.rfft(random.standard_normal(length)) * slope, length)
        swell_db = random.normal(0, random.uniform(0, 7), int(2 ** random.uniform(2, 8)))
        noise *= 10 ** (_stretched(swell_db, length) / 20) / noise.std()
        for _ in range(random.integers(30)):
            decay = self._decay(random.uniform(0.03, 0.6))
            start = random.integers(length - len(decay))
            knock = self._coloured(decay, 12)
            noise[start : start + len(knock)] += knock / knock.std() * random.uniform(0.1, 1.5)
        return noise

    def _coloured(self, sound: Floats, spread_db: float, *, reverberant: bool = False) -> Floats:
        """Applies a random frequency response, and optionally a room's impulse response."""
        random, size = self._random, 1 << (len(sound) + self._rate_hz // 2).bit_length()
        bins = size // 2 + 1
        gain_db = np.interp(
            np.sqrt(np.arange(bins) / bins), np.linspace(0, 1, 7), random.normal(0, spread_db, 7)
        )
        spectrum = np.fft.rfft(sound, size) * 10 ** (gain_db / 20)
        if reverberant:
            response = self._decay(random.uniform(0.15, 0.7))
            response *= 10 ** random.uniform(-0.6, 0.15) / np.linalg.norm(response)
            response[0] = 1
            spectrum *= np.fft.rfft(response, size)
        return np.fft.irfft(spectrum, size)[: len(sound)].astype(np.float32)

    def _decay(self, duration_s: float) -> Floats:
        """Returns white noise that decays by 60 dB."""
        length = int(duration_s * self._rate_hz)
        return self._random.standard_normal(length) * np.logspace(0, -3, length)


def _stretched(values: Floats, length: int) -> Floats:
    return np.interp(np.linspace(0, len(values) - 1, length), np.arange(len(values)), values)
