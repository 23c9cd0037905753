"""The frame formats of common USB thermal cameras, and how to extract their raw counts."""

import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError

log = logging.getLogger(__name__)

# Some cameras sold as TC001 hold a Hikmicro module. Its models differ in layout and in scale.
HIKMICRO_USB_ID, HIKMICRO_PICTURE_SIZE = "2bdf:0102", (256, 192)
HIKMICRO_ADVICE = (
    "is a Hikmicro module, as some TC001s are, and its temperature scale is not known; "
    "leave the profile out to use its picture without temperatures"
)
_HIKMICRO_FRAME_SIZES = ((256, 392), (512, 484))

_FOURTEEN_BITS = 1 << 14
_ZERO_CELSIUS_K = 273.15
_NEUTRAL_CHROMA = 128
_RECORDER_HEADER_BYTES = 8  # Thermal-Camera-Redux starts a .raw file with rows, columns, type, 2


@dataclass(frozen=True)
class FrameLayout:
    """A frame of `rows` x `width` 16-bit words, of which `height` rows hold the counts."""

    width: int
    height: int
    rows: int

    def counts_in(self, words: NDArray[np.uint16]) -> NDArray[np.uint16]:
        """Returns the rows of the frame that hold the counts."""
        extra = self.rows - self.height
        if extra == self.height:  # The upper half is a preview picture.
            return words[extra:]
        if extra == 0:
            return words
        # The extra rows are telemetry, which the camera can be set to put above or below.
        # They are at the end where the rows differ more from the neighbouring row.
        above = np.abs(words[:extra] - words[extra].astype(np.int32)).sum()
        below = np.abs(words[-extra:] - words[-extra - 1].astype(np.int32)).sum()
        return words[extra:] if above > below else words[:-extra]


@dataclass(frozen=True)
class Profile:
    """Describes a family of thermal cameras."""

    name: str
    fourcc: str
    size: tuple[int, int] | None  # the width and height to request, if all models have the same
    kelvin_per_count: float | None  # of the family's radiometric models
    layouts: tuple[FrameLayout, ...]
    highest_celsius: float | None = None  # above which the camera must be in another range

    def decode(self, raw: NDArray[Any] | bytes) -> NDArray[np.uint16]:
        """Returns the counts in a frame, with shape (height, width). They may be a view of `raw`.

        Args:
            raw: One unconverted frame, as 16-bit words or as bytes.

        Raises:
            InputError: The frame has none of this family's sizes, or is a picture for display.
        """
        frame = raw if isinstance(raw, np.ndarray) else np.frombuffer(raw, np.uint8)
        for layout in self.layouts:
            words = _as_words(frame, layout)
            if words is None:
                continue
            if frame.itemsize == 1 and self._is_display_picture(words, layout):
                raise self._format_error(f"a {layout.width}x{layout.rows} YUV picture")
            return layout.counts_in(words)
        for width, rows in _HIKMICRO_FRAME_SIZES:
            if _as_words(frame, FrameLayout(width, rows, rows)) is not None:
                raise InputError(f"a camera that sends {width}x{rows} frames {HIKMICRO_ADVICE}")
        raise self._format_error(_describe(frame))

    def kelvin_per_count_of(self, counts: NDArray[np.uint16]) -> float | None:
        """Returns the scale of decoded `counts`, or None if they are not temperatures.

        Leptons with and without radiometry share a USB id. Those without it send 14 bits, which
        would mean less than -109 degrees C. A blank frame holds no temperatures either. Nor does
        one from a P2 Pro in its high range, where the counts are not proportional to kelvin.
        """
        sample = counts[::8, ::8]
        if sample.min() == sample.max():
            return None
        if self.name == "lepton" and sample.mean() < _FOURTEEN_BITS:
            return None
        if self.kelvin_per_count and self.highest_celsius:
            hottest_celsius = int(counts.max()) * self.kelvin_per_count - _ZERO_CELSIUS_K
            if hottest_celsius > self.highest_celsius:
                _warn_once_of_high_range(self.name, self.highest_celsius)
                return None
        return self.kelvin_per_count

    def _is_display_picture(self, words: NDArray[np.uint16], layout: FrameLayout) -> bool:
        """YUV 4:2:2 also has two bytes a pixel, so it is recognised by its chroma bytes."""
        high, low = np.divmod(words[:: layout.rows // 8].astype(np.int32), 256)
        if self.fourcc == "YUYV":
            return layout.rows == layout.height and bool((high == _NEUTRAL_CHROMA).all())
        grey = (low == _NEUTRAL_CHROMA).all() and np.ptp(high) > 0
        u_to_v, u_to_u = (np.abs(low[:, step:] - low[:, :-step]).mean() for step in (1, 2))
        return bool(grey or u_to_v > 3 * u_to_u + 8)

    def _format_error(self, received: str) -> InputError:
        sizes = ", ".join(f"{layout.width}x{layout.rows}" for layout in self.layouts)
        return InputError(
            f"the {self.name} profile needs raw 16-bit frames ({sizes}) but got {received}; "
            f"have the source send {self.fourcc.strip()} unconverted, or leave the profile out"
        )


@cache
def _warn_once_of_high_range(profile: str, highest_celsius: float) -> None:
    log.warning(
        "a %s frame reads above %g C, so the camera is in its high range, whose scale is not "
        "known; such frames give no temperatures, so set the camera to its low range",
        profile,
        highest_celsius,
    )


def _as_words(frame: NDArray[Any], layout: FrameLayout) -> NDArray[np.uint16] | None:
    """Returns `frame` as (rows, width) words, or None if its shape does not fit `layout`."""
    rows, width = layout.rows, layout.width
    shape = tuple(side for side in frame.shape if side != 1)
    if frame.dtype.kind != "u":
        return None
    if frame.itemsize == 2 and shape in ((rows, width), (rows * width,)):
        return frame.astype(np.uint16, copy=False).reshape(rows, width)
    size_bytes = 2 * rows * width
    if frame.itemsize == 1 and shape in (
        (rows, width, 2),
        (rows, 2 * width),
        (size_bytes,),
        (size_bytes + _RECORDER_HEADER_BYTES,),
    ):
        words = np.ascontiguousarray(frame).reshape(-1).view("<u2")
        if words.size == rows * width or tuple(words[:2]) == (rows, width):
            return words[-rows * width :].reshape(rows, width)
    return None


def _describe(frame: NDArray[Any]) -> str:
    if frame.ndim < 2 or frame.shape[0] == 1:
        return f"a buffer of {frame.nbytes} bytes"
    channels = f" with {frame.shape[2]} channels" if frame.ndim == 3 else ""
    return f"a {frame.shape[1]}x{frame.shape[0]} {frame.dtype} picture{channels}"


def _layouts(width: int, height: int, *extra_rows: int) -> tuple[FrameLayout, ...]:
    return tuple(FrameLayout(width, height, height + extra) for extra in (0, *extra_rows))


_LEPTON = Profile("lepton", "Y16 ", None, 0.01, _layouts(160, 120, 2) + _layouts(80, 60, 3))
# A radiometric Boson's scale depends on settings that the video does not show.
_BOSON = Profile("boson", "Y16 ", None, None, _layouts(640, 512, 1, 2) + _layouts(320, 256, 1, 2))
# The low range is specified up to 150 C, and owners report that it saturates by 220 C.
_P2_PRO = Profile("p2pro", "YUYV", (256, 384), 1 / 64, _layouts(256, 192, 192), highest_celsius=230)

PROFILES: dict[str, Profile] = {
    profile.name: profile for profile in (_LEPTON, _BOSON, _P2_PRO, replace(_P2_PRO, name="tc001"))
}
"""The profile of each supported thermal camera, by its name in a launch file."""

_PROFILE_BY_USB_ID = {"1e4e:0100": "lepton", "09cb:4007": "boson"}
_PROFILE_BY_WORD = {"purethermal": "lepton"} | {name: name for name in PROFILES}
# InfiRay's modules use a Realtek bridge whose ids some laptops' webcams have too.
_INFIRAY_USB_IDS, _INFIRAY_NAME = ("0bda:5830", "0bda:5840"), "usbcamera"


def profile_for(device_name: str, usb_id: str) -> Profile | None:
    """Returns the profile of a known thermal camera, or None. `usb_id` is like "1e4e:0100"."""
    name, usb_id = "".join(filter(str.isalnum, device_name.lower())), usb_id.strip().lower()
    if usb_id == HIKMICRO_USB_ID:
        return None
    for word, profile_name in _PROFILE_BY_WORD.items():
        if word in name:
            return PROFILES[profile_name]
    if usb_id in _INFIRAY_USB_IDS and name.startswith(_INFIRAY_NAME):
        return _P2_PRO
    return PROFILES.get(_PROFILE_BY_USB_ID.get(usb_id, ""))
