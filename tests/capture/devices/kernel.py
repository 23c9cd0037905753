"""A model of Video4Linux as a program sees it: files in /dev and /sys, ioctls, and mapped buffers.

test_videodev.py checks the structures that it shares with the product against the kernel's header,
and tests/machines/linux has the tests against a real driver.
"""

import errno
import fcntl
import mmap
import os
import shutil
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from fusenode.capture.devices import v4l2, videodev
from fusenode.capture.devices.videodev import CID_EXPOSURE_ABSOLUTE, CID_EXPOSURE_AUTO

CAPTURE, MULTI_PLANAR, METADATA, IO_MC = 0x1, 0x1000, 0x80_0000, 0x2000_0000
MANUAL, APERTURE_PRIORITY = 1, 3
AGE_NS = 200_000_000  # of each frame when it is delivered
PLANE_BYTES = 1024 * mmap.PAGESIZE
REQUESTS = {r.code: name for name, r in vars(videodev).items() if isinstance(r, videodev.Request)}


class Model(NamedTuple):
    name: str
    usb_id: str
    modes: dict  # format, then a size or a range of sizes, then rates
    capabilities: int = CAPTURE
    has_exposure: bool = False


WEBCAM = Model(
    "HD Webcam C920",
    "046d:082d",
    {
        "YUYV": {(640, 480): [30, 15], (1280, 720): [10]},
        "MJPG": {(640, 480): [30], (1280, 720): [30, 15], (1920, 1080): [30]},
    },
    has_exposure=True,
)
LEPTON = Model(
    "PureThermal (fw:v1.3.0)",
    "1e4e:0100",
    {"UYVY": {(160, 120): [9]}, "Y16 ": {(160, 120): [9], (160, 122): [9]}},
)


class Driver:
    """One device file. It delivers what `send` has queued, and is then unplugged."""

    def __init__(self, path, model):
        self.is_busy = False
        self.strides = [0]
        self.stated = {}  # further fields of the format
        self.controls = {CID_EXPOSURE_AUTO: APERTURE_PRIORITY, CID_EXPOSURE_ABSOLUTE: 250}
        self._path, self._model = path, model
        self._type = 9 if model.capabilities & MULTI_PLANAR else 1
        self._modes = {videodev.fourcc_code(name): sizes for name, sizes in model.modes.items()}
        self._frames, self._queued = deque(), deque()
        self._rates_hz, self._rate_hz = [], 0
        path.touch()

    def send(self, *planes, flags=0):
        self._frames.append(([bytes(plane) for plane in planes], flags))

    def answer(self, name, asked):
        if name not in ("ENUM_FRAMESIZES", "ENUM_FRAMEINTERVALS", "QUERYCTRL"):
            _require(getattr(asked, "type", self._type) == self._type)
        _require(self._model.has_exposure or not name.endswith("CTRL"))
        try:
            getattr(self, f"_{name.lower()}")(asked)
        except LookupError:
            _require(False)

    def _querycap(self, asked):
        asked.device_caps = self._model.capabilities

    def _enum_fmt(self, asked):
        asked.pixelformat = list(self._modes)[asked.index]

    def _enum_framesizes(self, asked):
        size = list(self._modes[asked.pixel_format])[asked.index]
        asked.type, asked.sizes[: len(size)] = 1 if len(size) == 2 else 3, size

    def _enum_frameintervals(self, asked):
        rates_hz = self._modes[asked.pixel_format][asked.width, asked.height]
        asked.discrete = videodev.Fract(1, rates_hz[asked.index])

    def _g_fmt(self, asked):
        videodev.pix_of(asked).width, videodev.pix_of(asked).height = 800, 600

    def _s_fmt(self, asked):
        pix = videodev.pix_of(asked)
        self._rates_hz = self._modes[pix.pixelformat].get((pix.width, pix.height), [])
        self._rate_hz = min(self._rates_hz, default=0)
        pix.num_planes = len(self.strides)
        for plane, stride in zip(getattr(pix, "plane_fmt", [pix]), self.strides, strict=False):
            plane.bytesperline = stride
        for field, value in self.stated.items():
            setattr(pix, field, value)

    def _s_parm(self, asked):
        _require(self._rates_hz, errno.ENOTTY)
        wanted_s = asked.timeperframe.numerator / asked.timeperframe.denominator
        self._rate_hz = min(self._rates_hz, key=lambda hz: abs(1 / hz - wanted_s))

    def _g_parm(self, asked):
        _require(self._rates_hz, errno.ENOTTY)
        asked.timeperframe = videodev.Fract(1, self._rate_hz)

    def _reqbufs(self, asked):
        _require(not self.is_busy, errno.EBUSY)
        asked.count = min(asked.count, 2)
        os.truncate(self._path, asked.count * len(self.strides) * PLANE_BYTES)

    def _planes(self, buffer):
        if self._type == 1:
            return [buffer]
        _require(buffer.length >= len(self.strides))
        return (videodev.Plane * len(self.strides)).from_address(buffer.m.planes)

    def _querybuf(self, asked):
        for number, plane in enumerate(self._planes(asked), asked.index * len(self.strides)):
            plane.m.offset, plane.length = number * PLANE_BYTES, PLANE_BYTES

    def _qbuf(self, asked):
        _require(asked.index not in self._queued)
        self._queued.append(asked.index)

    def _streamon(self, asked):
        _require(self._queued)

    def _dqbuf(self, asked):
        _require(self._frames, errno.ENODEV)
        contents, asked.flags = self._frames.popleft()
        asked.index = self._queued.popleft()
        self._querybuf(asked)
        with self._path.open("r+b") as memory:
            for plane, content in zip(self._planes(asked), contents, strict=True):
                header = b"header" if self._type == 9 else b""
                plane.data_offset, plane.bytesused = len(header), len(header + content)
                os.pwrite(memory.fileno(), header + content, plane.m.offset)
        asked.timestamp = videodev.Timeval(*divmod((time.monotonic_ns() - AGE_NS) // 1000, 10**6))

    def _queryctrl(self, asked):
        asked.minimum, asked.maximum, asked.default_value = {
            CID_EXPOSURE_AUTO: (0, 3, APERTURE_PRIORITY),
            CID_EXPOSURE_ABSOLUTE: (3, 2047, 250),
        }[asked.id]

    def _g_ctrl(self, asked):
        asked.value = self.controls[asked.id]

    def _s_ctrl(self, asked):
        is_manual = self.controls[CID_EXPOSURE_AUTO] == MANUAL
        _require(asked.id == CID_EXPOSURE_AUTO or is_manual, errno.EACCES)
        self.controls[asked.id] = asked.value


def _require(condition, number=errno.EINVAL):
    if not condition:
        raise OSError(number, os.strerror(number))


class Kernel:
    def __init__(self, root, monkeypatch):
        self.forbidden, self.drivers = set(), {}
        self._root, self._real_ioctl = root, fcntl.ioctl
        real_open = os.open

        def guarded_open(path, *arguments, **options):
            _require(Path(path).resolve().name not in self.forbidden, errno.EACCES)
            return real_open(path, *arguments, **options)

        monkeypatch.setattr(v4l2, "DEVICES", root)
        monkeypatch.setattr(v4l2, "SYSFS_FOLDER", root / "sys")
        monkeypatch.setattr(os, "open", guarded_open)
        monkeypatch.setattr(fcntl, "ioctl", self._ioctl)

    def plug(self, number, model):
        """Returns the camera's driver. As a USB camera does, it takes two numbers."""
        usb = self._root / "usb" / str(number)
        (usb / "interface").mkdir(parents=True)
        for fact, value in zip(("idVendor", "idProduct"), model.usb_id.split(":"), strict=True):
            (usb / fact).write_text(value + "\n")
        for index, node in enumerate((model, model._replace(capabilities=METADATA))):
            name = f"video{number + index}"
            self.drivers[name] = Driver(self._root / name, node)
            (facts := self._root / "sys" / name).mkdir(parents=True)
            (facts / "name").write_text(model.name + "\n")
            (facts / "index").write_text(f"{index}\n")
            (facts / "device").symlink_to(usb / "interface")
            for folder, stem in (("by-id", model.name.split()[0]), ("by-path", f"0:{number}")):
                link = self._root / "v4l" / folder / f"usb-{stem}-video-index{index}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(f"../../{name}")
        return self.drivers[f"video{number}"]

    def unplug(self, number):
        for name in (f"video{number}", f"video{number + 1}"):
            (self._root / name).unlink()
            shutil.rmtree(self._root / "sys" / name)

    def _ioctl(self, descriptor, code, *arguments):
        if code not in REQUESTS:
            return self._real_ioctl(descriptor, code, *arguments)
        name = Path(f"/proc/self/fd/{descriptor}").resolve().name
        _require(name in self.drivers, errno.ENOTTY)
        return self.drivers[name].answer(REQUESTS[code], *arguments)
