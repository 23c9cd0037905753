"""Asks Linux which cameras exist and what each supports. The structures are from videodev2.h."""

import errno
import fcntl
import itertools
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fusenode.core.errors import InputError

DEVICES = Path("/dev")
SYSFS_FOLDER = Path("/sys/class/video4linux")

_CAP_VIDEO_CAPTURE = 0x1
_CAP_IO_MC = 0x2000_0000  # needs its pipeline set up first, as a CSI receiver does
_BUF_TYPE_VIDEO_CAPTURE = _MEMORY_MMAP = _DISCRETE = 1


class NeedsCommand(InputError):
    """Only the manufacturer's program can turn this camera's output into pictures."""


class Ioctl(NamedTuple):
    """A request to the driver: its number, and the `struct` layout of the reply's useful fields."""

    code: int
    layout: str

    def __call__(self, descriptor: int, *leading_words: int) -> tuple[Any, ...]:
        buffer = bytearray(struct.calcsize(self.layout))
        struct.pack_into(f"{len(leading_words)}I", buffer, 0, *leading_words)
        fcntl.ioctl(descriptor, self.code, buffer)
        return struct.unpack(self.layout, buffer)

    def enumerate(self, descriptor: int, *selectors: int) -> Iterator[tuple[Any, ...]]:
        """Repeats the request with the indices 0, 1, 2 and so on, and yields each reply."""
        for index in itertools.count():
            try:
                yield self(descriptor, index, *selectors)
            except OSError:  # EINVAL after the last, or ENOTTY if the driver has no list
                return


QUERYCAP = Ioctl(0x80685600, "88xI12x")  # device_caps
ENUM_FMT = Ioctl(0xC0405602, "44xI16x")  # pixelformat
REQBUFS = Ioctl(0xC0145608, "20x")
ENUM_FRAMESIZES = Ioctl(0xC02C564A, "8x7I8x")  # type; width, height or their min, max and step
ENUM_FRAMEINTERVALS = Ioctl(0xC034564B, "16x3I24x")  # type; the only or the shortest interval


class Mode(NamedTuple):
    """A four-character pixel format, a width and height, and the frame rates offered for them."""

    format: str
    size: tuple[int, int]
    rates_hz: tuple[float, ...]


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

    def modes(self) -> list[Mode]:
        """Lists the modes. A range of sizes gives its two ends, and one of rates its highest."""
        with self._opened() as descriptor:
            return [
                Mode(fourcc_text(code), size, _rates_hz(descriptor, code, size))
                for (code,) in ENUM_FMT.enumerate(descriptor, _BUF_TYPE_VIDEO_CAPTURE)
                for size in _sizes(descriptor, code)
            ]

    def check_usable(self) -> None:
        """Raises InputError if the device is busy, forbidden, missing or not a plain camera."""
        with self._opened() as descriptor:
            (capabilities,) = QUERYCAP(descriptor)
            if capabilities & _CAP_IO_MC:
                raise NeedsCommand(
                    f"{self.path} is a raw CSI receiver; read it through a command, "
                    "as the launch files raspberry-pi and jetson do"
                )
            if not capabilities & _CAP_VIDEO_CAPTURE:
                raise OSError(errno.ENOTTY, "")
            # A busy camera can still be opened. A request for zero buffers shows that it is busy.
            try:
                REQBUFS(descriptor, 0, _BUF_TYPE_VIDEO_CAPTURE, _MEMORY_MMAP)
            except OSError as error:
                if error.errno == errno.EBUSY:
                    raise

    @contextmanager
    def _opened(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
            try:
                yield descriptor
            finally:
                os.close(descriptor)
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


def fourcc_text(code: int) -> str:
    """Returns a pixel format's code as its four characters, such as "MJPG"."""
    return code.to_bytes(4, "little").decode("latin-1")


def _is_path(source: str) -> bool:
    return source.isdecimal() or source.startswith("/")


def _device_at(source: str) -> Device:
    return Device(DEVICES / f"video{source}" if source.isdecimal() else Path(source))


def _sizes(descriptor: int, code: int) -> Iterator[tuple[int, int]]:
    for kind, *words in ENUM_FRAMESIZES.enumerate(descriptor, code):
        if kind == _DISCRETE:
            yield words[0], words[1]
        else:
            min_width, max_width, _, min_height, max_height, _ = words
            yield from ((min_width, min_height), (max_width, max_height))


def _rates_hz(descriptor: int, code: int, size: tuple[int, int]) -> tuple[float, ...]:
    intervals = ENUM_FRAMEINTERVALS.enumerate(descriptor, code, *size)
    return tuple(round(frames / seconds, 2) for _, seconds, frames in intervals if seconds)
