"""Makes an ImageFusion from a user's settings, for the live node and `fuse` alike."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fusenode.imaging.calibration import Calibration
from fusenode.imaging.fusion import ImageFusion
from fusenode.imaging.pixels import VisibleScale
from fusenode.imaging.stills import read_image
from fusenode.imaging.thermal import Box, ThermalSettings
from fusenode.jit import announce_compilation


def prepare_fusion(
    *,
    calibration: str | None = None,
    reference: str | None = None,
    palette: str = "auto",
    masks: tuple[Box, ...] = (),
    output_size: tuple[int, int] | None = None,
    **options: Any,
) -> Callable[..., ImageFusion]:
    """Reads the files, compiles the kernels, and returns a function that makes an ImageFusion.

    The arguments are keys of the [fusion] table. Raises InputError if a file cannot be read.
    """
    make = partial(
        ImageFusion,
        calibration=Calibration.load(calibration) if calibration else None,
        reference=VisibleScale().as_visible(read_image(Path(reference))) if reference else None,
        thermal=ThermalSettings(palette, masks),
        output_size=(output_size[0], output_size[1]) if output_size else None,
        **options,
    )
    with announce_compilation("fusion"):
        make().warm_up()
    return make
