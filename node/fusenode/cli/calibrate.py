"""`fusenode calibrate`."""

from __future__ import annotations

import logging
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fusenode.capture.source_types import split_bag
from fusenode.cli import options
from fusenode.cli.groups import with_groups
from fusenode.core.errors import InputError

if TYPE_CHECKING:
    from fusenode.capture.files.pairs import Pairs
    from fusenode.imaging.calibration import Calibration
    from fusenode.imaging.registration.prepared_image import Image

log = logging.getLogger(__name__)

_MAX_FRAMES_READ = 900
_SAMPLES = 12

LensFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="That camera's lens calibration, from OpenCV, ROS or Kalibr."),
]


@with_groups(ir_options=options.thermal_table)
def calibrate(
    visible: Annotated[Path, Argument(help="An image, a folder of images, a video or BAG#TOPIC.")],
    ir: Annotated[Path, Argument(help="The same from the thermal camera.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="RIG.json", help="Where to save the mapping.")
    ],
    overlay: Annotated[
        Path | None,
        Option(metavar="IMAGE", help="The picture to check; RIG.overlay.png by default."),
    ] = None,
    points: Annotated[
        Path | None,
        Option(metavar="CSV", help="Use hand-picked pairs: visible_x,visible_y,ir_x,ir_y."),
    ] = None,
    visible_lens: LensFile = None,
    ir_lens: LensFile = None,
    rate: Annotated[
        float | None,
        Option(metavar="HZ", min=0.001, max=1000, help="The rate of inputs that state none."),
    ] = None,
    ir_palette: options.IrPalette = None,
    ir_mask: options.IrMask = None,
    overwrite: options.Overwrite = False,
    *,
    ir_options: dict[str, Any],
) -> None:
    """Find how to align the thermal picture to the visible one, from an ordinary scene."""
    from fusenode.capture.files.inputs import FileInput
    from fusenode.capture.files.pairs import read_inputs
    from fusenode.imaging import registration
    from fusenode.imaging.calibration import check_replaceable, size_of
    from fusenode.imaging.registration.lens_file import read_lens, split_choices
    from fusenode.imaging.registration.overlay import draw_overlay
    from fusenode.imaging.registration.points import calibrate_points
    from fusenode.imaging.registration.points_file import read_points
    from fusenode.imaging.stills import write_image
    from fusenode.imaging.thermal import ThermalSettings
    from fusenode.runtime.planning.launch_file import checked, merged
    from fusenode.runtime.planning.tables import Fusion, Thermal

    settings = checked(Fusion, {"palette": ir_palette or "auto", "masks": ir_mask or ()})
    thermal = ThermalSettings(settings.palette, settings.masks)
    sensor = checked(Thermal, merged({"source": 0}, ir_options))
    ir_input = FileInput(str(ir), "thermal", sensor.profile, sensor.radiometry)
    lens, thermal_lens = (read_lens(path) if path else None for path in (visible_lens, ir_lens))
    picked = read_points(points) if points else None
    pairs = read_inputs([FileInput(str(visible), "camera"), ir_input], rate)
    overlay = overlay or output.parent / f"{output.stem}.overlay.png"
    files = (split_bag(source)[0] for source in (visible, ir))
    lens_files = (split_choices(source)[0] for source in (visible_lens, ir_lens) if source)
    _check_outputs(output, overlay, [*files, points, *lens_files])
    if not overwrite:
        check_replaceable(output)

    clip = _sample(pairs, 1 if points else _SAMPLES)
    if picked is None:
        if len(clip) > 1:
            log.info("matching edges in %d pairs", len(clip))
        found = registration.calibrate(
            clip, visible_lens=lens, ir_lens=thermal_lens, thermal=thermal
        )
    else:
        sizes = size_of(clip[0][0]), size_of(clip[0][1])
        found = calibrate_points(picked, *sizes, visible_lens=lens, ir_lens=thermal_lens)

    clearest = max(clip, key=lambda pair: float(pair[0][::8, ::8].std()))
    picture = draw_overlay(*clearest, found, thermal)
    found.save(output, overwrite=overwrite)
    write_image(overlay, picture)
    print(f"{_describe(found)}\ncalibration  {output}\noverlay      {overlay}")


def _check_outputs(output: Path, overlay: Path, inputs: list[Path | None]) -> None:
    if overlay.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"cannot save the overlay as {overlay}; name a .png or a .jpg")
    taken = {path.resolve() for path in inputs if path}
    for path in (output, overlay):
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file, such as {path / 'rig.json'}")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice and would be overwritten; choose another")
        taken.add(path.resolve())
    if overlay.resolve().parent in taken:
        raise InputError(f"{overlay} would join the input pictures; save it in another folder")


def _sample(pairs: Pairs, count: int) -> list[tuple[Image, Image]]:
    """Splits the clip's start into about `count` pieces, and takes each one's best-timed pair."""
    from fusenode.imaging.registration.prepared_image import to_grey

    frames = 1 if count == 1 else min(pairs.count or _MAX_FRAMES_READ, _MAX_FRAMES_READ)
    if frames == _MAX_FRAMES_READ:
        log.info("reading the first %d frames", frames)
    complete = ((pair.ir_age_s, pair.visible, pair.ir) for pair in pairs if pair.ir is not None)
    remaining, stretch = islice(complete, frames), -(-frames // count)
    clip = []
    while best := min(islice(remaining, stretch), key=lambda pair: abs(pair[0]), default=None):
        clip.append((to_grey(best[1]), best[2]))
    if not clip:
        raise InputError("the two videos have no moment in common; give clips made together")
    return clip


def _describe(found: Calibration) -> str:
    from fusenode.imaging.registration.geometry import Pose

    assert found.ir_size
    pose = Pose.of(found.ir_to_visible, found.ir_size)
    return (
        f"confidence   {found.confidence:.2f}\n"
        f"scale        {pose.scale:.3f} visible pixels per IR pixel\n"
        f"roll         {pose.roll_deg:.1f} degrees clockwise\n"
        f"mirrored     {'yes' if pose.mirrored else 'no'}\n"
        f"IR lens      {'corrected' if found.ir_lens else 'not corrected'}"
    )
