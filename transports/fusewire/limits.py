"""Limits on the sizes that an input declares, since a few bytes can declare gigabytes."""

from fusewire.errors import WireError

MAX_PIXELS = 120_000_000  # admits the photographs of 108-megapixel phones
MAX_UNPACKED_BYTES = 256 << 20  # of one chunk or message; recorders write chunks of a few MB
MAX_CHANNELS = 64
RATES_HZ = range(1_000, 768_001)


class OverLimit(WireError):
    """An input is too large. The caller adds the file's or the topic's name to the message."""


def check_picture_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise OverLimit(
            f"a picture of {width}x{height} pixels is over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels; use a lower resolution"
        )


def check_sound_format(rate_hz: int, channels: int) -> None:
    if rate_hz not in RATES_HZ or not 1 <= channels <= MAX_CHANNELS:
        raise OverLimit(
            f"cannot play {channels} channels at {rate_hz} Hz; use 1 to {MAX_CHANNELS} channels "
            f"at {RATES_HZ[0] // 1000} to {RATES_HZ[-1] // 1000} kHz"
        )
