"""Converts ROS's sound messages to stamped blocks of samples."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusewire.errors import WireError
from fusewire.limits import check_sound_format
from fusewire.messages import Audio
from fusewire.ros import types
from fusewire.ros.serial import Fields

TYPES = (types.RAW_AUDIO, types.AUDIO_DATA, types.AUDIO_DATA_STAMPED)

_MAX_BLOCK_S = 0.04
_STAMP_ERROR_NS = 10_000_000  # of RawAudio, which is stamped at its first sample
_BURST_NS = 250_000_000  # other types come in bursts, so only a longer delay means a gap
_MAX_DRIFT = 0.001
_SAMPLE_TYPES = {
    "pcm-s16": "<i2",
    "pcm-f32": "<f4",
    "s16le": "<i2",
    "s16be": ">i2",
    "s32le": "<i4",
    "f32le": "<f4",
}


class SoundFormat(NamedTuple):
    rate_hz: int
    channels: int
    sample_format: str = "s16le"


def format_of(audio_info: Fields) -> SoundFormat:
    sample_format = audio_info["sample_format"] or "s16le"
    return SoundFormat(audio_info["sample_rate"], audio_info["channels"], sample_format)


def data_of(fields: Fields) -> memoryview:
    data: memoryview = fields.get("audio", fields)["data"]
    return data


class Blocks:
    """Turns one topic's messages into Audio. `format` is for the types that state none."""

    def __init__(self, topic: str, format: SoundFormat | None = None) -> None:
        self._topic, self._format = topic, format
        self._left_over = b""  # a message may end in the middle of a sample
        self._next_ns: int | None = None

    def add(self, fields: Fields, time_ns: int) -> Iterator[Audio]:
        """Yields the message's sound. `time_ns` is its stamp, or else its time of arrival."""
        is_raw_audio = "sample_rate" in fields
        format = self._format
        if is_raw_audio:
            format = SoundFormat(
                fields["sample_rate"], fields["number_of_channels"], fields["format"]
            )
        if format is None:
            raise WireError("the sound has no stated rate; give one")
        samples = self._samples(data_of(fields), format)
        if not len(samples):
            return
        length_ns = len(samples) * 10**9 // format.rate_hz
        if fields.keys() == {"data"}:  # without a stamp, the time is that of the last sample
            time_ns -= length_ns
        gap = False
        if self._next_ns is not None:
            error_ns = time_ns - self._next_ns
            gap = error_ns > (_STAMP_ERROR_NS if is_raw_audio else _BURST_NS)
            if not is_raw_audio and abs(error_ns) <= _BURST_NS:  # count samples, and follow drift
                slew_ns = round(length_ns * _MAX_DRIFT)
                time_ns = self._next_ns + min(max(error_ns, -slew_ns), slew_ns)
        self._next_ns = time_ns + length_ns
        count = math.ceil(len(samples) / max(int(_MAX_BLOCK_S * format.rate_hz), 1))
        done = 0
        for block in np.array_split(samples, count):
            stamp_ns = time_ns + done * 10**9 // format.rate_hz
            meta = {"gap": True} if gap and not done else {}
            yield Audio(self._topic, block, stamp_ns, format.rate_hz, meta=meta)
            done += len(block)

    def _samples(self, data: memoryview, format: SoundFormat) -> NDArray[Any]:
        code = _SAMPLE_TYPES.get(format.sample_format.lower())
        if code is None:
            raise WireError(
                f"cannot play samples of {format.sample_format!r:.20}; "
                f"use one of {', '.join(_SAMPLE_TYPES)}"
            )
        check_sound_format(format.rate_hz, format.channels)
        joined = self._left_over + data
        whole = len(joined) - len(joined) % (np.dtype(code).itemsize * format.channels)
        self._left_over = joined[whole:]
        samples = np.frombuffer(joined[:whole], code).reshape(-1, format.channels)
        if code == "<i4":
            return np.asarray(samples / 2**31, np.float32)
        return samples.astype(code[1:])
