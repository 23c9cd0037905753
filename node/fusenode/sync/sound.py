"""Converts sound of any rate, type and channel count to what a model takes."""

from typing import Any

import numpy as np
import soxr
from numpy.typing import ArrayLike

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusewire.limits import MAX_CHANNELS

_RATES_HZ = range(4_000, 768_001)


def as_mono(samples: ArrayLike) -> Floats:
    """Averages the channels, as floats with full scale at 1. It takes int16, int32 or floats."""
    array = np.asarray(samples)
    shaped = array.ndim == 1 or (array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS)
    if not shaped or (array.dtype.kind != "f" and array.dtype not in ("int16", "int32")):
        raise InputError(
            f"the sound is {array.dtype} of shape {array.shape}; "
            "give int16 or float samples of shape (samples,) or (samples, channels)"
        )
    mono = array.astype(np.float32)
    if array.ndim == 2:
        mono = mono[:, 0] if array.shape[1] == 1 else mono.mean(axis=1)
    if array.dtype.kind == "i":
        return mono / np.float32(-np.iinfo(array.dtype).min)
    if not np.abs(mono).max(initial=0) < 1e6:
        raise InputError("the sound has samples that are huge or not numbers; check its source")
    return mono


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
