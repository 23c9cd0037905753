"""Converts sound of any rate, type and channel count to what a model takes."""

from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusewire.limits import MAX_CHANNELS

_RATES_HZ = range(4_000, 768_001)
_OPPOSED_CORRELATION = -0.5  # The average of two such channels has a quarter of their power.
_MEMORY_SAMPLES = 100_000  # a few seconds
_MIN_SAMPLES = 64  # Fewer samples are often opposed by chance.


class ChannelMixer:
    """Averages the channels of one stream. A channel that would cancel the others is inverted.

    That happens when a microphone or a cable is wired the other way round. The first channel
    always keeps its sign.
    """

    def __init__(self) -> None:
        self._signs = np.ones(0, np.float32)
        self._covariance = np.zeros((0, 0))
        self._count = 0

    def push(self, samples: ArrayLike) -> Floats:
        """Returns floats with full scale at 1. It takes int16, int32 or floats."""
        channels = _as_floats(samples)
        if channels.shape[1] == 1:
            return channels[:, 0]
        self._update_signs(channels)
        mono: Floats = (channels * self._signs).mean(axis=1)
        return mono

    def _update_signs(self, channels: Floats) -> None:
        if (width := channels.shape[1]) != len(self._signs):
            self._signs, self._covariance = np.ones(width, np.float32), np.zeros((width, width))
            self._count = 0
        if not len(channels):
            return
        centred = channels - channels.mean(axis=0)
        self._covariance *= np.exp(-len(channels) / _MEMORY_SAMPLES)
        self._covariance += centred.T @ centred
        self._count += len(channels)
        levels = np.sqrt(self._covariance.diagonal())
        if self._count < _MIN_SAMPLES:
            return
        correlations = self._covariance / np.maximum(np.outer(levels, levels), 1e-30)
        order = np.argsort(-levels, kind="stable")
        for place, channel in enumerate(order[1:], 1):
            # Each channel follows the louder channel that is most like it.
            like = order[np.abs(correlations[channel, order[:place]]).argmax()]
            agreement = correlations[channel, like] * self._signs[channel] * self._signs[like]
            if agreement < _OPPOSED_CORRELATION:
                self._signs[channel] *= -1
        self._signs *= self._signs[0]


def as_mono(samples: ArrayLike) -> Floats:
    """Mixes a whole sound down to one channel. For a stream, use a `ChannelMixer`."""
    return ChannelMixer().push(samples)


def _as_floats(samples: ArrayLike) -> Floats:
    """Returns an array of shape (samples, channels)."""
    array = np.asarray(samples)
    shaped = array.ndim == 1 or (array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS)
    if not shaped or (array.dtype.kind != "f" and array.dtype not in ("int16", "int32")):
        raise InputError(
            f"the sound is {array.dtype} of shape {array.shape}; "
            "give int16 or float samples of shape (samples,) or (samples, channels)"
        )
    floats = (array[:, None] if array.ndim == 1 else array).astype(np.float32)
    if array.dtype.kind == "i":
        return floats / np.float32(-np.iinfo(array.dtype).min)
    if not np.abs(floats).max(initial=0) < 1e6:
        raise InputError("the sound has samples that are huge or not numbers; check its source")
    return floats


class Resampler:
    """Resamples a stream. The result does not depend on how the stream is cut into blocks."""

    def __init__(self, from_hz: int, to_hz: int) -> None:
        if int(from_hz) not in _RATES_HZ:
            raise InputError(
                f"{from_hz} Hz is not a supported sample rate; give one from 4 to 768 kHz"
            )
        self.from_hz = from_hz
        self._stream: Any = soxr.ResampleStream(from_hz, to_hz, 1) if from_hz != to_hz else None

    def push(self, mono: Floats, *, last: bool = False) -> Floats:
        return self._stream.resample_chunk(mono, last) if self._stream else mono
