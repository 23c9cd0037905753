"""Computes the embedding, the dynamics and the sensor condition of each half second of sound.

Such a half second is called a hop.
"""

import numpy as np
from numpy.typing import ArrayLike

from fusenode.activity.features.backbone import Backbone
from fusenode.activity.features.windows import NOISY, OK, SILENT, Observation
from fusenode.activity.parameters import AUDIO_FEATURES
from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.neural.log_mel import FRAME_STRIDE, MEL_BANDS, RATE_HZ, log_mel, power_spectrogram
from fusenode.sync.sound import ChannelMixer, Resampler

HOP_SAMPLES = 8_000
_HOP_NS = HOP_SAMPLES * 10**9 // RATE_HZ
_FRAMES = HOP_SAMPLES // FRAME_STRIDE
_MAX_SLIP_NS = 100_000_000  # a larger error in a timestamp is a gap in the sound


class AudioFeatures:
    """Resamples one stream of sound, and cuts it into hops."""

    def __init__(self, backbone: Backbone) -> None:
        shape = backbone.input_shape
        wanted = [HOP_SAMPLES] if len(shape) == 1 else [MEL_BANDS, _FRAMES]
        if len(shape) != len(wanted) or any(
            size not in (None, right) for size, right in zip(shape, wanted, strict=True)
        ):
            raise InputError(
                f"the backbone {backbone.name} does not take half a second of sound; give one "
                f"whose input is (1, {HOP_SAMPLES}) or (1, {MEL_BANDS}, {_FRAMES})"
            )
        self._backbone, self._takes_samples = backbone, len(shape) == 1
        self._resampler: Resampler | None = None
        self._pending: Floats = np.zeros(0, np.float32)
        self._pending_ns = self._next_ns = 0
        self._mixer = ChannelMixer()

    def push(self, samples: ArrayLike, rate_hz: int, stamp_ns: int) -> list[Observation]:
        """Returns an observation for each completed hop. A hop never spans a gap.

        `stamp_ns` is the time of the first sample.
        """
        mono = self._mixer.push(samples)
        slip_ns = stamp_ns - self._next_ns
        if not self._resampler or self._resampler.from_hz != rate_hz or abs(slip_ns) > _MAX_SLIP_NS:
            self._resampler = Resampler(rate_hz, RATE_HZ)
            self._pending, self._pending_ns, slip_ns = self._pending[:0], stamp_ns, 0
        self._pending_ns += slip_ns  # follows a sound card's drift
        self._next_ns = stamp_ns + len(mono) * 10**9 // rate_hz
        self._pending = np.concatenate([self._pending, self._resampler.push(mono)])
        observations = []
        while len(self._pending) >= HOP_SAMPLES:
            hop, self._pending = np.split(self._pending, [HOP_SAMPLES])
            self._pending_ns += _HOP_NS
            observations.append(self._observe(hop))
        return observations

    def _observe(self, hop: Floats) -> Observation:
        power = power_spectrogram(hop)
        mel = log_mel(power)
        embedding = self._backbone.embed(hop if self._takes_samples else mel)
        return Observation(self._pending_ns, _condition(hop, power), embedding, _dynamics(mel))


def _dynamics(mel: Floats) -> Floats:
    """Returns the modulation depth of eight broad bands at five rates, and their tonality."""
    fine = mel.reshape(8, -1, _FRAMES)
    envelopes = fine.mean(axis=1)
    modulation = np.abs(np.fft.rfft(envelopes - envelopes.mean(axis=1, keepdims=True))) ** 2
    by_rate = np.sqrt(np.add.reduceat(modulation, [1, 2, 4, 7, 13], axis=1)) / _FRAMES
    tonality = np.diff(fine.mean(axis=2), 2).std(axis=1)
    return np.asarray(np.log(np.append(by_rate, tonality) + 1e-3), np.float32)


def _condition(hop: Floats, power: Floats) -> str:
    """Returns SILENT, NOISY or OK.

    Electrical noise has a steady level and a smooth spectrum. A real steady source, such as a
    motor, has resonances.
    """
    if hop.std() < AUDIO_FEATURES.silent_rms:
        return SILENT
    bands = power[8:88, 2:-1].reshape(20, 4, -1).mean(axis=1) + 1e-20  # 320 Hz to 3.5 kHz
    spectrum = bands.mean(axis=1)
    octaves, spectrum_db = np.log2(np.arange(9.5, 88, 4)), 10 * np.log10(spectrum)
    ripple_db = np.std(spectrum_db - np.polyval(np.polyfit(octaves, spectrum_db, 1), octaves))
    flutter_db = np.std(10 * np.log10((bands / spectrum[:, None]).mean(axis=0)))
    return (
        NOISY
        if ripple_db < AUDIO_FEATURES.max_noise_ripple_db
        and flutter_db < AUDIO_FEATURES.max_noise_flutter_db
        else OK
    )
