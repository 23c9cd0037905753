"""Splits FFmpeg's audio frames into short, evenly timed blocks."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import av
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.media.sound import BLOCK_S, pick_channels
from fusenode.sync.order import samples_ns
from fusewire.limits import OverLimit, check_sound_format

_GAP_NS = 10_000_000  # Containers round the time stamps of sound by less than this.


class SoundBlock(NamedTuple):
    """At most 40 ms of sound."""

    time_ns: int  # of the first sample
    samples: NDArray[Any]  # (samples, channels), int16 or float32
    rate_hz: int
    after_gap: bool  # Sound is missing just before this block.


class SoundSplitter:
    """Times the blocks of one stream by counting samples, for as long as there is no gap.

    Args:
        name: What error messages call the stream.
        channels: The channels to keep, counted from 0. None keeps all.
    """

    def __init__(self, name: str, channels: Sequence[int] | None) -> None:
        self.end_ns = 0  # of the latest block
        self._name, self._channels = name, channels
        self._origin_ns = self._count = 0
        self._layout: tuple[str, str, int] | None = None
        self._is_interrupted = False

    def interrupt(self) -> None:
        """Marks a gap. Replacing the splitter instead would leave FFmpeg's threads running."""
        self._is_interrupted = True

    def split(self, frame: av.AudioFrame, stated_ns: int | None) -> Iterator[SoundBlock]:
        """Yields the blocks of a frame. `stated_ns` is its time, if the stream gives one.

        Raises:
            InputError: The rate or the channel count is out of range, or a channel is missing.
        """
        rate_hz = frame.sample_rate
        jumped = stated_ns is not None and abs(stated_ns - self.end_ns) > _GAP_NS
        jumped, self._is_interrupted = jumped or self._is_interrupted, False
        after_gap = jumped and self._layout is not None
        if stated_ns is not None and (jumped or self._layout is None):
            self.end_ns = stated_ns
        if (layout := (frame.format.name, frame.layout.name, rate_hz)) != self._layout:
            try:
                check_sound_format(rate_hz, frame.layout.nb_channels)
            except OverLimit as error:
                raise InputError(f"{self._name}: {error}") from None
            self._interleaver = av.AudioResampler("s16" if frame.format.bits <= 16 else "flt")
        if jumped or layout != self._layout:
            self._origin_ns, self._count, self._layout = self.end_ns, 0, layout
        for packed in self._interleaver.resample(frame):
            samples = packed.to_ndarray().reshape(packed.samples, -1)
            samples = pick_channels(samples, self._channels, self._name)
            for block in np.array_split(samples, math.ceil(len(samples) / (2 * BLOCK_S * rate_hz))):
                yield SoundBlock(self.end_ns, block, rate_hz, after_gap)
                self._count += len(block)
                self.end_ns = self._origin_ns + samples_ns(self._count, rate_hz)
                after_gap = False
