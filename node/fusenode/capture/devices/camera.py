"""Reads a Video4Linux camera through OpenCV."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import cv2
from numpy.typing import NDArray

from fusenode.capture.devices import v4l2
from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.profiles import profile_for
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusewire import Message

log = logging.getLogger(__name__)

_MANUAL_EXPOSURE = 1  # V4L2_EXPOSURE_MANUAL
_EXPOSURE_UNIT_MS = 0.1  # of V4L2_CID_EXPOSURE_ABSOLUTE
_MAX_DRIVER_DELAY_NS = 1_000_000_000
_LONGEST_PAUSE_S = 3.0  # a thermal core's flat-field correction
_RAW_USB2_PIXELS = 640 * 480  # larger frames reach 30 Hz over USB 2 only when compressed


class Camera(PictureSource):
    """A USB or built-in camera. Its driver may choose other settings, which `status` reports.

    `topic`, `kind`, `profile`, `latency_ms` and `intrinsics` are as for `PictureSource`.

    Args:
        source: The camera's number, its path, or part of its name.
        size: The width and height to request, in pixels.
        rate_hz: The frame rate to request.
        format: A four-character pixel format, such as "MJPG". For depth the default is "Z16".
        exposure_ms: A fixed exposure time. None leaves it automatic.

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
    ) -> None:
        device = v4l2.find_camera(source)
        self._device = device.path
        if kind == "thermal" and not profile and not format:
            known = profile_for(device.name, device.usb_id)
            profile = known.name if known else None
        super().__init__(topic, kind, profile, latency_ms, intrinsics)
        if self._profile:
            format, size = format or self._profile.fourcc, size or self._profile.size
        if kind == "depth":
            format = format or "Z16"
        fourcc = format.upper().ljust(4) if format else None
        self._capture = _open(device)
        self._ask_for(fourcc, size, rate_hz, exposure_ms)
        self._granted = self._read_granted(exposure_ms is not None)
        self._granted["profile"] = profile
        period_s = 1 / (self._capture.get(cv2.CAP_PROP_FPS) or 1)
        self.patience_s = max(self.patience_s, _LONGEST_PAUSE_S + 2 * period_s)
        self._sends_jpeg = self._granted["format"] == "MJPG" and not profile
        if self._sends_jpeg:
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
            self._add_packet_output()
        asked_size = size and tuple(size)  # Options arrive from the supervisor as lists.
        self._report(format=fourcc, size=asked_size, rate_hz=rate_hz, exposure_ms=exposure_ms)

    def status(self) -> dict[str, Any]:
        """Returns the format, size, rate, exposure and profile that are in use."""
        return self._granted

    def read(self, clock: Clock) -> Iterator[Message]:
        while self._capture.grab():
            stamp_ns = clock.now_ns() - self._driver_delay_ns()
            retrieved, frame = self._capture.retrieve()
            if retrieved and self._sends_jpeg:
                yield from self._picture_and_packet(frame.data, stamp_ns, "jpeg", key=True)
            elif retrieved and self._granted["format"] == "Z16 ":
                yield self._image(_depths_in(frame, self._granted["size"]), stamp_ns)
            elif retrieved:
                yield self._image(frame, stamp_ns)
        raise InputError(
            f"{self._device} sends no frames; check its cable, and its USB bus's bandwidth"
        )

    def _ask_for(
        self,
        fourcc: str | None,
        size: tuple[int, int] | None,
        rate_hz: float | None,
        exposure_ms: float | None,
    ) -> None:
        """The order matters: the format limits the sizes, and the size limits the rates."""
        ask = self._capture.set
        if fourcc is None and size and size[0] * size[1] > _RAW_USB2_PIXELS:
            fourcc = "MJPG"
        if fourcc:
            ask(cv2.CAP_PROP_FOURCC, int.from_bytes(fourcc.encode(), "little"))
        if self._profile or fourcc in ("Y16 ", "Z16 "):
            ask(cv2.CAP_PROP_CONVERT_RGB, 0)
        if size:
            ask(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            ask(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
        if rate_hz:
            ask(cv2.CAP_PROP_FPS, rate_hz)
        if exposure_ms:
            ask(cv2.CAP_PROP_AUTO_EXPOSURE, _MANUAL_EXPOSURE)
            ask(cv2.CAP_PROP_EXPOSURE, round(exposure_ms / _EXPOSURE_UNIT_MS))

    def _read_granted(self, manual_exposure: bool) -> dict[str, Any]:
        get = self._capture.get
        fourcc = int(get(cv2.CAP_PROP_FOURCC)) % 2**32
        exposure_ms = round(get(cv2.CAP_PROP_EXPOSURE) * _EXPOSURE_UNIT_MS, 1)
        return {
            "format": v4l2.fourcc_text(fourcc),
            "size": (int(get(cv2.CAP_PROP_FRAME_WIDTH)), int(get(cv2.CAP_PROP_FRAME_HEIGHT))),
            "rate_hz": round(get(cv2.CAP_PROP_FPS), 2),
            "exposure_ms": exposure_ms if manual_exposure else None,
        }

    def _report(self, **asked: Any) -> None:
        granted = ", ".join(f"{key} {value}" for key, value in self._granted.items() if value)
        log.info("%s grants %s", self._device, granted)
        for key, value in asked.items():
            if value is not None and value != self._granted[key]:
                log.warning("asked for %s %s, but got %s", key, value, self._granted[key])

    def _driver_delay_ns(self) -> int:
        """Returns the frame's age, or 0 if the driver does not stamp with the monotonic clock."""
        delay_ns = time.monotonic_ns() - round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
        return delay_ns if 0 <= delay_ns < _MAX_DRIVER_DELAY_NS else 0


def _depths_in(buffer: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """OpenCV does not know the format Z16, so it returns the driver's bytes unchanged."""
    width, height = size
    if buffer.nbytes != 2 * width * height:
        raise InputError(
            f"a Z16 frame of {width}x{height} came as {buffer.nbytes} bytes; "
            "choose another size, or read the camera through a command"
        )
    return buffer.reshape(-1).view("<u2").reshape(height, width)


def _open(device: v4l2.Device) -> cv2.VideoCapture:
    device.check_usable()
    capture = cv2.VideoCapture(str(device.path.resolve()), cv2.CAP_V4L2)
    if not capture.isOpened():
        raise InputError(f"OpenCV cannot read {device.path}; read it through a command instead")
    return capture
