"""`fusenode devices` and `fusenode init`."""

import dataclasses
import json
import logging
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fusenode.core.errors import InputError

if TYPE_CHECKING:
    from fusenode.capture.devices.inventory import FoundCamera, FoundMicrophone

log = logging.getLogger(__name__)


def devices(
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """List the cameras, thermal cores and microphones, with their modes and stable names."""
    cameras, microphones = _find_devices()
    groups = {
        "cameras": [camera for camera in cameras if not camera.is_thermal],
        "thermal_cores": [camera for camera in cameras if camera.is_thermal],
    }
    if as_json:
        listing = {**groups, "microphones": microphones}
        print(json.dumps(listing, default=dataclasses.asdict, indent=2))
        return
    sections = {
        title: [line for camera in group for line in _camera_lines(camera)]
        for title, group in groups.items()
    }
    sections["microphones"] = [line for mic in microphones for line in _microphone_lines(mic)]
    for title, lines in sections.items():
        print(title.replace("_", " ").capitalize(), *(lines or ["none found"]), sep="\n  ")


def init(
    path: Annotated[Path, Argument(metavar="[FILE.toml]", help="Where to write it.")] = Path(
        "rig.toml"
    ),
) -> None:
    """Write a commented launch file for the devices that are plugged in."""
    from fusenode.capture.devices.launch_template import launch_text

    cameras, microphones = _find_devices()
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(launch_text(cameras, microphones))
    except FileExistsError:
        raise InputError(f"{path} exists already; name another file, or remove it") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; name another place") from None
    found = ", ".join([c.name for c in cameras] + [m.name for m in microphones]) or "no device"
    print(f"Found {found}. Wrote {path}; start it with: fusenode run {shlex.quote(str(path))}")


def _find_devices() -> tuple[list["FoundCamera"], list["FoundMicrophone"]]:
    from fusenode.capture.devices.inventory import find_cameras, find_microphones

    try:
        microphones = list(find_microphones())
    except InputError as error:
        log.warning("%s", error)
        microphones = []
    return list(find_cameras()), microphones


def _camera_lines(camera: "FoundCamera") -> Iterator[str]:
    details = camera.path, camera.usb_id and f"USB {camera.usb_id}"
    yield f"{camera.name} ({', '.join(filter(None, details))})"
    yield f"  source   {camera.source}"
    if camera.profile:
        yield f"  profile  {camera.profile}"
    elif camera.is_thermal:
        yield "  profile  none; it is a Hikmicro module, and gives a picture but no temperatures"
    for mode in camera.modes:
        rates = mode.rates_hz and f"at {', '.join(f'{hz:g}' for hz in mode.rates_hz)} Hz"
        yield f"  {mode.format:8} {mode.size[0]}x{mode.size[1]} {rates or ''}".rstrip()
    if camera.problem:
        yield f"  problem  {camera.problem}"


def _microphone_lines(microphone: "FoundMicrophone") -> Iterator[str]:
    yield microphone.name + " (the default)" * microphone.is_default
    yield f"  source   {microphone.source}"
    if microphone.problem:
        yield f"  problem  {microphone.problem}"
    else:
        yield f"  channels {microphone.channels} at {', '.join(map(str, microphone.rates_hz))} Hz"
