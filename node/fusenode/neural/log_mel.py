"""Computes the log mel spectrogram that Whisper takes, from 16 kHz sound."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusenode.core.arrays import Floats

RATE_HZ = 16_000
FRAME_STRIDE, MEL_BANDS = 160, 80
_FRAME_SAMPLES = 400
_HANN = np.hanning(_FRAME_SAMPLES + 1)[:-1]


def power_spectrogram(samples: Floats) -> Floats:
    """Returns the power as (frequencies, frames)."""
    padded = np.pad(samples, _FRAME_SAMPLES // 2, "reflect")
    frames = sliding_window_view(padded, _FRAME_SAMPLES)[::FRAME_STRIDE][:-1]
    return np.abs(np.fft.rfft(frames * _HANN).T) ** 2


def log_mel(power: Floats) -> Floats:
    """Returns the log mel spectrogram (bands, frames), scaled as Whisper expects."""
    bels = np.log10(np.maximum(_mel_filters() @ power, 1e-10))
    return np.asarray(np.maximum(bels, bels.max() - 8) / 4 + 1, np.float32)


@cache
def _mel_filters() -> Floats:
    """Returns triangular filters of equal area on Slaney's mel scale.

    That scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
    """
    mels = np.linspace(0, 15 + 27 * np.log(RATE_HZ / 2000) / np.log(6.4), MEL_BANDS + 2)
    edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    bins_hz = np.fft.rfftfreq(_FRAME_SAMPLES, 1 / RATE_HZ)
    triangles = sliding_window_view(edges_hz, 3)
    return np.array([np.interp(bins_hz, t, [0, 2 / (t[2] - t[0]), 0]) for t in triangles])
