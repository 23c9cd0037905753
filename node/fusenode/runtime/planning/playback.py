"""Decides what runs over a recording, and what is played to it, for `replay` and `process`."""

import copy
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.core.description import USUAL_FUSION_TOPICS, alignment_topic
from fusenode.core.errors import InputError
from fusenode.core.models import model_kind
from fusenode.core.sensors import Stream
from fusenode.recording import layout
from fusenode.recording.foreign import AnyRecording
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.alarms import RULES, RULES_WORKER, plan_rules
from fusenode.runtime.planning.launch import SHORT_SENSOR_TABLES, Launch, Rig
from fusenode.runtime.planning.launch_file import checked, merged, read_table
from fusenode.runtime.planning.plan import plan_workers
from fusenode.runtime.planning.routing import Routing, route
from fusewire import topics

log = logging.getLogger(__name__)

_CAPTURE_KEYS = (*SHORT_SENSOR_TABLES, "sensors", "sources", "record", "loop", "duration_s")
# An old recording must not alert anybody, or add to the clips of a live node.
_SITE_KEYS = ("hosts", "rigs", "listen", "webhook", "mqtt", "clips")


@dataclass(frozen=True)
class Playback:
    """The workers to run on a recording, and the topics to play to them."""

    launch: Launch
    workers: list[PartSpec]
    routing: Routing
    folder: Path  # where plug-ins run
    played: list[str]  # the recorded topics that no worker makes again


def plan_playback(
    recording: AnyRecording,
    launch_file: Path | None,
    options: Mapping[str, Any],
    scratch: Path,
    *,
    start_s: float = 0,
    is_offline: bool = False,
    as_recorded: bool = False,
) -> Playback:
    """Plans the workers of `launch_file`, or else the built-in ones that ran live.

    A recording is only data, so it never makes a plug-in run. `options` override the settings, as
    in `read_launch`. The recording's attachments are written into the folder `scratch`. Raises
    InputError if the settings are wrong, or if there is nothing to play. `start_s` is where
    playing starts, and `is_offline` says that the workers will run without a node.
    `as_recorded` says that they will repeat the live run, with its faults.
    """
    if launch_file:
        table = _settings_from_file(launch_file, recording.node.get("rig", ""))
    else:
        table = _recorded_settings(recording, scratch)
        if (options["fusion"]["method"] or "map").lower() != "map":  # only MAP has a prior
            table.get("fusion", {}).pop("reference", None)
    launch = checked(Launch, merged(table, options), launch_file)
    folder = launch_file.parent.absolute() if launch_file else Path.cwd()
    routing = _route_recorded(launch, recording.node)
    workers = plan_workers(launch, routing, folder, lessons=partial(_lessons, recording, scratch))
    _warn_of_skipped_lessons(recording, workers, start_s)
    edits = {} if launch_file else _edited_zones(recording, start_s)
    # A page offers to draw zones wherever it finds rules/status.
    has_drawing = topics.ZONE_EDIT in recording.outputs or (
        launch.viewer and not is_offline and topics.RULES in recording.outputs
    )
    draws = not (launch_file or as_recorded) and (edits or has_drawing)  # Drawing has no trace.
    if launch.has_rules_part or draws:
        rerun = [] if as_recorded else [worker.name for worker in workers]
        workers.append(_rules(launch, routing, recording, is_offline, edits=edits, rerun=rerun))
    remade = {worker.name for worker in workers}
    if _has_alignment(recording, routing):
        # The recorded alignment is preferred, as it may have been found in better light.
        is_same_pair = [stream.topic for stream in routing.fused] == recording.node["sensors"]
        if is_same_pair and _keeps_alignment(launch, workers, recording, scratch):
            workers = [worker for worker in workers if worker.name != "alignment"]
            remade.discard("alignment")
        else:
            remade.add("alignment")
    parts = recording.node["parts"]
    stale = {topic for name in remade & parts.keys() for topic in parts[name]["outputs"]}
    played = [t for t in recording.outputs if t not in stale and not t.startswith("node/")]
    if options["fusion"]["method"] and topics.FUSION_SETTINGS in played:
        played.remove(topics.FUSION_SETTINGS)
    if launch_file and topics.ZONE_EDIT in played:
        played.remove(topics.ZONE_EDIT)
    if not played:
        raise InputError("the recording holds no input to play; name another")
    if topics.HEALTH in recording.outputs:
        played += (spec.options["health"] for spec in workers if spec.target == RULES_WORKER)
    return Playback(launch, workers, routing, folder, played)


def plan_fusion(recording: AnyRecording, scratch: Path) -> list[PartSpec]:
    """Plans only fusion as it ran live, and alignment if its results were not recorded."""
    launch = checked(Launch, {"fusion": _recorded_fusion(recording, scratch)})
    routing = _route_recorded(launch, recording.node)
    is_aligned = _has_alignment(recording, routing)
    workers = plan_workers(launch, routing, scratch)
    return [worker for worker in workers if not (is_aligned and worker.name == "alignment")]


def _has_alignment(recording: AnyRecording, routing: Routing) -> bool:
    return any(t and alignment_topic(t) in recording.outputs for t in routing.imagers[1:])


def _rules(
    launch: Launch, routing: Routing, recording: AnyRecording, is_offline: bool, **options: Any
) -> PartSpec:
    """The rules judge the recorded health, and also read the recognisers that do not run again."""
    if is_offline:
        # A live run's trace names the pictures that it took for snapshots.
        read_live = recording.node["parts"].get(RULES, {}).get("inputs", ())
        health, further = topics.HEALTH, {topics.FUSED}.intersection(read_live)
    else:  # The replaying node has a health of its own.
        health, further = topics.RECORDED_HEALTH, {topics.CLOCK}
    recognizers = recording.node["recognizers"]
    return plan_rules(launch, routing, recognizers, health, further_inputs=[*further], **options)


def _lessons(recording: AnyRecording, scratch: Path, recognizer: str) -> Path:
    """Unpacks the lessons that the recogniser had when the recording began, if it had any."""
    name = layout.attached_lessons(recognizer)
    path = scratch / name  # the launch has checked the recogniser's name
    if name in recording.attachments:
        path.write_bytes(recording.attachments[name])
    return path


def _warn_of_skipped_lessons(
    recording: AnyRecording, workers: Sequence[PartSpec], start_s: float
) -> None:
    """A lesson is learned from the pictures that follow its request, so those must be played."""
    taught = {f"{spec.name}/lesson" for spec in workers}.intersection(recording.outputs)
    if start_s and taught and (first := next(iter(recording.messages(taught)), None)):
        at_s = max(first.stamp_ns - recording.start_ns, 0) / 1e9
        if at_s < start_s:
            log.warning(
                "--start skips a lesson, so the taught objects may differ from the live run's; "
                "give --start %d or less to include it",
                at_s,
            )


def _edited_zones(recording: AnyRecording, start_s: float) -> dict[str, Any]:
    """Returns the zones that had been drawn on the page by then."""
    start_ns = recording.start_ns + round(start_s * 1e9)
    statuses = (
        recording.messages([topics.RULES], start_ns) if topics.RULES in recording.outputs else ()
    )
    for status in statuses:
        zones = status.data.get("zones", {})
        return {name: zone["points"] for name, zone in zones.items() if zone["edited"]}
    return {}


def _route_recorded(launch: Launch, node: Mapping[str, Any]) -> Routing:
    """By default, the same streams are fused and recognised as in the live run."""
    streams = {each["topic"]: Stream(name, **each) for name, each in node["streams"].items()}
    if "inputs" not in (node["launch"].get("fusion") or {}):
        for topic in set(USUAL_FUSION_TOPICS).difference(node["sensors"]):
            streams.pop(topic, None)  # it had no table in the launch file, so it was no default
    fused = [streams[topic] for topic in node["sensors"] if topic in streams]
    return route(launch, list(streams.values()), fused)


def _keeps_alignment(
    launch: Launch, workers: list[PartSpec], recording: AnyRecording, scratch: Path
) -> bool:
    """Whether the same inputs are to be aligned as live, and from no new calibration."""
    aligners = (worker for worker in workers if worker.name == "alignment")
    wanted = {alignment_topic(topic) for each in aligners for topic in each.options["imagers"][1:]}
    recorded = recording.node["parts"].get("alignment", {}).get("outputs", wanted)
    calibrations = launch.fusion.calibrations if launch.fusion else []
    return set(recorded) == wanted and all(Path(path).parent == scratch for path in calibrations)


def _settings_from_file(launch_file: Path, rig: str) -> dict[str, Any]:
    """Returns a launch file's settings for workers. Of several rigs, it takes the recorded one."""
    table = {key.lower(): value for key, value in read_table(launch_file).items()}
    match table.get("rigs"):
        case dict(rigs) if isinstance(rigs.get(rig), dict):
            table = {key: value for key, value in table.items() if key not in Rig.model_fields}
            table |= {key.lower(): value for key, value in rigs[rig].items()}
        case dict(rigs) if rigs and table.keys().isdisjoint(Rig.model_fields):
            raise InputError(
                f"it was recorded from none of the rigs of {launch_file}; "
                "give a launch file without [rigs]"
            )
    return {key: table[key] for key in table if key not in _CAPTURE_KEYS + _SITE_KEYS}


def _recorded_fusion(recording: AnyRecording, scratch: Path) -> dict[str, Any]:
    fusion: dict[str, Any] = copy.deepcopy(recording.node["launch"].get("fusion") or {})
    for number, (name, owner, key) in enumerate(layout.attached_settings(fusion)):
        owner.pop(key, None)
        if name in recording.attachments:
            path = scratch / f"{key}-{number}"  # A recording's names must not choose the path.
            path.write_bytes(recording.attachments[name])
            owner[key] = str(path)
    return fusion


def _recorded_settings(recording: AnyRecording, scratch: Path) -> dict[str, Any]:
    recorded, fusion = recording.node["launch"], _recorded_fusion(recording, scratch)
    models = list(filter(_is_here, recorded.get("models", [])))
    recognizers = {
        name: table
        for name, table in recorded.get("recognizers", {}).items()
        if "model" not in table or _is_here(table["model"])
    }
    # Without their model, the settings for objects would start a worker that knows no object.
    has_model = models == recorded.get("models", []) or "objects" in map(model_kind, models)
    objects = recorded.get("objects") if has_model else None
    table = {"models": models, "objects": objects, "speech": recorded.get("speech")}
    table |= {key: recorded[key] for key in ("zones", "rules") if key in recorded}
    return table | {"recognizers": recognizers} | ({"fusion": fusion} if fusion else {})


def _is_here(model: str) -> bool:
    if not (is_here := Path(model).is_dir()):
        log.warning(
            "the model %s is not here, so its recorded results stand; or give --model", model
        )
    return is_here
