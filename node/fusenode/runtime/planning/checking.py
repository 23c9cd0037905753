"""`run --check`: finds what is wrong with a plan, without opening a device or a port."""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from fusenode.core.errors import InputError, suggestion
from fusenode.events.zones.layout import ZoneLayout
from fusenode.runtime.loading import PartSpec, part_class
from fusenode.runtime.planning.alarms import RULES, RULES_WORKER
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
    for spec in specs:
        if spec.target == RULES_WORKER:
            parts = [each.name for each in specs if each.rig == spec.rig or each.role == "relay"]
            lines[spec.prefix + RULES] += _check_rules(plan, spec, parts)
    return list(lines.values())


def _check_rules(plan: Plan, spec: PartSpec, parts: list[str]) -> str:
    """Raises InputError for a rule that nothing can trigger. Returns a list of the rules."""
    options, table = spec.options, spec.rig and f"rigs.{spec.rig}."
    ZoneLayout(options["zones"], options["edits_file"]).warn_of_edits()
    if delivery := options["delivery"]:
        from fusenode.events.delivery.dispatcher import make_receivers

        make_receivers([], [], delivery.get("webhook"), delivery.get("mqtt"))
    parts = [name for part in parts for name in (part, *part.split("+"))]
    for name, rule in options["rules"].items():
        for condition in rule["conditions"]:
            doubt = condition["doubt"]
            if condition["key"] == "unwell":
                for part in set(condition["wanted"]).difference(parts):
                    doubt = f"there is no part {part!r} here; {suggestion(part, sorted({*parts}))}"
            elif doubt and _may_be_met_later(plan, spec.rig, condition):
                log.warning("%srules.%s: nothing may trigger it: %s", table, name, doubt)
                continue
            if doubt:
                raise InputError(f"{table}rules.{name}: nothing can trigger it: {doubt}")
    return f", applying {', '.join(options['rules']) or 'no rule'}"


def _may_be_met_later(plan: Plan, rig: str, condition: dict[str, Any]) -> bool:
    """Whether a plug-in may publish the evidence, or the label may come from a lesson."""
    own = [spec for spec in plan.specs if spec.rig == rig]
    if not condition["parts"]:
        return any(spec.folder for spec in own)
    return any(
        (lessons := spec.options.get("lessons"))
        and (not spec.options["model"] or Path(lessons).exists())
        for spec in own
        if spec.name in condition["parts"]
    )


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
