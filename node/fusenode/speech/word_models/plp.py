"""Perceptual linear prediction (Hermansky, 1990), with running normalisation.

Per 25 ms window: power spectrum, critical bands, equal loudness, cube root, an all-pole fit of
order 12, and its cepstrum. With energy, deltas and accelerations that makes 39 values, none of
which depends on the microphone's gain.
"""

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.frames import FRAME_RATE_HZ, Frames
from fusenode.speech.kernels import kernel
from fusenode.speech.word_models.parameters import PLP

ORDER = 12
FEATURES = 3 * (ORDER + 1)
_BANDS = 24
_LOWEST_HZ = 80
_POWER_FLOOR = 1e-9  # far below 16-bit rounding noise, so it only shapes digital silence
MUTE_DB = -100.0
# Filters over nine frames, for a value itself, its delta and its acceleration.
_SLOPE = np.array([-2, -1, 0, 1, 2]) / 10
_DYNAMICS = np.stack([np.eye(9)[4], np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)])
_CONTEXT_FRAMES = _DYNAMICS.shape[1] // 2


class PlpStream:
    """Computes the features of one stream of sound.

    Frame n describes the 10 ms from sample n * hop, and is returned 48 ms after they end.
    `speech_mean` is the mean cepstrum of the training speech. None turns off mean normalisation.
    """

    def __init__(self, rate_hz: int, speech_mean: Floats | None) -> None:
        self.hop = rate_hz // FRAME_RATE_HZ
        self._window = np.hamming(rate_hz // 40).astype(np.float32)
        self._fft_size = 1 << len(self._window).bit_length()
        self._bands = critical_bands(rate_hz, self._fft_size) / np.sum(self._window**2)
        self._overhang = (len(self._window) - self.hop) // 2
        self._samples = np.zeros(self._overhang, np.float32)
        self._speech_mean = speech_mean
        self._levels_db = np.full(PLP.floor_frames, np.nan)
        self._drift = np.zeros(ORDER + 1)
        self._count = 0
        self._rows: Floats = np.empty((0, ORDER + 3))  # cepstrum, energy, level and floor

    def push(self, samples: Floats, *, last: bool = False) -> Frames:
        """Returns the frames that these mono samples complete. `last` ends the stream."""
        tail = np.zeros(self._overhang if last else 0, np.float32)
        self._samples = np.concatenate([self._samples, samples, tail], dtype=np.float32)
        parts = [self._rows]
        if len(self._samples) >= len(self._window):
            rows = self._analyse()
            parts += (
                [rows[:1].repeat(_CONTEXT_FRAMES, axis=0), rows] if not len(self._rows) else [rows]
            )
        if last:
            parts.append(parts[-1][-1:].repeat(_CONTEXT_FRAMES, axis=0))
        rows = np.concatenate(parts)
        self._rows = rows[-2 * _CONTEXT_FRAMES :]
        centres = rows[_CONTEXT_FRAMES:-_CONTEXT_FRAMES]
        return Frames(_with_dynamics(rows, _DYNAMICS), centres[:, -2], centres[:, -1])

    def _analyse(self) -> Floats:
        size, step = len(self._window), self._samples.itemsize
        shape = (len(self._samples) - size) // self.hop + 1, size
        windows = np.ndarray(shape, np.float32, self._samples.data, strides=(self.hop * step, step))
        self._samples = self._samples[len(windows) * self.hop :]
        spectrum = np.fft.rfft(windows * self._window, self._fft_size)
        power = np.square(np.abs(spectrum), dtype=np.float32) @ self._bands
        rows = np.empty((len(windows), ORDER + 3))
        rows[:, -2] = 10 * np.log10(power.sum(axis=1) / self._fft_size + 1e-14)
        rows[:, :ORDER] = all_pole_cepstra(np.cbrt(power + _POWER_FLOOR) @ _INVERSE_DFT)
        _measure_energy(rows, self._levels_db, self._count, PLP.floor_quantile, PLP.max_energy_db)
        if self._speech_mean is not None:
            _remove_drift(rows, self._speech_mean, self._drift, PLP.mean_frames, PLP.prior_frames)
        self._count += len(rows)
        return rows


def critical_bands(rate_hz: int, fft_size: int) -> Floats:
    """Returns filters (bins, bands): mel-spaced triangles times the equal-loudness curve."""
    hz = np.fft.rfftfreq(fft_size, 1 / rate_hz)
    edges = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(0.475 * rate_hz / 700), _BANDS + 2)
    distance = np.abs(np.log1p(hz / 700)[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    loudness = (hz**2 / (hz**2 + 1.6e5)) ** 2 * (hz**2 + 1.44e6) / (hz**2 + 9.61e6)
    return np.asarray(np.maximum(1 - distance, 0) * loudness[:, None], np.float32)


_INVERSE_DFT = np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(ORDER + 1)) / _BANDS)


@kernel
def all_pole_cepstra(autocorrelations: Floats) -> Floats:
    """Returns the cepstrum c of each frame's all-pole model.

    Levinson's recursion gives the predictor a. Then c_n = a_n + sum_k (k / n) c_k a_(n-k).
    """
    cepstra = np.empty((len(autocorrelations), ORDER))
    a, previous = np.zeros(ORDER + 1), np.zeros(ORDER + 1)
    for frame in range(len(cepstra)):
        r, c = autocorrelations[frame], cepstra[frame]
        error = r[0]
        for n in range(1, ORDER + 1):
            residual = r[n]
            for k in range(1, n):
                previous[k] = a[k]
                residual -= a[k] * r[n - k]
            a[n] = residual / error
            for k in range(1, n):
                a[k] -= a[n] * previous[n - k]
            error *= 1 - a[n] ** 2
        for n in range(1, ORDER + 1):
            c[n - 1] = a[n]
            for k in range(1, n):
                c[n - 1] += k / n * c[k - 1] * a[n - k]
    return cepstra


@kernel
def _measure_energy(
    rows: Floats, levels_db: Floats, count: int, floor_quantile: float, max_energy_db: float
) -> None:
    """Fills in each row's background level, and its energy above that in bels.

    The background is a low quantile of `levels_db`, a ring buffer of the recent levels.
    """
    recent = np.empty(len(levels_db))
    for frame in range(len(rows)):
        level_db = rows[frame, -2]
        levels_db[(count + frame) % len(levels_db)] = level_db
        heard = 0
        for past_db in levels_db:
            if past_db > MUTE_DB:  # a muted microphone says nothing about the room
                recent[heard] = past_db
                heard += 1
        rank = int(heard * floor_quantile)
        floor_db = np.sort(recent[:heard])[rank] if heard else MUTE_DB
        rows[frame, -1] = floor_db
        rows[frame, ORDER] = min(max(level_db - floor_db, -10.0), max_energy_db) / 10


@kernel
def _remove_drift(
    rows: Floats, speech_mean: Floats, drift: Floats, memory_frames: int, prior_frames: int
) -> None:
    """Subtracts the difference between the running cepstral mean and the training mean.

    `drift` holds the weighted sum of that difference, followed by the sum of the weights.
    """
    keep = 1 - 1 / memory_frames
    for row in rows:
        weight = min(max(row[ORDER] - 0.6, 0.0), 1.0)  # 6 to 16 dB over the background
        drift[-1] = keep * drift[-1] + weight
        for n in range(ORDER):
            drift[n] = keep * drift[n] + weight * (row[n] - speech_mean[n])
            row[n] -= drift[n] / (drift[-1] + prior_frames)


@kernel
def _with_dynamics(rows: Floats, filters: Floats) -> Floats:
    """Returns the features with their deltas and accelerations."""
    taps = filters.shape[1]
    features = np.zeros((max(len(rows) - taps + 1, 0), FEATURES), np.float32)
    for frame in range(len(features)):
        for order in range(3):
            for n in range(ORDER + 1):
                total = 0.0
                for tap in range(taps):
                    total += filters[order, tap] * rows[frame + tap, n]
                features[frame, order * (ORDER + 1) + n] = total
    return features
