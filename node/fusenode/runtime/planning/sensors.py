"""Chooses the capture adapter for each of a rig's sensors."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fusenode.capture.devices.v4l2 import stable_name
from fusenode.capture.source_types import SourceType, source_type_of
from fusenode.core.errors import InputError
from fusenode.core.secrets import Secrets, has_reference
from fusenode.core.urls import SCHEME, Url, is_url
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.launch import Rig
from fusenode.runtime.planning.routing import streams_of
from fusenode.runtime.planning.tables import CameraTable, MicrophoneTable, Sensor, Thermal
from fusewire import Audio, Image

log = logging.getLogger(__name__)

_PICTURE_ADAPTERS = {
    SourceType.DEVICE: "fusenode.capture.devices.camera:Camera",
    SourceType.STREAM: "fusenode.capture.network.stream:NetworkCamera",
    SourceType.COMMAND: "fusenode.capture.devices.command:Command",
    SourceType.MEDIA: "fusenode.capture.files.media:VideoFile",
    SourceType.IMAGES: "fusenode.capture.files.images:ImageFiles",
    SourceType.BAG: "fusenode.capture.files.bag:BagPictures",
    SourceType.SIMULATOR: "fusenode.capture.simulator:SimulatedCamera",
}
_SOUND_ADAPTERS = {
    SourceType.DEVICE: "fusenode.capture.devices.microphone:Microphone",
    SourceType.STREAM: "fusenode.capture.network.stream:NetworkCamera",
    SourceType.MEDIA: "fusenode.capture.files.media:AudioFile",
    SourceType.BAG: "fusenode.capture.files.bag:BagSound",
    SourceType.SIMULATOR: "fusenode.capture.simulator:SimulatedMicrophone",
}
_STREAM_OPTIONS = {
    "kind",
    "source",
    "profile",
    "intrinsics",
    "channels",
    "latency_ms",
    "radiometry",
}
_PLANNING_KEYS = {"external", "required", "secret_arguments"}  # Adapters do not take these.
_URL_WITH_PASSWORD = re.compile(rf"{SCHEME}(?:[^\s/:@]*:\S+@|\S*(?i:pass\w*|pwd|token)=)")


def plan_sensors(rig_name: str, rig: Rig, folder: Path, *, is_service: bool) -> list[PartSpec]:
    """Returns the sources that capture the rig's sensors. Commands run in `folder`.

    Raises InputError, with the table's name, for a missing file or secret, or a wrong option.
    """
    specs = []
    for stream, section in zip(streams_of(rig), rig.all_sensors.values(), strict=True):
        if section.external:
            continue
        try:
            spec = _sensor(stream.name, stream.topic, section, folder)
        except InputError as error:
            table = f"sensors.{stream.name}" if stream.name in rig.sensors else stream.name
            raise InputError(f"{rig_name and f'rigs.{rig_name}.'}{table}: {error}") from None
        # If a service ended at a wrong password, systemd would make it try again and again.
        if not section.required or (is_service and spec.title == SourceType.STREAM.value):
            message = Audio if isinstance(section, MicrophoneTable) else Image
            spec = replace(spec, expected={stream.topic: message.kind})
        specs.append(spec)
    return _merge_by_rtsp_host(specs)


def _sensor(name: str, topic: str, section: Sensor, folder: Path) -> PartSpec:
    written = section.model_dump(exclude_none=True, exclude=_PLANNING_KEYS)
    secrets = Secrets(folder)
    options: dict[str, Any] = secrets.fill_in(written)
    if section.source and has_reference(section.source) and not is_url(options["source"]):
        raise InputError("a source with a secret must be a URL; start it with rtsp:// or http://")
    kind = (
        SourceType.COMMAND if section.source is None else source_type_of(options["source"], folder)
    )
    adapter = (_SOUND_ADAPTERS if isinstance(section, MicrophoneTable) else _PICTURE_ADAPTERS).get(
        kind
    )
    if adapter is None:
        raise InputError(f"{kind.value} hold no sound; name a microphone or a sound file")
    if kind is SourceType.SIMULATOR and section.kind == "depth":
        raise InputError("the simulator has no depth camera; name a device, a file or a bag")
    if isinstance(section, Thermal) and (radiometry := section.radiometry):
        if kind is SourceType.SIMULATOR:
            raise InputError(f"{kind.value} has no option {next(iter(radiometry))!r}; remove it")
        options = {key: options[key] for key in options if key not in radiometry}
        options["radiometry"] = radiometry
    if kind is SourceType.SIMULATOR:
        del options["source"]
    if kind is SourceType.COMMAND:
        options["folder"] = str(folder)
        if isinstance(section, CameraTable) and not section.secret_arguments:
            _warn_of_passwords(name, options["command"])
    if kind is SourceType.DEVICE and isinstance(section, CameraTable):
        options["source"] = stable_name(options["source"])
    if kind is SourceType.STREAM and (wrong := sorted(options.keys() - _STREAM_OPTIONS)):
        raise InputError(f"{kind.value} has no option {wrong[0]!r}; set it in the camera")
    options = (
        {"streams": {topic: options}} if kind is SourceType.STREAM else {"topic": topic, **options}
    )
    return PartSpec(name, "source", adapter, options, title=kind.value, secrets=secrets.values)


def _warn_of_passwords(name: str, command: list[str]) -> None:
    if any(map(_URL_WITH_PASSWORD.search, command)):
        log.warning(
            "%s: every user of this machine can read the password in its command; give the URL "
            "as 'source' or in 'env', or accept that with secret_arguments = true",
            name,
        )


def _merge_by_rtsp_host(sources: Iterable[PartSpec]) -> list[PartSpec]:
    """The RTSP streams of one host share its clock, so one part reads them, such as `camera+ir`."""
    parts: dict[tuple[str, str], PartSpec] = {}
    for spec in sources:
        urls = [Url.parse(stream["source"]) for stream in spec.options.get("streams", {}).values()]
        key = ("host", urls[0].host) if urls and urls[0].is_rtsp else ("name", spec.name)
        if first := parts.get(key):
            streams = first.options["streams"] | spec.options["streams"]
            expected = first.expected and spec.expected and first.expected | spec.expected
            name = f"{first.name}+{spec.name}"
            options, secrets = {"streams": streams}, [*first.secrets, *spec.secrets]
            spec = replace(first, name=name, options=options, expected=expected, secrets=secrets)
        parts[key] = spec
    return list(parts.values())
