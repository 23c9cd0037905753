"""Computes the embedding, the dynamics and the sensor condition of each half second of sound.

Such a half second is called a hop. A backbone with a longer input also hears the hops before it.
"""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d

from fusenode.activity.features.backbone import Backbone
from fusenode.activity.features.windows import MISSING, NOISY, OK, SILENT, Observation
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
        self._backbone, self._takes_samples = backbone, len(shape) == 1
        per_hop = HOP_SAMPLES if self._takes_samples else _FRAMES
        hops, remainder = divmod(shape[-1] or per_hop, per_hop) if shape else (0, 0)
        if shape[:-1] not in ([], [None], [MEL_BANDS]) or remainder or not hops:
            raise InputError(
                f"the backbone {backbone.name} does not take half a second of sound, or a "
                f"multiple; give one whose input is (1, {HOP_SAMPLES}) or "
                f"(1, {MEL_BANDS}, {_FRAMES})"
            )
        self._hops: deque[Floats] = deque(maxlen=hops)  # what the backbone hears
        self._context_samples = hops * HOP_SAMPLES
        self._hops_per_embedding = min(hops, 2)  # saves time, and still hears all of the sound
        self._count, self._condition = 0, MISSING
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
            self._hops.clear()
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
        condition = _condition(hop, power)
        self._hops.append(hop)
        self._count += 1
        # After a change of condition, a window may leave out the hop with the last embedding.
        is_due = self._count % self._hops_per_embedding == 0 or condition != self._condition
        self._condition = condition
        embedding = self._embed() if is_due else None
        return Observation(
            self._pending_ns, condition, embedding, _dynamics(mel), _texture(hop, mel)
        )

    def _embed(self) -> Floats:
        # At the start of a stream, the sound so far is repeated to fill the backbone's input.
        sound = np.resize(np.concatenate(self._hops), self._context_samples)
        return self._backbone.embed(
            sound if self._takes_samples else log_mel(power_spectrogram(sound))
        )


def _dynamics(mel: Floats) -> Floats:
    """Returns the modulation depth of eight broad bands at five rates, and their tonality."""
    fine = mel.reshape(8, -1, _FRAMES)
    envelopes = fine.mean(axis=1)
    modulation = np.abs(np.fft.rfft(envelopes - envelopes.mean(axis=1, keepdims=True))) ** 2
    by_rate = np.sqrt(np.add.reduceat(modulation, [1, 2, 4, 7, 13], axis=1)) / _FRAMES
    tonality = np.diff(fine.mean(axis=2), 2).std(axis=1)
    return np.asarray(np.log(np.append(by_rate, tonality) + 1e-3), np.float32)


def _texture(hop: Floats, mel: Floats) -> Floats:
    """Returns the level, and for eight broad bands, measures of impacts and of machines.

    An impact has a steep onset and a slow decay. A machine has spectral lines that persist.
    """
    envelopes = mel.reshape(8, -1, _FRAMES).mean(axis=1)
    slopes = np.diff(envelopes)
    onsets = np.log(np.maximum(slopes.max(axis=1), 0) + 1e-3)
    lines = (mel - uniform_filter1d(mel, 7, axis=0)).reshape(8, -1, _FRAMES)
    energy = np.square(lines).mean(axis=(1, 2)) + 1e-6
    persistence = [
        (lines[..., lag:] * lines[..., :-lag]).mean(axis=(1, 2)) / energy for lag in (3, 20)
    ]
    level = [np.log(hop.std() + 1e-5)]
    measures = level, onsets, _skewness(envelopes), _skewness(slopes), *np.multiply(persistence, 4)
    return np.concatenate(measures, dtype=np.float32)


def _skewness(rows: Floats) -> Floats:
    centred = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray((centred**3).mean(axis=1) / (centred.std(axis=1) + 1e-3) ** 3)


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
