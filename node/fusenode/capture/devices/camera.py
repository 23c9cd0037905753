"""Reads a Video4Linux camera."""

import errno
import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.capture import profiles
from fusenode.capture.devices import v4l2
from fusenode.capture.devices.exposure import exposure
from fusenode.capture.devices.frame_stream import FrameStream
from fusenode.capture.devices.mode_choice import DEFAULT_RATE_HZ, DEFAULT_SIZE, choose_mode
from fusenode.capture.devices.pixel_formats import JPEG_FORMATS, LAYOUTS
from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusewire import Message

log = logging.getLogger(__name__)

_MAX_DRIVER_DELAY_NS = 1_000_000_000
_LONGEST_PAUSE_S = 4.0  # A thermal core's flat-field correction takes up to 3 s.
_CHECK_USB = "check its cable, and its USB bus's bandwidth"


class Camera(PictureSource):
    """A USB or built-in camera. Its driver may choose other settings, which `status` reports.

    `topic`, `kind`, `profile`, `latency_ms`, `intrinsics`, `radiometry` and `bits` are as for
    `PictureSource`.

    Args:
        source: The camera's number, its path, or part of its name.
        size: The width and height to request, in pixels. The default is 640x480.
        rate_hz: The frame rate to request. The default is 30.
        format: A four-character pixel format, such as "MJPG". By default it suits the `kind`.
        exposure_ms: A fixed exposure time. None makes it automatic.

    Raises:
        InputError: `source` does not match exactly one camera, or that camera cannot be opened.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        size: tuple[int, int] | None = None,
        rate_hz: float | None = None,
        format: str | None = None,
        exposure_ms: float | None = None,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
        radiometry: Mapping[str, Any] | None = None,
        bits: int | None = None,
    ) -> None:
        device = v4l2.find_camera(source)
        device.check_usable()
        if kind == "thermal" and not profile and not format:
            known = profiles.profile_for(device.name, device.usb_id)
            profile = known.name if known else None
        super().__init__(topic, kind, profile, latency_ms, intrinsics, radiometry, bits)
        if device.usb_id == profiles.HIKMICRO_USB_ID:
            if profile:
                raise InputError(f"{device.path} {profiles.HIKMICRO_ADVICE}")
            log.warning("%s is a Hikmicro module, and gives no temperatures here", device.path)
            size = size or profiles.HIKMICRO_PICTURE_SIZE
        if self._profile:
            format, size = format or self._profile.fourcc, size or self._profile.size
        fourcc = format.upper().ljust(4) if format else None
        size = size and (size[0], size[1])  # Options arrive from the supervisor as lists.
        self._asked = {
            "format": fourcc,
            "size": size,
            "rate_hz": rate_hz,
            "exposure_ms": exposure_ms,
        }
        self._path, self._exposure_ms = device.path, exposure_ms
        self._open(device, fourcc, size or DEFAULT_SIZE, rate_hz or DEFAULT_RATE_HZ)
        self._format = self._stream.format
        self._granted: dict[str, Any] = {
            "format": self._format.fourcc,
            "size": self._format.size,
            "rate_hz": self._stream.rate_hz,
            "exposure_ms": None,
            "profile": profile,
        }
        self._damaged_frames = 0
        self._silence_s = _LONGEST_PAUSE_S + 2 / (self._stream.rate_hz or DEFAULT_RATE_HZ)
        # Reading times out first, since its message is more helpful.
        self.patience_s = max(self.patience_s, self._silence_s + 0.5)
        if self._format.is_jpeg and not profile:
            self._add_packet_output()

    def status(self) -> dict[str, Any]:
        """Returns the settings that are in use, and how many damaged frames were dropped."""
        return {**self._granted, "damaged_frames": self._damaged_frames}

    def read(self, clock: Clock) -> Iterator[Message]:
        with exposure(self._file.fileno(), self._exposure_ms) as self._granted["exposure_ms"]:
            self._report()
            for data, driver_stamp_ns in self._complete_frames():
                yield from self._messages(data, clock.now_ns() - _age_ns(driver_stamp_ns))

    def _open(
        self, device: v4l2.Device, fourcc: str | None, size: tuple[int, int], rate_hz: float
    ) -> None:
        modes = device.modes(including=size)
        offered = ", ".join(dict.fromkeys(mode.format.strip() for mode in modes))
        if fourcc and fourcc not in (*LAYOUTS, *JPEG_FORMATS):
            raise InputError(
                f"the format {fourcc.strip()} cannot be read; leave it out, choose another that "
                f"{device.path} offers ({offered}), or read the camera through a command"
            )
        mode = choose_mode(modes, self._kind, fourcc, size, rate_hz)
        if mode is None:
            raise InputError(
                f"{device.path} offers no format that suits a sensor of the kind {self._kind!r} "
                f"({offered}); choose another from `fusenode devices`, or use a command"
            )
        with device.explaining_errors():
            self._file = device.open()
            descriptor = self._file.fileno()
            buffer_type = v4l2.buffer_type(descriptor)
            self._stream = FrameStream(descriptor, buffer_type, mode.format, mode.size, rate_hz)

    def _complete_frames(self) -> Iterator[tuple[NDArray[np.uint8], int]]:
        deadline_s = time.monotonic() + self._silence_s
        try:
            for data, stamp_ns in self._stream.frames(self._silence_s):
                if data is not None:
                    yield data, stamp_ns
                    deadline_s = time.monotonic() + self._silence_s
                    continue
                self._damaged_frames += 1
                if time.monotonic() > deadline_s:
                    raise InputError(f"{self._path} sends only damaged frames; {_CHECK_USB}")
        except OSError as error:
            if error.errno in (errno.ENODEV, errno.EBUSY):
                raise v4l2.device_error(self._path, error.errno, "camera", "video") from None
            raise InputError(f"{self._path} failed ({error.strerror}); {_CHECK_USB}") from None
        raise InputError(f"{self._path} sends no frames; {_CHECK_USB}")

    def _messages(self, data: NDArray[np.uint8], stamp_ns: int) -> Iterator[Message]:
        if self._profile:
            yield self._image(
                data if self._format.is_jpeg else self._format.samples(data), stamp_ns
            )
        elif self._format.is_jpeg:
            yield from self._picture_and_packet(data, stamp_ns, "jpeg", key=True)
        else:
            pixels, bits = self._format.picture(data), self._format.layout.bits
            # Y16 may hold fewer bits than 16, so its depth is inferred from the pixels instead.
            if self._kind == "camera" and 8 < bits < 16 and not self._bits:
                pixels = (pixels >> (bits - 8)).astype(np.uint8)
            yield self._image(pixels, stamp_ns)

    def _report(self) -> None:
        granted = ", ".join(f"{key} {value}" for key, value in self._granted.items() if value)
        log.info("%s grants %s", self._path, granted)
        for key, value in self._asked.items():
            if value is not None and self._granted[key] is None:
                log.warning("asked for %s %s, but the camera has no such control", key, value)
            elif value is not None and value != self._granted[key]:
                log.warning("asked for %s %s, but got %s", key, value, self._granted[key])


def _age_ns(driver_stamp_ns: int) -> int:
    """Returns a frame's age, or 0 if the driver does not stamp with the monotonic clock."""
    age_ns = time.monotonic_ns() - driver_stamp_ns
    return age_ns if 0 <= age_ns < _MAX_DRIVER_DELAY_NS else 0
