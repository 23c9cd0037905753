"""The features that a Sphinx acoustic model expects, from a stream of sound at 16 kHz.

Per window: pre-emphasis, power spectrum, 25 mel bands, logarithm, DCT and liftering give 13
cepstra. `Cleaner` takes out noise and channel. Differences over time then make 39 values.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusenode.core.arrays import Floats
from fusenode.speech.phone_models.cleaning import BANDS, ROW_SIZE, TO_BANDS, TO_CEPSTRA, Cleaner
from fusenode.speech.phone_models.phones import CEPSTRA, PhoneSet
from fusenode.speech.word_models.plp import FRAME_RATE_HZ, Frames

RATE_HZ = 16_000
_WINDOW = np.hamming(410)
_FFT_SIZE = 512
_LOWEST_HZ, _HIGHEST_HZ = 130, 6800
_PRE_EMPHASIS = 0.97
_POWER_FLOOR = 1e-10  # below 16-bit rounding noise, so it only shapes digital silence
_DYNAMICS = np.array([[0, 0, 0, 1, 0, 0, 0], [0, -1, 0, 0, 0, 1, 0], [1, 0, -1, 0, -1, 0, 1]])
_REACH = _DYNAMICS.shape[1] // 2
_LEAD_IN_FRAMES = 64  # of noise alone, before a noisy copy
_COPY_SNRS_DB = (-2.0, 12.0)


def _mel_bands() -> Floats:
    """(bins, bands): triangles of unit area, with their corners on bins."""
    bin_hz = RATE_HZ / _FFT_SIZE
    mels = np.linspace(np.log1p(_LOWEST_HZ / 700), np.log1p(_HIGHEST_HZ / 700), BANDS + 2)
    corners = sliding_window_view(np.rint(700 * np.expm1(mels) / bin_hz), 3)
    bins = np.arange(_FFT_SIZE // 2 + 1)
    return np.transpose([np.interp(bins, c, [0, 2 / np.ptp(c) / bin_hz, 0]) for c in corners])


_BANDS = _mel_bands()


def band_powers(samples: Floats) -> Floats:
    """(frames, bands). The first sample only serves the pre-emphasis of the second."""
    emphasised = samples[1:] - _PRE_EMPHASIS * samples[:-1]
    windows = sliding_window_view(emphasised, len(_WINDOW))[:: MfccStream.hop]
    return np.asarray(np.abs(np.fft.rfft(windows * _WINDOW, _FFT_SIZE)) ** 2 @ _BANDS)


class MfccStream:
    """As `PlpStream`, except that the frames at the start of speech come out late, together."""

    hop = RATE_HZ // FRAME_RATE_HZ
    _OVERHANG = (len(_WINDOW) - hop) // 2

    def __init__(self, phones: PhoneSet) -> None:
        self._cleaner = Cleaner(phones)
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
        new = self._cleaner.push(np.log(powers) @ TO_CEPSTRA, level_db, last=last)
        before = self._rows if len(self._rows) else new[:1].repeat(_REACH, axis=0)
        rows = np.concatenate([before, new])
        if last:
            rows = np.concatenate([rows, rows[-1:].repeat(_REACH, axis=0)])
        self._rows, centres = rows[-2 * _REACH :], rows[_REACH:-_REACH]
        around = rows[np.arange(len(centres))[:, None] + np.arange(2 * _REACH + 1), :CEPSTRA]
        features = (_DYNAMICS @ around).reshape(-1, len(_DYNAMICS) * CEPSTRA)
        level_db, floor_db = centres[:, -2:].T
        return Frames(features.astype(np.float32), level_db, floor_db, centres[:, CEPSTRA:-2])


def noisy_copy(phones: PhoneSet, cepstra: Floats, seed: int) -> Floats:
    """The features that these frames would have had in a loud room of some colour."""
    random = np.random.default_rng(seed)
    speech = np.pad(np.exp(cepstra @ TO_BANDS), ((_LEAD_IN_FRAMES, 0), (0, 0)))
    tilt = np.interp(np.arange(BANDS), np.linspace(0, BANDS - 1, 5), random.normal(size=5))
    colour = speech.mean(axis=0) ** random.uniform(0.5, 1) * np.exp(tilt)
    white = random.normal(size=speech.shape)
    smooth = cv2.GaussianBlur(white, (0, 0), sigmaX=1.5, sigmaY=4, borderType=cv2.BORDER_REFLECT)
    swell = smooth * (random.uniform(0.1, 0.6) / smooth.std())
    bins = np.linspace(2, 10, BANDS)  # independent ones in a band: the fewer, the more it flickers
    noise = colour * np.exp(swell) * random.gamma(bins, 1 / bins, speech.shape)
    noise *= speech.sum() / noise.sum() / 10 ** (random.uniform(*_COPY_SNRS_DB) / 10)
    stream, (*blocks, rest) = MfccStream(phones), np.array_split(speech + noise, len(noise) // 16)
    frames = [*map(stream.push_bands, blocks), stream.push_bands(rest, last=True)]
    return np.concatenate([each.features for each in frames])[_LEAD_IN_FRAMES:]
