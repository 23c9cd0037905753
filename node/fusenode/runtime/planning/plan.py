"""Turns a launch into the list of parts to run."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from fusenode.capture.kinds import Kind, split_bag
from fusenode.core.errors import InputError
from fusenode.core.recognizers import kind_named, kind_of_model
from fusenode.core.secrets import Secrets
from fusenode.core.sensors import USUAL_STREAMS
from fusenode.recording.options import RecordOptions, files_named
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.launch import Fusion, Launch, Plugin, Rig
from fusenode.runtime.planning.placement import Placement
from fusenode.runtime.planning.sensors import plan_sensors
from fusewire import Network, topics
from fusewire.gateway.local_users import group_name_of

_LIVE = (Kind.DEVICE.value, Kind.STREAM.value, Kind.COMMAND.value)


@dataclass(frozen=True)
class Plan:
    """What runs on this host. The supervisor adds the viewers, recorders and coder."""

    launch: Launch
    specs: list[PartSpec]
    sensors: dict[str, list[str]]  # each rig's picture topics, wherever they are captured
    network: Network | None = None
    is_service: bool = False  # it is started again whenever it ends, and nobody watches

    @property
    def group(self) -> str | None:
        """The group whose members may connect. A service admits its own group by default."""
        return self.launch.group or (group_name_of(os.getegid()) if self.is_service else None)


def plan(
    launch: Launch, folder: Path, host: str | None = None, *, is_service: bool = False
) -> Plan:
    """`folder` is where commands run, and where the user's own modules are looked for."""
    placement = Placement(launch, host)
    local = placement.local_launch()
    sensors = {name: _sensors_of(rig) for name, rig in launch.all_rigs.items()}
    specs = []
    for name, rig in local.all_rigs.items():
        # The slowest to start go first.
        fuses = placement.runs(name, "fusion")
        workers = plan_workers(rig, sensors[name], folder, fuses=fuses, live=True)
        sources = plan_sensors(name, rig, folder, is_service=is_service)
        sources += _plugins("source", rig.sources, folder)
        if launch.state or launch.hosts or any(spec.title in _LIVE for spec in sources):
            stem = _state_folder(launch) / _identity(name, launch.all_rigs[name], rig)
            workers = [replace(spec, state_file=f"{stem}-{spec.name}.json") for spec in workers]
        specs += [replace(spec, rig=name) for spec in (*workers, *sources)]
        _check_recording(rig)
    if not (specs := [*specs, *placement.links()]):
        raise InputError("there is nothing to run; give --camera, --ir, --mic or a launch file")
    if network := placement.network():
        network.check()
    return Plan(local, specs, sensors, network, is_service)


def plan_workers(
    rig: Rig, sensors: list[str], folder: Path, *, fuses: bool = True, live: bool = False
) -> list[PartSpec]:
    workers = list(_fusion(rig.fusion or Fusion(), sensors if fuses else []))
    streams = [stream for stream in USUAL_STREAMS.values() if stream.topic in sensors]
    models: list[Any] = [(kind_of_model(model), model) for model in rig.models]
    if rig.objects and all(kind.name != "objects" for kind, _ in models):  # to be taught
        models.append((kind_named("objects"), None))
    for kind, model in models:
        table = {"objects": rig.objects, "speech": rig.speech}.get(kind.name)
        options = table.model_dump(exclude_none=True) if table else {}
        names = [options.pop("topic")] if "topic" in options else None
        inputs = [asdict(stream) for stream in kind.select_inputs(model, names, streams)]
        options |= {"name": kind.name, "model": model, "inputs": inputs, "live": live}
        options |= {} if model else {"folder": str(folder)}
        workers.append(PartSpec(kind.name, "worker", kind.worker, options, yields=True))
    return [*workers, *_plugins("worker", rig.workers, folder)]


def plan_services(plan: Plan, endpoint: str) -> Iterator[PartSpec]:
    """The parts that need the endpoint, which is known only once it is bound."""
    for name, rig in plan.launch.all_rigs.items():
        if rig.viewer:
            options = {
                "endpoint": f"{endpoint}/{name}",
                "users": plan.launch.users,
                "group": plan.group,
                **rig.viewer.model_dump(exclude_none=True),
            }
            yield PartSpec("viewer", "worker", "fusenode.viewer.server:Viewer", options, rig=name)
    if plan.network:
        yield PartSpec("coder", "relay", "fusenode.hosts.coder:Coder", {"endpoint": endpoint})


def plan_recorder(plan: Plan, rig: str, description: dict[str, Any]) -> Iterator[PartSpec]:
    if record := plan.launch.all_rigs[rig].record:
        yield PartSpec(
            "recorder",
            "worker",
            "fusenode.recording.recorder:Recorder",
            {"node": description, **record.model_dump(exclude_none=True)},
            rig=rig,
            expected={} if plan.is_service else None,  # a full disk must not keep the rest down
            on_restart={"is_sequel": True, "overwrite": False},
        )


def _sensors_of(rig: Rig) -> list[str]:
    sensors = [
        topic for topic, section in ((topics.CAMERA, rig.camera), (topics.IR, rig.ir)) if section
    ]
    if rig.fusion and (rig.sources or not sensors):  # the user's own parts bring the rest
        return [topics.CAMERA, topics.IR]
    return sensors


def _state_folder(launch: Launch) -> Path:
    if named := launch.state or os.environ.get("STATE_DIRECTORY"):
        return Path(named)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "fusenode")


def _identity(name: str, whole: Rig, local: Rig) -> str:
    """What was learned of other cameras, or from another calibration, does not apply."""
    cameras = [
        camera and (camera.source or camera.command, camera.size)
        for camera in (whole.camera, whole.ir)
    ]
    fusion = local.fusion or Fusion()
    digest = hashlib.sha256(repr((name, cameras, fusion.align)).encode())
    if fusion.calibration:
        digest.update(Path(fusion.calibration).read_bytes())
    return digest.hexdigest()[:8]


def _check_recording(rig: Rig) -> None:
    if rig.record:
        path = RecordOptions(**rig.record.model_dump(exclude_none=True)).free_path()
        sections = rig.camera, rig.ir, rig.mic
        played = {split_bag(s.source)[0].resolve() for s in sections if s and s.source}
        if played & {file.resolve() for file in files_named(path)}:
            raise InputError(f"{path} is also a source; record to another name")


def _plugins(role: str, plugins: dict[str, Plugin], folder: Path) -> Iterator[PartSpec]:
    for name, plugin in plugins.items():
        secrets = Secrets(folder)
        try:
            options = secrets.fill_in(plugin.model_extra or {})
        except InputError as error:
            raise InputError(f"{role}s.{name}: {error}") from None
        yield PartSpec(name, role, plugin.use, options, str(folder), secrets=secrets.values)


def _fusion(fusion: Fusion, sensors: list[str]) -> Iterator[PartSpec]:
    if sensors:
        options = {"sensors": sensors, **fusion.model_dump(exclude={"align"})}
        yield PartSpec("fusion", "worker", "fusenode.workers.fusion:FusionWorker", options)
    if fusion.align and len(sensors) == 2:
        options = fusion.model_dump(include={"calibration", "palette", "masks"})
        yield PartSpec("alignment", "worker", "fusenode.workers.alignment:AlignmentWorker", options)
