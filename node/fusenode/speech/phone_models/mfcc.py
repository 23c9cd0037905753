"""Computes the mel-frequency cepstral coefficients (MFCCs) that a Sphinx model expects.

For each window of 16 kHz sound, pre-emphasis, the power spectrum, 25 mel bands, the logarithm, a
DCT and liftering give 13 cepstra. Noise and channel are then removed. Deltas and accelerations
bring the total to 39 values.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusenode.core.arrays import Floats
from fusenode.speech.frames import FRAME_RATE_HZ, Frames
from fusenode.speech.phone_models.acoustic_model import CEPSTRA, PhoneSet
from fusenode.speech.phone_models.noise_compensation import (
    BANDS,
    ROW_SIZE,
    TO_BANDS,
    TO_CEPSTRA,
    NoiseCompensator,
)
from fusenode.speech.phone_models.parameters import LEARNING

RATE_HZ = 16_000
_WINDOW = np.hamming(410)
_FFT_SIZE = 512
_LOWEST_HZ, _HIGHEST_HZ = 130, 6800
_PRE_EMPHASIS = 0.97
_POWER_FLOOR = 1e-10  # below 16-bit rounding noise, so it only shapes digital silence
# Filters over seven frames, for a value itself, its delta and its acceleration.
_DYNAMICS = np.array([[0, 0, 0, 1, 0, 0, 0], [0, -1, 0, 0, 0, 1, 0], [1, 0, -1, 0, -1, 0, 1]])
_CONTEXT_FRAMES = _DYNAMICS.shape[1] // 2


def _mel_bands() -> Floats:
    """Returns filters (bins, bands): triangles of unit area, with their corners on bins."""
    bin_hz = RATE_HZ / _FFT_SIZE
    mels = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(_HIGHEST_HZ / 700), BANDS + 2)
    corners = sliding_window_view(np.rint(700 * np.expm1(mels) / bin_hz), 3)
    bins = np.arange(_FFT_SIZE // 2 + 1)
    return np.transpose([np.interp(bins, c, [0, 2 / np.ptp(c) / bin_hz, 0]) for c in corners])


_BANDS = _mel_bands()


def band_powers(samples: Floats) -> Floats:
    """Returns (frames, bands). The first sample is used only for pre-emphasis."""
    emphasised = samples[1:] - _PRE_EMPHASIS * samples[:-1]
    windows = sliding_window_view(emphasised, len(_WINDOW))[:: MfccStream.hop]
    return np.asarray(np.abs(np.fft.rfft(windows * _WINDOW, _FFT_SIZE)) ** 2 @ _BANDS)


class MfccStream:
    """Computes the features of one stream. The first frames of speech are returned late."""

    hop = RATE_HZ // FRAME_RATE_HZ
    _OVERHANG = (len(_WINDOW) - hop) // 2

    def __init__(self, phones: PhoneSet) -> None:
        self._compensator = NoiseCompensator(phones)
        self._samples: Floats = np.zeros(self._OVERHANG + 1)
        self._rows: Floats = np.empty((0, ROW_SIZE))

    def push(self, samples: Floats, *, last: bool = False) -> Frames:
        self._samples = np.concatenate([self._samples, samples, np.zeros(self._OVERHANG * last)])
        powers: Floats = np.empty((0, BANDS))
        if len(self._samples) > len(_WINDOW):
            powers = band_powers(self._samples) + _POWER_FLOOR
            self._samples = self._samples[len(powers) * self.hop :]
        return self.push_bands(powers, last=last)

    def push_bands(self, powers: Floats, *, last: bool = False) -> Frames:
        level_db = 10 * np.log10(powers.sum(axis=1))
        new = self._compensator.push(np.log(powers) @ TO_CEPSTRA, level_db, last=last)
        before = self._rows if len(self._rows) else new[:1].repeat(_CONTEXT_FRAMES, axis=0)
        rows = np.concatenate([before, new])
        if last:
            rows = np.concatenate([rows, rows[-1:].repeat(_CONTEXT_FRAMES, axis=0)])
        self._rows, centres = rows[-2 * _CONTEXT_FRAMES :], rows[_CONTEXT_FRAMES:-_CONTEXT_FRAMES]
        around = rows[
            np.arange(len(centres))[:, None] + np.arange(2 * _CONTEXT_FRAMES + 1), :CEPSTRA
        ]
        features = (_DYNAMICS @ around).reshape(-1, len(_DYNAMICS) * CEPSTRA)
        level_db, floor_db = centres[:, -2:].T
        return Frames(features.astype(np.float32), level_db, floor_db, centres[:, CEPSTRA:-2])


def noisy_copy(phones: PhoneSet, cepstra: Floats, seed: int) -> Floats:
    """Returns the features that these frames would have had in random loud noise."""
    random = np.random.default_rng(seed)
    speech = np.pad(np.exp(cepstra @ TO_BANDS), ((LEARNING.copy_lead_in_frames, 0), (0, 0)))
    tilt = np.interp(np.arange(BANDS), np.linspace(0, BANDS - 1, 5), random.normal(size=5))
    spectrum = speech.mean(axis=0) ** random.uniform(0.5, 1) * np.exp(tilt)
    white = random.normal(size=speech.shape)
    smooth = cv2.GaussianBlur(white, (0, 0), sigmaX=1.5, sigmaY=4, borderType=cv2.BORDER_REFLECT)
    modulation = smooth * (random.uniform(0.1, 0.6) / smooth.std())
    # The number of independent FFT bins in each band sets how much its power varies.
    bins = np.linspace(2, 10, BANDS)
    noise = spectrum * np.exp(modulation) * random.gamma(bins, 1 / bins, speech.shape)
    noise *= speech.sum() / noise.sum() / 10 ** (random.uniform(*LEARNING.copy_snrs_db) / 10)
    stream, (*blocks, rest) = MfccStream(phones), np.array_split(speech + noise, len(noise) // 16)
    frames = [*map(stream.push_bands, blocks), stream.push_bands(rest, last=True)]
    return np.concatenate([each.features for each in frames])[LEARNING.copy_lead_in_frames :]
