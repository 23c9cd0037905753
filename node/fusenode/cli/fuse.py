"""`fusenode fuse`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fusenode.capture.source_types import split_bag
from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.core.errors import InputError
from fusenode.media.suffixes import IMAGE_SUFFIXES


@with_groups(fusion=options.fusion_table)
def fuse(
    visible: Annotated[Path, Argument(help="An image, a folder of images, a video or BAG#TOPIC.")],
    ir: Annotated[Path, Argument(help="The same from the thermal camera.")],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="An image, a folder or a video.")
    ],
    ir_profile: options.IrProfile = None,
    rate: Annotated[
        float | None,
        Option(metavar="HZ", min=0.001, max=1000, help="The rate of image folders; 30 by default."),
    ] = None,
    *,
    fusion: dict[str, Any],
) -> None:
    """Fuse stills, folders or videos, aligning them first if they need it."""
    from rich.console import Console
    from rich.progress import track

    from fusenode.capture.files.pairs import read_pairs
    from fusenode.media.picture_output import open_output
    from fusenode.runtime.planning.launch_file import checked, merged
    from fusenode.runtime.planning.tables import Fusion, Thermal
    from fusewire.local.pool import keep_freed_memory

    keep_freed_memory()
    settings = checked(Fusion, merged({}, fusion))
    profile = checked(Thermal, {"source": 0, "profile": ir_profile}).profile
    pairs = read_pairs(str(visible), str(ir), ir_profile=profile, rate_hz=rate)
    inputs = [split_bag(visible)[0], split_bag(ir)[0]]
    _refuse_to_overwrite_inputs(
        Path(output), [*inputs, Path(settings.reference)] if settings.reference else inputs
    )
    with open_output(output, pairs) as write:
        from fusenode.runtime.offline.fusing import fuse_pairs  # late, as it loads Numba

        fused, console = fuse_pairs(pairs, settings), Console(stderr=True)
        for pair, result in track(
            fused, "fusing", pairs.count, console=console, disable=pairs.count == 1
        ):
            write(pair, result.image)
    print(output)


def _refuse_to_overwrite_inputs(output: Path, inputs: list[Path]) -> None:
    if not output.exists():
        return
    for path in inputs:
        beside_a_still = path.suffix.lower() in IMAGE_SUFFIXES and output.samefile(path.parent)
        if output.samefile(path) or beside_a_still:
            raise InputError(f"writing to {output} could overwrite {path}; choose another output")
        if path.is_dir() and output.is_file() and output.parent.samefile(path):
            raise InputError(f"{output} is one of the inputs; choose another output")
