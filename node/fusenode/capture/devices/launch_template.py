"""Writes a first launch file for the devices that were found, for the user to edit."""

import json
from collections.abc import Iterator, Sequence

from fusenode.capture.devices.inventory import FoundCamera, FoundMicrophone
from fusenode.capture.devices.pixel_formats import JPEG_FORMATS, PICTURE_FORMATS
from fusenode.capture.devices.v4l2 import Mode

_ENOUGH_HZ, _WANTED_HZ = 24, 30
_WANTED_PIXELS = 1280 * 720
_READABLE = (*JPEG_FORMATS, *PICTURE_FORMATS)

_NO_CAMERA = """\
# No camera was found. Plug one in, or name a network camera or a video file.
# A CSI camera needs a command, as in the launch files raspberry-pi and jetson.
# source = "rtsp://USER:PASSWORD@camera.invalid/visible"
"""
_NO_IR = """\
# No thermal core of a known kind was found. Name any other as you would a camera.
# source = "rtsp://USER:PASSWORD@camera.invalid/thermal"
# profile = "lepton"  # or boson, p2pro or tc001, for raw counts
"""
_NO_MIC = """\
# No microphone was found. A network camera's URL gives its sound.
# source = "default"
"""
_LATENCY = (
    "# latency_ms = 0  # raise it if moving things appear later in this sensor than in others\n"
)
_REST = """\
# [fusion]
# calibration = "rig.json"  # from `fusenode calibrate`; without it, the pictures align themselves

[viewer]  # a web page, at http://127.0.0.1:7680
"""


def launch_text(cameras: Sequence[FoundCamera], microphones: Sequence[FoundMicrophone]) -> str:
    """Returns the file's TOML. Without any camera it uses the simulator, so that it always runs."""
    usable_first = sorted(cameras, key=lambda camera: camera.problem is not None)
    visible = [camera for camera in usable_first if not camera.is_thermal and not _is_raw(camera)]
    thermal = [camera for camera in usable_first if camera.is_thermal]
    mics = sorted(microphones, key=lambda mic: (mic.problem is not None, not mic.is_default))
    fallback = None if visible or thermal else 'source = "sim"  # simulated, until you replace it\n'
    tables = [
        "# Made by `fusenode init`. `fusenode devices` lists each device's modes.\nversion = 1\n",
        _table("camera", visible, _NO_CAMERA, fallback),
        _table("ir", thermal, _NO_IR, fallback),
        _table("mic", mics, _NO_MIC, None),
        _REST,
    ]
    return "\n".join(tables)


def _table(
    name: str, found: Sequence[FoundCamera | FoundMicrophone], advice: str, fallback: str | None
) -> str:
    if not found:
        return f"[{name}]\n{fallback}{advice}" if fallback else f"# [{name}]\n{advice}"
    chosen, *others = found
    lines = [f"[{name}]", f"source = {_quoted(chosen.source)}  # {_printable(chosen.name)}"]
    lines += [f"# source = {_quoted(o.source)}  # {_printable(o.name)}" for o in others]
    lines += [f"# Before running: {chosen.problem}"] if chosen.problem else []
    return "\n".join([*lines, *_settings(chosen), _LATENCY])


def _settings(found: FoundCamera | FoundMicrophone) -> Iterator[str]:
    if isinstance(found, FoundMicrophone):
        yield "# channels = [0]  # those to keep, counted from 0"
    elif found.profile:
        yield f'profile = "{found.profile}"  # asks for raw counts'
    elif found.is_thermal:
        yield "# This is a Hikmicro module. It has no profile, so it gives no temperatures."
    elif modes := [mode for mode in found.modes if mode.format in _READABLE]:
        mode = min(modes, key=_mode_cost)
        yield f'size = "{mode.size[0]}x{mode.size[1]}"'
        yield f'format = "{mode.format}"'
        if mode.rates_hz:
            yield f"rate_hz = {min(mode.rates_hz, key=lambda hz: abs(hz - _WANTED_HZ)):g}"


def _mode_cost(mode: Mode) -> tuple[float, int, int]:
    """Prefers smooth motion, then a size near 720p, then JPEG, which needs less USB bandwidth."""
    return (
        mode.lacking_hz(_ENOUGH_HZ),
        abs(mode.size[0] * mode.size[1] - _WANTED_PIXELS),
        _READABLE.index(mode.format),
    )


def _is_raw(camera: FoundCamera) -> bool:
    """Returns whether it offers no ordinary pictures, like a CSI receiver or a depth sensor."""
    readable = any(mode.format in _READABLE for mode in camera.modes)
    return camera.needs_command or (bool(camera.modes) and not readable)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
