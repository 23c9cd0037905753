"""`run --check`: finds what is wrong with a plan, without opening a device or a port."""

from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.runtime.loading import part_class
from fusenode.runtime.planning.plan import Plan, plan_recorder, plan_services


def check(plan: Plan) -> list[str]:
    """A line for each part that would run here. Raises InputError, with the table's name."""
    specs = [*plan.specs, *plan_services(plan, plan.launch.endpoint)]
    for rig in plan.launch.all_rigs:
        specs += plan_recorder(plan, rig, {})
    lines = {}
    for spec in specs:
        if (name := spec.prefix + spec.name) in lines:
            raise InputError(f"two parts are called {name!r}; rename or remove one")
        table = f"{spec.role}s.{spec.name}" if spec.folder else spec.name
        try:
            part_class(spec)
            if table == "fusion":
                _read_files(spec.options["calibration"], spec.options["reference"])
        except InputError as error:
            raise InputError(f"{spec.rig and f'rigs.{spec.rig}.'}{table}: {error}") from None
        lines[name] = f"{name}: {spec.title or (spec.target if spec.folder else spec.role)}"
    return list(lines.values())


def _read_files(calibration: str | None, reference: str | None) -> None:
    from fusenode.imaging.calibration import Calibration
    from fusenode.imaging.stills import read_image

    if calibration:
        Calibration.load(calibration)
    if reference:
        read_image(Path(reference))
