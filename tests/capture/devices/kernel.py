"""A model of Video4Linux as a program sees it: files in /dev and /sys, and five ioctls."""

import ctypes
import errno
import fcntl
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from fusenode.capture.devices import v4l2

CAPTURE, METADATA, STREAMING, IO_MC = 0x1, 0x80_0000, 0x400_0000, 0x2000_0000


class Model(NamedTuple):
    name: str
    usb_id: str
    modes: dict  # format, then a size or a range of sizes, then rates
    capabilities: int = CAPTURE | STREAMING


WEBCAM = Model(
    "HD Webcam C920",
    "046d:082d",
    {
        "YUYV": {(640, 480): [30, 15], (1280, 720): [10]},
        "MJPG": {(640, 480): [30], (1280, 720): [30, 15], (1920, 1080): [30]},
    },
)
LEPTON = Model(
    "PureThermal (fw:v1.3.0)",
    "1e4e:0100",
    {"UYVY": {(160, 120): [9]}, "Y16 ": {(160, 120): [9], (160, 122): [9]}},
)


def fourcc(text):
    return int.from_bytes(text.encode(), "little")


def _structure(*fields):
    """From videodev2.h: each field is a name and a count of 32-bit words."""
    layout = [
        (name, ctypes.c_uint32 * count if count > 1 else ctypes.c_uint32) for name, count in fields
    ]
    return type("Structure", (ctypes.Structure,), {"_fields_": layout})


def _words(names):
    return [(name, 1) for name in names.split()]


STRUCTURES = {
    0: _structure(("text", 20), *_words("version capabilities device_caps"), ("reserved", 3)),
    2: _structure(*_words("index type flags"), ("text", 8), ("format", 1), ("reserved", 4)),
    8: _structure(*_words("count type memory capabilities flags")),
    74: _structure(*_words("index format type"), ("size", 6), ("reserved", 2)),
    75: _structure(*_words("index format width height type"), ("interval", 6), ("reserved", 2)),
}


class Kernel:
    def __init__(self, root, monkeypatch):
        self.busy, self.forbidden = set(), set()
        self._root, self._models = root, {}
        real_open = os.open

        def guarded_open(path, *arguments, **options):
            if Path(path).resolve().name in self.forbidden:
                raise OSError(errno.EACCES, "")
            return real_open(path, *arguments, **options)

        monkeypatch.setattr(v4l2, "DEVICES", root)
        monkeypatch.setattr(v4l2, "SYSFS_FOLDER", root / "sys")
        monkeypatch.setattr(os, "open", guarded_open)
        monkeypatch.setattr(fcntl, "ioctl", self._ioctl)

    def plug(self, number, model):
        """As a USB camera does, it takes two numbers."""
        usb = self._root / "usb" / str(number)
        (usb / "interface").mkdir(parents=True)
        for fact, value in zip(("idVendor", "idProduct"), model.usb_id.split(":"), strict=True):
            (usb / fact).write_text(value + "\n")
        for index, node in enumerate((model, model._replace(capabilities=METADATA | STREAMING))):
            name = f"video{number + index}"
            self._models[name] = node
            (self._root / name).touch()
            (facts := self._root / "sys" / name).mkdir(parents=True)
            (facts / "name").write_text(model.name + "\n")
            (facts / "index").write_text(f"{index}\n")
            (facts / "device").symlink_to(usb / "interface")
            for folder, stem in (("by-id", model.name.split()[0]), ("by-path", f"0:{number}")):
                link = self._root / "v4l" / folder / f"usb-{stem}-video-index{index}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(f"../../{name}")

    def unplug(self, number):
        for name in (f"video{number}", f"video{number + 1}"):
            (self._root / name).unlink()
            shutil.rmtree(self._root / "sys" / name)

    def _ioctl(self, descriptor, code, buffer):
        name = Path(f"/proc/self/fd/{descriptor}").resolve().name
        model, number = self._models.get(name), code & 0xFF
        size_and_letter = ctypes.sizeof(STRUCTURES[number]) << 8 | ord("V")
        if model is None or code >> 8 != (3 if number else 2) << 22 | size_and_letter:
            raise OSError(errno.ENOTTY, "")
        if number == 8 and name in self.busy:
            raise OSError(errno.EBUSY, "")
        try:
            _answer(model, number, STRUCTURES[number].from_buffer(buffer))
        except LookupError:
            raise OSError(errno.EINVAL, "") from None


def _answer(model, number, asked):
    modes = {fourcc(format): sizes for format, sizes in model.modes.items()}
    if number == 0:
        asked.capabilities, asked.device_caps = CAPTURE | METADATA, model.capabilities
    elif number == 2:
        asked.format = {1: list(modes)}[asked.type][asked.index]
    elif number == 74:
        size = list(modes[asked.format])[asked.index]
        asked.type, asked.size[: len(size)] = 1 if len(size) == 2 else 3, size
    elif number == 75:
        rate_hz = modes[asked.format][asked.width, asked.height][asked.index]
        asked.type, asked.interval[:2] = 1, (1, rate_hz)
