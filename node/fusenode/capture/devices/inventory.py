"""Lists the cameras, thermal cameras and microphones of this machine."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from fusenode.capture.devices import alsa, v4l2
from fusenode.capture.devices.microphone import import_sounddevice, usable_inputs
from fusenode.capture.devices.microphone_names import is_alsa_plugin, stable_source
from fusenode.capture.profiles import HIKMICRO_USB_ID, profile_for
from fusenode.core.errors import InputError

_USUAL_RATES_HZ = (8000, 16_000, 32_000, 44_100, 48_000, 96_000)


@dataclass
class FoundCamera:
    """A camera, as `fusenode devices --json` prints it. `problem` says why it cannot be used."""

    name: str
    source: str  # a name that stays the same when the camera is plugged in again
    path: str
    usb_id: str
    profile: str | None  # set for a known thermal camera
    modes: list[v4l2.Mode] = field(default_factory=list)
    needs_command: bool = False
    problem: str | None = None

    @property
    def is_thermal(self) -> bool:
        return bool(self.profile) or self.usb_id == HIKMICRO_USB_ID


@dataclass
class FoundMicrophone:
    """A sound input, as `fusenode devices --json` prints it. `problem` says why it is unusable."""

    name: str
    source: str
    is_default: bool = False
    channels: int = 0
    rates_hz: list[int] = field(default_factory=list)
    problem: str | None = None


def find_cameras() -> Iterator[FoundCamera]:
    """Yields every Video4Linux camera, including those that cannot be used now."""
    for device in v4l2.cameras():
        profile = profile_for(device.name, device.usb_id)
        paths = str(device.stable_path), str(device.path)
        found = FoundCamera(device.name, *paths, device.usb_id, profile.name if profile else None)
        try:
            found.modes = device.modes()
            if not found.modes:  # a codec, an image processor or an output
                continue
            device.check_usable()
        except v4l2.NeedsCommand as error:
            found.modes, found.needs_command, found.problem = [], True, str(error)
        except InputError as error:
            found.problem = str(error)
        yield found


def find_microphones() -> Iterator[FoundMicrophone]:
    """Yields every sound input, usable or not. Raises InputError if PortAudio is missing."""
    sounddevice = import_sounddevice()
    inputs = usable_inputs(sounddevice)
    blocked = list(alsa.blocked_inputs())
    names = [device["name"] for device in inputs] + [name for name, _ in blocked]
    for device in inputs:
        if is_alsa_plugin(device["name"]):
            continue
        yield FoundMicrophone(
            device["name"],
            stable_source(device["name"], names),
            device["index"] == sounddevice.default.device[0],
            device["max_input_channels"],
            [
                rate_hz
                for rate_hz in _USUAL_RATES_HZ
                if _supports_rate(sounddevice, device, rate_hz)
            ],
        )
    for name, error in blocked:
        yield FoundMicrophone(name, stable_source(name, names), problem=str(error))


def _supports_rate(sounddevice: Any, device: Any, rate_hz: int) -> bool:
    try:
        sounddevice.check_input_settings(device["index"], 1, "int16", samplerate=rate_hz)
    except sounddevice.PortAudioError:
        return False
    return True
