"""Turns a launch into the list of parts to run."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.capture.source_types import SourceType, split_bag
from fusenode.core.errors import InputError
from fusenode.core.secrets import Secrets
from fusenode.recording.options import files_named
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.alarms import RULES, plan_clips, plan_live_rules
from fusenode.runtime.planning.launch import Launch, Rig
from fusenode.runtime.planning.placement import HostPlacement
from fusenode.runtime.planning.routing import Routing, route_live
from fusenode.runtime.planning.sensors import plan_sensors
from fusenode.runtime.planning.tables import CameraTable, Fusion, Plugin
from fusewire import Network
from fusewire.gateway.local_users import group_name_of

_LIVE = (SourceType.DEVICE.value, SourceType.STREAM.value, SourceType.COMMAND.value)


@dataclass(frozen=True)
class Plan:
    """What runs on this host. The supervisor adds the parts that need the node's endpoint.

    Attributes:
        launch: The launch, without the tables that belong to other hosts.
        specs: The sources, workers and links to start.
        routings: Each rig's streams and their readers, by the rig's name.
        network: Where and for whom the node listens to other machines, if it does.
        is_service: Whether systemd runs the node, and restarts it whenever it ends.
    """

    launch: Launch
    specs: list[PartSpec]
    routings: dict[str, Routing]
    network: Network | None = None
    is_service: bool = False

    @property
    def group(self) -> str | None:
        """The group whose members may connect. A service admits its own group by default."""
        return self.launch.group or (group_name_of(os.getegid()) if self.is_service else None)


def plan(
    launch: Launch,
    folder: Path,
    host: str | None = None,
    *,
    is_service: bool = False,
    file_name: str = "",
) -> Plan:
    """Decides what runs on this machine, without opening a device or a port.

    Args:
        launch: The whole launch, for all hosts.
        folder: Where commands and plug-ins run, and where plug-ins' modules are looked for.
        host: Which of the launch's hosts this is. By default, its key identifies it.
        is_service: Whether systemd runs the node.
        file_name: The name of the launch file in `folder`, if there is one.

    Raises:
        InputError: If the launch cannot run here.
    """
    placement = HostPlacement(launch, host)
    local = placement.local_launch()
    specs, routings = [], {}
    for name, rig in local.all_rigs.items():
        whole = launch.all_rigs[name]
        try:
            routings[name] = routing = route_live(whole, partial(placement.runs, name))
        except InputError as error:
            raise InputError(f"{name and f'rigs.{name}: '}{error}") from None
        fuses = placement.runs(name, "fusion")
        lessons = partial(_lessons_file, launch, name, whole)
        workers = plan_workers(rig, routing, folder, fuses=fuses, live=True, lessons=lessons)
        sources = plan_sensors(name, rig, folder, is_service=is_service)
        sources += _plugins("source", rig.sources, folder)
        if launch.state or launch.hosts or any(spec.title in _LIVE for spec in sources):
            stem = _state_folder(launch) / _identity(name, whole, routing, rig.fusion or Fusion())
            workers = [replace(spec, state_file=f"{stem}-{spec.name}.json") for spec in workers]
        if rig.has_rules_part or (fuses and _offers_to_draw_zones(whole, routing)):
            # Queued alarms must survive the repair of a sensor's settings, so the file owns them.
            owner = str((folder / file_name).resolve()) if file_name else _camera_sources(whole)
            state_file = partial(_state_file, launch, name, owner)
            title = "-".join(filter(None, [Path(file_name).stem, name]))
            workers.append(plan_live_rules(whole, routing, folder, state_file, title))
        workers += plan_clips(rig, routing)
        specs += [replace(spec, rig=name) for spec in (*workers, *sources)]  # slow starters first
        _check_recording(rig)
    if not (specs := [*specs, *placement.links()]):
        raise InputError("there is nothing to run; give --camera, --ir, --mic or a launch file")
    if network := placement.network():
        network.check()
    return Plan(local, specs, routings, network, is_service)


def plan_workers(
    rig: Rig,
    routing: Routing,
    folder: Path,
    *,
    fuses: bool = True,
    live: bool = False,
    lessons: Callable[[str], Path] | None = None,
) -> list[PartSpec]:
    """Returns the rig's fusion, alignment, recognisers and plug-in workers.

    `fuses` says whether this host runs fusion. Only `live` recognisers may change their models.
    `lessons` gives the file for the lessons of the recogniser with a given name.
    Raises InputError if a plug-in's secret cannot be read.
    """
    workers = list(_fusion(rig.fusion or Fusion(), routing)) if fuses else []
    for each in routing.recognizers:
        if each.is_local and each.kind:
            inputs = [asdict(stream) for stream in each.inputs]
            options = {"name": each.name, "model": each.model, "inputs": inputs, "live": live}
            options |= each.options | ({} if each.model else {"folder": str(folder)})
            if lessons and each.kind.keeps_lessons:
                options["lessons"] = str(lessons(each.name))
            fused = [stream.name for stream in routing.fused]
            imagers = (rig.fusion or Fusion()).settings_of(routing.others) if fused else []
            worker, options = each.kind.plan_worker(options, fused, imagers)
            workers.append(PartSpec(each.name, "worker", worker, options, yields=True))
    return [*workers, *_plugins("worker", rig.workers, folder)]


def plan_services(plan: Plan, endpoint: str) -> Iterator[PartSpec]:
    """Yields the parts that need the endpoint, which is known only once it is bound."""
    for name, rig in plan.launch.all_rigs.items():
        if rig.viewer:
            options = {
                "endpoint": f"{endpoint}/{name}",
                "users": plan.launch.users,
                "group": plan.group,
                "clips": rig.clips and rig.clips.folder,
                **rig.viewer.model_dump(exclude_none=True),
            }
            yield PartSpec("viewer", "worker", "fusenode.viewer.server:Viewer", options, rig=name)
    if plan.network:
        yield PartSpec("coder", "relay", "fusenode.hosts.coder:Coder", {"endpoint": endpoint})


def plan_recorder(plan: Plan, rig: str, description: dict[str, Any]) -> Iterator[PartSpec]:
    """Yields the recorder of the rig with this name and description, if it has one."""
    if record := plan.launch.all_rigs[rig].record:
        yield PartSpec(
            "recorder",
            "worker",
            "fusenode.recording.recorder:Recorder",
            {"node": description, **asdict(record)},
            rig=rig,
            expected={} if plan.is_service else None,  # a service starts even with a full disk
            on_restart={"is_restart": True, "overwrite": False},
        )


def _state_folder(launch: Launch) -> Path:
    if named := launch.state or os.environ.get("STATE_DIRECTORY"):
        return Path(named)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "fusenode")


def _state_file(launch: Launch, rig: str, owner: object, name: str) -> Path:
    """A named state folder belongs to one node. In the default one, `owner` tells nodes apart.

    Any change to these names makes every installed node forget its lessons, zones and alarms.
    """
    words = [rig] if rig else []
    if not (launch.state or os.environ.get("STATE_DIRECTORY")):
        words.append(hashlib.sha256(repr(owner).encode()).hexdigest()[:8])
    return _state_folder(launch).absolute() / ".".join([*words, name])


def _camera_sources(rig: Rig) -> list[str]:
    cameras = [each for each in rig.all_sensors.values() if isinstance(each, CameraTable)]
    return sorted(repr(each.source or each.command) for each in cameras)


def _lessons_file(launch: Launch, name: str, rig: Rig, recognizer: str) -> Path:
    return _state_file(launch, name, _camera_sources(rig), f"{recognizer}.lessons")


def _offers_to_draw_zones(rig: Rig, routing: Routing) -> bool:
    """The page needs the part `rules` for a first zone. A user's own part may have that name."""
    taken = (*rig.sensors, *rig.recognizers, *rig.sources, *rig.workers)
    return bool(rig.viewer and routing.fused) and not rig.has_rules_part and RULES not in taken


def _identity(name: str, rig: Rig, routing: Routing, fusion: Fusion) -> str:
    """Names the state files, so that other cameras or another calibration start afresh.

    Any change to what is hashed here makes every installed node forget what it has learned.
    """
    by_topic = {stream.topic: rig.all_sensors.get(stream.name) for stream in routing.streams}
    cameras = [
        (camera.source or camera.command, camera.size) if isinstance(camera, CameraTable) else None
        for camera in (by_topic.get(topic or "") for topic in routing.imagers or (None, None))
    ]
    digest = hashlib.sha256(repr((name, cameras, fusion.align)).encode())
    for calibration in fusion.calibrations:
        digest.update(Path(calibration).read_bytes())
    for sensor, table in (fusion.sensors or {}).items():
        digest.update(repr((sensor, table.align, bool(table.calibration))).encode())
    return digest.hexdigest()[:8]


def _check_recording(rig: Rig) -> None:
    if rig.record:
        path = rig.record.free_path()
        played = {split_bag(s.source)[0].resolve() for s in rig.all_sensors.values() if s.source}
        if played & {file.resolve() for file in files_named(path)}:
            raise InputError(f"{path} is also a source; record to another name")


def _plugins(role: str, plugins: Mapping[str, Plugin], folder: Path) -> Iterator[PartSpec]:
    for name, plugin in plugins.items():
        secrets = Secrets(folder)
        try:
            options = secrets.fill_in(plugin.model_extra or {})
        except InputError as error:
            raise InputError(f"{role}s.{name}: {error}") from None
        yield PartSpec(name, role, plugin.use, options, str(folder), secrets=secrets.values)


def _fusion(fusion: Fusion, routing: Routing) -> Iterator[PartSpec]:
    if not routing.fused:
        return
    try:
        others = fusion.settings_of(routing.others)
    except InputError as error:
        raise InputError(f"fusion: {error}") from None
    options = fusion.picture_options | {
        "imagers": routing.imagers,
        "others": others,
        "sensors": [stream.topic for stream in routing.fused],
        "latency_budget_ms": fusion.latency_budget_ms,
    }
    yield PartSpec("fusion", "worker", "fusenode.workers.fusion:FusionWorker", options)
    view, *topics = routing.imagers
    aligned = {topic: other for topic, other in zip(topics, others, strict=True) if other["align"]}
    if aligned and len(routing.fused) > 1:
        options = {"imagers": [view, *aligned], "others": list(aligned.values())}
        yield PartSpec("alignment", "worker", "fusenode.workers.alignment:AlignmentWorker", options)
