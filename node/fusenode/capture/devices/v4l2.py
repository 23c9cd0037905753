"""Asks Linux which cameras exist, and what each supports."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fusenode.capture.devices import videodev
from fusenode.core.errors import InputError

DEVICES = Path("/dev")
SYSFS_FOLDER = Path("/sys/class/video4linux")

Size = tuple[int, int]


class NeedsCommand(InputError):
    """Only the manufacturer's program can turn this camera's output into pictures."""


class Mode(NamedTuple):
    """A four-character pixel format, a width and height, and the frame rates offered for them."""

    format: str
    size: Size
    rates_hz: tuple[float, ...]

    def lacking_hz(self, wanted_hz: float) -> float:
        """Returns how far the highest rate is below `wanted_hz`, or 0 if no rate is stated."""
        return max(wanted_hz - max(self.rates_hz, default=wanted_hz), 0)


@dataclass(frozen=True)
class Device:
    """A /dev/video* file, or a link to one."""

    path: Path

    @property
    def name(self) -> str:
        return self._attribute("name")

    @property
    def usb_id(self) -> str:
        """The vendor and the product, such as "1e4e:0100". It is empty for other buses."""
        return ":".join(filter(None, map(self._usb_attribute, ("idVendor", "idProduct"))))

    @property
    def stable_path(self) -> Path:
        """A path that stays the same after replugging: by serial number, or else by USB port."""
        has_identical_camera = sum(other._identity == self._identity for other in cameras()) > 1
        for folder in ("by-path",) if has_identical_camera else ("by-id", "by-path"):
            for link in sorted((DEVICES / "v4l" / folder).glob("*")):
                if link.resolve() == self.path.resolve():
                    return link
        return self.path

    def modes(self, including: Size | None = None) -> list[Mode]:
        """Lists the modes. It is empty for a codec, or for a file that carries only metadata.

        A range of rates gives its highest. A range of sizes gives its two ends, and the size in it
        that is nearest to `including`.
        """
        with self.explaining_errors(), self.open() as file:
            descriptor = file.fileno()
            if not (kind := buffer_type(descriptor)):
                return []
            codes = [
                each.pixelformat for each in videodev.ENUM_FMT.enumerate(descriptor, type=kind)
            ]
            return [
                Mode(videodev.fourcc_text(code), size, _rates_hz(descriptor, code, size))
                for code in codes
                for size in dict.fromkeys(_sizes(descriptor, code, including))
                or [including or _current_size(descriptor, kind)]
            ]

    def check_usable(self) -> None:
        """Raises InputError if the device is busy, forbidden, missing or not a plain camera."""
        with self.explaining_errors(), self.open() as file:
            descriptor = file.fileno()
            if videodev.QUERYCAP(descriptor).device_caps & videodev.CAP_IO_MC:
                raise NeedsCommand(
                    f"{self.path} is a raw CSI receiver; read it through a command, "
                    "as the launch files raspberry-pi and jetson do"
                )
            if not (kind := buffer_type(descriptor)):
                raise OSError(errno.ENOTTY, "")
            # A busy camera can still be opened. A request for zero buffers shows that it is busy.
            try:
                videodev.REQBUFS(descriptor, type=kind, memory=videodev.MEMORY_MMAP)
            except OSError as error:
                if error.errno == errno.EBUSY:
                    raise

    def open(self) -> io.FileIO:
        """Opens the device so that no request blocks."""
        return io.FileIO(os.open(self.path, os.O_RDWR | os.O_NONBLOCK), "r+")

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turns an OSError into an InputError with its cause and remedy."""
        try:
            yield
        except OSError as error:
            raise device_error(self.path, error.errno, "camera", "video") from None

    @property
    def _identity(self) -> tuple[str, ...]:
        return self.name, self.usb_id, self._usb_attribute("serial")

    def _usb_attribute(self, name: str) -> str:
        return self._attribute(f"device/../{name}")

    def _attribute(self, name: str) -> str:
        file = SYSFS_FOLDER / self.path.resolve().name / name
        return file.read_text(errors="replace").strip() if file.is_file() else ""


def buffer_type(descriptor: int) -> int:
    """Returns the type of the buffers in which a device captures pictures, or 0 if it does not."""
    capabilities = videodev.QUERYCAP(descriptor).device_caps
    if capabilities & videodev.CAP_VIDEO_CAPTURE:
        return videodev.BUF_TYPE_VIDEO_CAPTURE
    if capabilities & videodev.CAP_VIDEO_CAPTURE_MPLANE:
        return videodev.BUF_TYPE_VIDEO_CAPTURE_MPLANE
    return 0


def device_error(path: Path, number: int | None, kind: str, group: str) -> InputError:
    """Returns the cause and the remedy for an error from a device file.

    Args:
        path: The device file.
        number: The error's `errno`.
        kind: What the device should be: "camera" or "microphone".
        group: The Unix group that may use such devices.
    """
    if number in (errno.EACCES, errno.EPERM):
        return InputError(
            f"no permission to use {path}; run `sudo usermod -aG {group} $USER`, and log in again"
        )
    if number == errno.EBUSY:
        return InputError(f"{path} is in use; close the program that `fuser -v {path}` names")
    if number in (errno.ENOENT, errno.ENODEV, errno.ENXIO):
        return InputError(f"{path} is not there; plug it in, or pass it into the container")
    if number in (errno.EIO, errno.EPIPE, errno.EPROTO, errno.ETIMEDOUT):
        return InputError(f"{path} does not answer; check its cable and its power supply")
    return InputError(f"{path} is not a {kind}; choose one from `fusenode devices`")


def cameras() -> list[Device]:
    """Lists the first device file of each camera. A USB camera's others carry only metadata."""
    names = sorted((facts.name for facts in SYSFS_FOLDER.glob("video*")), key=lambda n: (len(n), n))
    devices = (Device(DEVICES / name) for name in names)
    return [device for device in devices if device._attribute("index") == "0"]


def find_camera(source: str) -> Device:
    """Returns the camera with that number, path or part of a name.

    Raises:
        InputError: No camera matches, or several do.
    """
    if _is_path(source):
        matches = [device for device in [_device_at(source)] if device.path.exists()]
    else:
        matches = [device for device in cameras() if source.casefold() in device.name.casefold()]
    if len(matches) == 1:
        return matches[0]
    problem = "several cameras match" if matches else "there is no camera or file"
    choices = ", ".join(f"{device.path} ({device.name})" for device in cameras())
    remedy = f"choose from {choices}" if choices else "plug a camera in, or check the name"
    raise InputError(f"{problem} {source!r}; {remedy}")


def stable_name(source: str) -> str:
    """Replaces a camera's number by its stable path, since replugging can change the number."""
    is_number = (
        _is_path(source)
        and _device_at(source).path.exists()
        and not _device_at(source).path.is_symlink()
    )
    return str(_device_at(source).stable_path) if is_number else source


def _is_path(source: str) -> bool:
    return source.isdecimal() or source.startswith("/")


def _device_at(source: str) -> Device:
    return Device(DEVICES / f"video{source}" if source.isdecimal() else Path(source))


def _sizes(descriptor: int, code: int, including: Size | None) -> Iterator[Size]:
    for entry in videodev.ENUM_FRAMESIZES.enumerate(descriptor, pixel_format=code):
        if entry.type == videodev.FRMSIZE_TYPE_DISCRETE:
            yield entry.sizes[0], entry.sizes[1]
            continue
        min_width, max_width, _, min_height, max_height, _ = entry.sizes
        yield from ((min_width, min_height), (max_width, max_height))
        if including:
            width, height = including
            yield min(max(width, min_width), max_width), min(max(height, min_height), max_height)


def _current_size(descriptor: int, kind: int) -> Size:
    """Many drivers of built-in cameras list no sizes."""
    pix = videodev.pix_of(videodev.G_FMT(descriptor, type=kind))
    return pix.width, pix.height


def _rates_hz(descriptor: int, code: int, size: Size) -> tuple[float, ...]:
    entries = videodev.ENUM_FRAMEINTERVALS.enumerate(
        descriptor, pixel_format=code, width=size[0], height=size[1]
    )
    periods = (entry.discrete for entry in entries)
    return tuple(round(p.denominator / p.numerator, 2) for p in periods if p.numerator)
