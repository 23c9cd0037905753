"""`run --check`: finds what is wrong with a plan, without opening a device or a port."""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError
from fusenode.runtime.loading import PartSpec, part_class
from fusenode.runtime.planning.plan import Plan, plan_recorder, plan_services
from fusenode.runtime.planning.routing import RoutedRecognizer, Routing
from fusewire import topics

log = logging.getLogger(__name__)


def check(plan: Plan) -> list[str]:
    """Returns a line for each part that would run here. Raises InputError for a faulty one."""
    specs = [*plan.specs, *plan_services(plan, plan.launch.endpoint)]
    for rig in plan.launch.all_rigs:
        specs += plan_recorder(plan, rig, {})
    lines = {}
    for spec in specs:
        if (name := spec.prefix + spec.name) in lines:
            raise InputError(f"two parts are called {name!r}; rename or remove one")
        table = f"{spec.role}s.{spec.name}" if spec.folder else spec.name
        try:
            with contextlib.chdir(spec.folder or "."):
                part_class(spec)
            if table == "fusion":
                _read_files(spec.options["others"], spec.options["reference"])
        except InputError as error:
            raise InputError(f"{spec.rig and f'rigs.{spec.rig}.'}{table}: {error}") from None
        _warn_of_misplaced_files(table, spec)
        lines[name] = f"{name}: {spec.title or (spec.target if spec.folder else spec.role)}"
    for rig, routing in plan.routings.items():
        for each in routing.recognizers:
            if (name := topics.prefix_of(rig) + each.name) in lines:
                lines[name] += f", reading {' and '.join(stream.name for stream in each.inputs)}"
                _warn_of_missing_inputs(name, each, routing)
    return list(lines.values())


def _warn_of_missing_inputs(name: str, recognizer: RoutedRecognizer, routing: Routing) -> None:
    """A plug-in or another program may publish them, so this cannot be an error."""
    for stream in recognizer.inputs:
        if not (routing.fused if stream.kind == "fused" else stream in routing.streams):
            log.warning(
                "%s reads %s, but the rig has no such sensor; add it, or declare it with "
                "external = true if a plug-in or another program publishes it",
                *(name, stream.topic),
            )


def _warn_of_misplaced_files(table: str, spec: PartSpec) -> None:
    """Only a plug-in knows which of its options are paths, so this cannot be an error."""
    exists = os.path.lexists  # unlike Path.exists, it accepts a text of any length
    for key, value in spec.options.items() if spec.folder else ():
        if isinstance(value, str) and exists(value) and not exists(Path(spec.folder or "", value)):
            log.warning(
                "%s.%s names a file in the current folder, but paths start at %s; "
                "move the file there, or give its full path",
                *(table, key, spec.folder),
            )


def _read_files(others: list[dict[str, Any]], reference: str | None) -> None:
    from fusenode.imaging.calibration import Calibration
    from fusenode.imaging.stills import read_image

    for other in others:
        if other.get("calibration"):
            Calibration.load(other["calibration"])
    if reference:
        read_image(Path(reference))
