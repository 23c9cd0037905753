"""`fusenode fuse`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fusenode.capture.source_types import matching_stills, split_bag
from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.core.errors import InputError
from fusenode.imaging.fusion import MAX_IMAGERS
from fusenode.media.suffixes import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from fusenode.capture.files.inputs import FileInput

log = logging.getLogger(__name__)


@with_groups(thermal=options.thermal_table, fusion=options.fusion_table)
def fuse(
    visible: Annotated[
        str,
        Argument(
            help="An image, a folder of images, a video or BAG#TOPIC. Given alone, it is a FLIR "
            "JPEG, a folder of both cameras' pictures, or a thermal source."
        ),
    ],
    ir: Annotated[str | None, Argument(help="The same from the thermal camera.")] = None,
    more: Annotated[
        list[str] | None,
        Argument(help="Up to two further cameras. Write thermal:PATH for a thermal one."),
    ] = None,
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="An image, a folder or a video.")
    ],
    rate: Annotated[
        float | None,
        Option(
            metavar="HZ",
            min=0.001,
            max=1000,
            help="The rate of image files (30 by default), and of a video that states none.",
        ),
    ] = None,
    camera_bits: options.CameraBits = None,
    thermal: dict[str, Any],
    fusion: dict[str, Any],
) -> None:
    """Fuse stills, folders or videos, aligning them first if they need it."""
    from rich.console import Console
    from rich.progress import track

    from fusenode.capture.files.inputs import read_sound
    from fusenode.capture.files.pairs import read_inputs
    from fusenode.core.sensors import Stream
    from fusenode.media.picture_output import open_output
    from fusenode.runtime.planning.launch_file import checked, merged
    from fusenode.runtime.planning.tables import Fusion, Thermal
    from fusewire.local.pool import keep_freed_memory

    keep_freed_memory()
    settings = checked(Fusion, merged({}, fusion))
    first_thermal = checked(Thermal, merged({"source": 0}, thermal))
    inputs = _inputs_of([each for each in (visible, ir, *(more or ())) if each is not None])
    inputs = [each._replace(bits=camera_bits) if each.kind == "camera" else each for each in inputs]
    kinds = [each.kind for each in inputs]
    if "thermal" in kinds:
        place = kinds.index("thermal")
        inputs[place] = inputs[place]._replace(
            profile=first_thermal.profile, radiometry=first_thermal.radiometry
        )
    elif any(value is not None for value in thermal.values()):
        raise InputError("no input is thermal; leave out the options for thermal pictures")
    if camera_bits and "camera" not in kinds:
        raise InputError("no input is a visible camera's; leave out --camera-bits")
    streams = [Stream(str(place), kind, "") for place, kind in enumerate(kinds, 1)]
    others = streams[1:] or streams
    pairs = read_inputs(inputs, rate)
    files = [file for each in inputs for file in _files_of(each.source)]
    _refuse_to_overwrite_inputs(
        Path(output), [*files, Path(settings.reference)] if settings.reference else files
    )
    with open_output(output, pairs, read_sound(inputs)) as write:
        from fusenode.workers.file_fusion import fuse_pairs  # late, as it loads Numba
        from fusenode.workers.imagers import ImagerSettings

        imagers = [ImagerSettings(**fields) for fields in settings.settings_of(others)]
        fused = fuse_pairs(pairs, imagers, **settings.picture_options)
        console = Console(stderr=True)
        for pair, result in track(
            fused, "fusing", pairs.count, console=console, disable=pairs.count == 1
        ):
            write(pair, result.image)
    print(output)


def _inputs_of(arguments: list[str]) -> list["FileInput"]:
    """The second input is thermal and the others are cameras, unless written as KIND:PATH."""
    from fusenode.capture.files.inputs import FileInput, holds_both_cameras
    from fusenode.runtime.planning.routing import FUSED_KINDS

    if len(arguments) > MAX_IMAGERS:
        raise InputError(
            f"at most {MAX_IMAGERS} inputs can be fused; name a folder, or quote a pattern with *"
        )
    if len(arguments) == 1 and not arguments[0].startswith(tuple(f"{k}:" for k in FUSED_KINDS)):
        path = str(Path(arguments[0]).expanduser())
        if holds_both_cameras(path):
            return [FileInput(path, "camera"), FileInput(path, "thermal")]
        log.info("taking %s as a thermal source, with no camera", path)
        return [FileInput(path, "thermal")]
    has_further_thermal = any(argument.startswith("thermal:") for argument in arguments[2:])
    inputs = []
    for place, argument in enumerate(arguments, 1):
        kind, colon, source = argument.partition(":")
        if not (colon and kind in FUSED_KINDS) or Path(argument).exists():
            kind, source = "thermal" if place == 2 else "camera", argument
            if place > 2:
                log.info("taking %s as a camera; write thermal:%s if it is thermal", source, source)
            elif place == 2 and has_further_thermal:
                log.info("taking %s as thermal too; write camera:%s if it is not", source, source)
        inputs.append(FileInput(str(Path(source).expanduser()), kind))
    if (inputs[0].kind == "thermal") != (len(inputs) == 1):
        raise InputError("give a camera first and then other inputs, or a thermal source alone")
    return inputs


def _files_of(source: str) -> list[Path]:
    return matching_stills(Path(source)) or [split_bag(source)[0]]


def _refuse_to_overwrite_inputs(output: Path, inputs: list[Path]) -> None:
    if not output.exists():
        return
    for path in inputs:
        beside_a_still = path.suffix.lower() in IMAGE_SUFFIXES and output.samefile(path.parent)
        if output.samefile(path) or beside_a_still:
            raise InputError(f"writing to {output} could overwrite {path}; choose another output")
        if path.is_dir() and output.is_file() and output.parent.samefile(path):
            raise InputError(f"{output} is one of the inputs; choose another output")
