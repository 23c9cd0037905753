"""Chooses the pixel format and the size in which to open a camera."""

from collections.abc import Sequence

from fusenode.capture.devices.pixel_formats import (
    BAYER_FORMATS,
    DEEP_GREY_FORMATS,
    DEPTH_FORMATS,
    JPEG_FORMATS,
    PICTURE_FORMATS,
)
from fusenode.capture.devices.v4l2 import Mode

DEFAULT_SIZE, DEFAULT_RATE_HZ = (640, 480), 30.0

_ORDINARY_FORMATS = (*PICTURE_FORMATS, *JPEG_FORMATS)
_RAW_USB2_PIXELS = 640 * 480  # Larger frames reach 30 Hz over USB 2 only when compressed.
# For each kind of sensor, groups of formats. A group is used only if no earlier one is offered.
_FORMAT_GROUPS: dict[str, list[Sequence[str]]] = {
    "camera": [_ORDINARY_FORMATS, list(DEEP_GREY_FORMATS), list(BAYER_FORMATS)],
    "thermal": [list(DEEP_GREY_FORMATS), _ORDINARY_FORMATS],
    "depth": [list(DEPTH_FORMATS)],
}


def choose_mode(
    modes: Sequence[Mode], kind: str, fourcc: str | None, size: tuple[int, int], rate_hz: float
) -> Mode | None:
    """Returns the mode that is nearest to `size` and then to `rate_hz`, or None if none suits.

    Args:
        modes: What the camera offers.
        kind: "camera", "thermal" or "depth".
        fourcc: The format to use if the camera offers it.
        size: The width and height that are wanted.
        rate_hz: The frame rate that is wanted.
    """
    groups = ([fourcc or ""], *_FORMAT_GROUPS[kind])
    formats = next((group for group in groups if any(m.format in group for m in modes)), ())

    def cost(mode: Mode) -> tuple[float, ...]:
        width, height = mode.size
        is_too_large = width * height > _RAW_USB2_PIXELS and mode.format not in JPEG_FORMATS
        return (
            abs(width - size[0]) + abs(height - size[1]),
            round(mode.lacking_hz(rate_hz)),  # 29.97 Hz is as good as 30.
            is_too_large,
            formats.index(mode.format),
        )

    return min((mode for mode in modes if mode.format in formats), key=cost, default=None)
