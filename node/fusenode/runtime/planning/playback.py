"""Decides what runs over a recording, and what is played to it, for `replay` and `process`."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.models import model_kind
from fusenode.recording import layout
from fusenode.recording.foreign import AnyRecording
from fusenode.runtime.loading import PartSpec
from fusenode.runtime.planning.launch import Launch, Rig
from fusenode.runtime.planning.launch_file import checked, merged, read_table
from fusenode.runtime.planning.plan import plan_workers
from fusewire import topics

log = logging.getLogger(__name__)

_ABOUT_INPUT = ("camera", "ir", "mic", "sources", "record", "loop", "duration_s")
_ABOUT_THE_SITE = ("hosts", "rigs", "listen")


@dataclass(frozen=True)
class Playback:
    launch: Launch
    workers: list[PartSpec]
    sensors: list[str]
    played: list[str]  # the recorded topics that no worker makes anew


def plan_playback(
    recording: AnyRecording, launch_file: Path | None, options: Mapping[str, Any], scratch: Path
) -> Playback:
    """The workers are the launch file's, or else the built-in ones that ran live.

    A recording is data, so it never makes a plug-in run. `scratch` takes its attachments.
    """
    if launch_file:
        table = _filed_settings(launch_file, recording.node.get("rig", ""))
    else:
        table = _recorded_settings(recording, scratch)
        if (options["fusion"]["method"] or "map").lower() != "map":  # only MAP has a prior
            table.get("fusion", {}).pop("reference", None)
    launch = checked(Launch, merged(table, options), launch_file)
    folder = launch_file.parent.absolute() if launch_file else Path.cwd()
    sensors = [topic for topic in recording.node["sensors"] if topic in (topics.CAMERA, topics.IR)]
    workers = plan_workers(launch, sensors, folder)
    remade = {worker.name for worker in workers}
    if topics.ALIGNMENT in recording.outputs:
        # It may have been found in better light than the recording shows.
        if _keeps_alignment(launch, scratch):
            workers = [worker for worker in workers if worker.name != "alignment"]
            remade.discard("alignment")
        else:
            remade.add("alignment")
    parts = recording.node["parts"]
    stale = {topic for name in remade & parts.keys() for topic in parts[name]["outputs"]}
    played = [t for t in recording.outputs if t not in stale and not t.startswith("node/")]
    if options["fusion"]["method"] and topics.FUSION_SETTINGS in played:
        played.remove(topics.FUSION_SETTINGS)
    if not played:
        raise InputError("the recording holds no input to play; name another")
    return Playback(launch, workers, sensors, played)


def _keeps_alignment(launch: Launch, scratch: Path) -> bool:
    fusion = launch.fusion
    if fusion is None:
        return True
    return fusion.align and (not fusion.calibration or Path(fusion.calibration).parent == scratch)


def _filed_settings(launch_file: Path, rig: str) -> dict[str, Any]:
    """Of a file with several rigs, those of the one that was recorded."""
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
    return {key: table[key] for key in table if key not in _ABOUT_INPUT + _ABOUT_THE_SITE}


def _recorded_settings(recording: AnyRecording, scratch: Path) -> dict[str, Any]:
    recorded = recording.node["launch"]
    fusion = dict(recorded.get("fusion") or {})
    for key in layout.ATTACHED_SETTINGS:
        fusion.pop(key, None)
        if key in recording.attachments:
            (scratch / key).write_bytes(recording.attachments[key])
            fusion[key] = str(scratch / key)
    models = [model for model in recorded.get("models", []) if Path(model).is_dir()]
    for model in sorted(set(recorded.get("models", [])) - set(models)):
        log.warning(
            "the model %s is not here, so its recorded results stand; or give --model", model
        )
    # Without their model, the settings for objects would start a worker that knows no object.
    has_model = models == recorded.get("models", []) or "objects" in map(model_kind, models)
    objects = recorded.get("objects") if has_model else None
    table = {"models": models, "objects": objects, "speech": recorded.get("speech")}
    return table | ({"fusion": fusion} if fusion else {})
