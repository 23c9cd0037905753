"""Encodes timed blocks of sound as AAC, so that they stay in step with a video."""

from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
import soxr
from av.container import OutputContainer
from numpy.typing import NDArray

_RATES_HZ = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_FRAME_SAMPLES = 1024
_BITS_PER_SECOND = 64_000  # for each channel
_TOLERANCE_S = 0.05  # Within this, a block follows the one before, whatever its time.
_LONGEST_SILENCE_S = 60.0  # A longer gap is only a jump of the time stamps.


class SoundBlock(NamedTuple):
    """int16 or float32 `samples` of shape (count, channels), which start at `time_s`."""

    time_s: float
    samples: NDArray[Any]
    rate_hz: int


class AacTrack:
    """Adds a sound track to a container. It is stereo if `like` is, and otherwise mono."""

    def __init__(self, container: OutputContainer, like: SoundBlock) -> None:
        self._container = container
        self._rate_hz = like.rate_hz if like.rate_hz in _RATES_HZ else _RATES_HZ[-1]
        self._channels = channels = 2 if like.samples.shape[1] == 2 else 1
        self._layout = "stereo" if channels == 2 else "mono"
        self._stream = container.add_stream(
            "aac", self._rate_hz, {"aac_coder": "fast"}, layout=self._layout
        )
        self._stream.codec_context.bit_rate = channels * min(_BITS_PER_SECOND, 4 * self._rate_hz)
        self._resamplers: dict[int, Any] = {}
        self._pending = np.zeros((0, channels), np.float32)
        self._position = 0  # of the first pending sample

    def add(self, block: SoundBlock) -> None:
        """Fills a gap before the block with silence, and leaves out what is too early."""
        samples = self._converted(block)
        end = self._position + len(self._pending)
        gap = round(block.time_s * self._rate_hz) - end
        if gap > _LONGEST_SILENCE_S * self._rate_hz:
            self._encode(self._silence(-len(self._pending) % _FRAME_SAMPLES))
            self._position = end + gap
        elif abs(gap) > _TOLERANCE_S * self._rate_hz or not end:
            samples = np.concatenate([self._silence(max(gap, 0)), samples[max(-gap, 0) :]])
        self._encode(samples)

    def flush(self) -> None:
        """Writes the sound that is still in the encoder. Call it once, at the end."""
        self._encode(self._silence(-len(self._pending) % _FRAME_SAMPLES))
        self._container.mux(self._stream.encode())

    def _converted(self, block: SoundBlock) -> NDArray[np.float32]:
        full_scale = 2**15 if block.samples.dtype == np.int16 else 1
        samples = np.nan_to_num(block.samples.astype(np.float32) / full_scale).clip(-1, 1)
        if samples.shape[1] != self._channels:
            samples = samples.mean(axis=1, keepdims=True).repeat(self._channels, axis=1)
        if block.rate_hz == self._rate_hz:
            return np.asarray(samples)
        if block.rate_hz not in self._resamplers:  # The low quality has the shortest delay.
            rates_hz = block.rate_hz, self._rate_hz
            resampler = soxr.ResampleStream(*rates_hz, self._channels, quality="LQ")
            self._resamplers[block.rate_hz] = resampler
        return np.asarray(self._resamplers[block.rate_hz].resample_chunk(samples))

    def _silence(self, count: int) -> NDArray[np.float32]:
        return np.zeros((count, self._channels), np.float32)

    def _encode(self, samples: NDArray[np.float32]) -> None:
        pending = np.concatenate([self._pending, samples])
        while len(pending) >= _FRAME_SAMPLES:
            planes = np.ascontiguousarray(pending[:_FRAME_SAMPLES].T)
            frame = av.AudioFrame.from_ndarray(planes, "fltp", self._layout)
            frame.sample_rate, frame.time_base = self._rate_hz, Fraction(1, self._rate_hz)
            frame.pts = self._position
            self._container.mux(self._stream.encode(frame))
            pending, self._position = pending[_FRAME_SAMPLES:], self._position + _FRAME_SAMPLES
        self._pending = pending
