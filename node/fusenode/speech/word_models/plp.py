"""Perceptual linear prediction (Hermansky, 1990), with running normalisation.

Per 25 ms window: power spectrum, critical bands, equal loudness, cube root, an all-pole fit of
order 12, and its cepstrum. With energy, deltas and accelerations that makes 39 values, none of
which depends on the microphone's gain.
"""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.speech.compiling import kernel

FRAME_RATE_HZ = 100
FRAME_NS = 10**9 // FRAME_RATE_HZ
ORDER = 12
FEATURES = 3 * (ORDER + 1)
_BANDS = 24
_LOWEST_HZ = 80
_POWER_FLOOR = 1e-9  # far below 16-bit rounding noise, so it only shapes digital silence
MUTE_DB = -100.0
_FLOOR_FRAMES = 250
_FLOOR_QUANTILE = 0.15
_MAX_ENERGY_DB = 35.0
_MEAN_FRAMES = 1000  # the running mean's memory
_PRIOR_FRAMES = 150  # how much speech counts for as much as the training mean
_SLOPE = np.array([-2, -1, 0, 1, 2]) / 10
_DYNAMICS = np.stack([np.eye(9)[4], np.pad(_SLOPE, 2), np.convolve(_SLOPE, _SLOPE)])
_REACH = _DYNAMICS.shape[1] // 2


class Frames(NamedTuple):
    features: Floats  # (frames, 39)
    level_db: Floats
    floor_db: Floats  # the level of the background
    cepstra: Floats | None = None  # as they were heard, from a front end that can learn


class PlpStream:
    """Frame n describes the 10 ms from sample n * hop on. It comes out 48 ms after their end.

    `speech_mean` is the cepstrum of average training speech, or None to leave cepstra as they are.
    """

    def __init__(self, rate_hz: int, speech_mean: Floats | None) -> None:
        self.hop = rate_hz // FRAME_RATE_HZ
        self._window = np.hamming(rate_hz // 40).astype(np.float32)
        self._fft_size = 1 << len(self._window).bit_length()
        self._bands = critical_bands(rate_hz, self._fft_size) / np.sum(self._window**2)
        self._overhang = (len(self._window) - self.hop) // 2
        self._samples = np.zeros(self._overhang, np.float32)
        self._speech_mean = speech_mean
        self._levels_db = np.full(_FLOOR_FRAMES, np.nan)
        self._drift = np.zeros(ORDER + 1)
        self._count = 0
        self._rows: Floats = np.empty((0, ORDER + 3))  # cepstrum, energy, level and floor

    def push(self, samples: Floats, *, last: bool = False) -> Frames:
        """`samples` is mono, with full scale at 1."""
        tail = np.zeros(self._overhang if last else 0, np.float32)
        self._samples = np.concatenate([self._samples, samples, tail], dtype=np.float32)
        parts = [self._rows]
        if len(self._samples) >= len(self._window):
            rows = self._analyse()
            parts += [rows[:1].repeat(_REACH, axis=0), rows] if not len(self._rows) else [rows]
        if last:
            parts.append(parts[-1][-1:].repeat(_REACH, axis=0))
        rows = np.concatenate(parts)
        self._rows = rows[-2 * _REACH :]
        centres = rows[_REACH:-_REACH]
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
        _measure_energy(rows, self._levels_db, self._count)
        if self._speech_mean is not None:
            _remove_drift(rows, self._speech_mean, self._drift)
        self._count += len(rows)
        return rows


def frame_times_ns(first: int, count: int) -> Ints:
    """The middles of these frames."""
    return np.arange(first, first + count) * FRAME_NS + FRAME_NS // 2


def critical_bands(rate_hz: int, fft_size: int) -> Floats:
    """(bins, bands): triangles evenly spaced in mel, times the equal-loudness curve."""
    hz = np.fft.rfftfreq(fft_size, 1 / rate_hz)
    edges = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(0.475 * rate_hz / 700), _BANDS + 2)
    distance = np.abs(np.log1p(hz / 700)[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    loudness = (hz**2 / (hz**2 + 1.6e5)) ** 2 * (hz**2 + 1.44e6) / (hz**2 + 9.61e6)
    return np.asarray(np.maximum(1 - distance, 0) * loudness[:, None], np.float32)


_INVERSE_DFT = np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(ORDER + 1)) / _BANDS)


@kernel
def all_pole_cepstra(autocorrelations: Floats) -> Floats:
    """Levinson's recursion for the predictor a, then c_n = a_n + sum_k (k / n) c_k a_(n-k)."""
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
def _measure_energy(rows: Floats, levels_db: Floats, count: int) -> None:
    """Energy in bels over the background, which is a low quantile of the recent levels."""
    recent = np.empty(_FLOOR_FRAMES)
    for frame in range(len(rows)):
        level_db = rows[frame, -2]
        levels_db[(count + frame) % _FLOOR_FRAMES] = level_db
        heard = 0
        for past_db in levels_db:
            if past_db > MUTE_DB:  # a muted microphone says nothing about the room
                recent[heard] = past_db
                heard += 1
        rank = int(heard * _FLOOR_QUANTILE)
        floor_db = np.sort(recent[:heard])[rank] if heard else MUTE_DB
        rows[frame, -1] = floor_db
        rows[frame, ORDER] = min(max(level_db - floor_db, -10.0), _MAX_ENERGY_DB) / 10


@kernel
def _remove_drift(rows: Floats, speech_mean: Floats, drift: Floats) -> None:
    """Subtracts how far recent speech lies from the training mean. `drift[-1]` is its weight."""
    keep = 1 - 1 / _MEAN_FRAMES
    for row in rows:
        weight = min(max(row[ORDER] - 0.6, 0.0), 1.0)  # 6 to 16 dB over the background
        drift[-1] = keep * drift[-1] + weight
        for n in range(ORDER):
            drift[n] = keep * drift[n] + weight * (row[n] - speech_mean[n])
            row[n] -= drift[n] / (drift[-1] + _PRIOR_FRAMES)


@kernel
def _with_dynamics(rows: Floats, filters: Floats) -> Floats:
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
