"""Lists the frames that an image file holds, whatever its format."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusenode.capture.files.stills.flir import FlirFrame, read_flir_jpeg, read_flir_sequence
from fusenode.capture.source_types import FLIR_SUFFIXES, RAW_SUFFIX
from fusenode.imaging.stills import read_image

_TIFF_SIGNATURES = (b"II", b"MM")

# A FLIR frame, or a function that decodes the pixels.
StoredFrame = FlirFrame | Callable[[], NDArray[Any]]


def frames_in(path: Path, *, has_scale: bool = False) -> list[StoredFrame]:
    """Returns a file's frames without decoding them. Raises InputError if it is damaged.

    `has_scale` says that the user has stated how the values become temperatures.
    """
    suffix = path.suffix.lower()
    if suffix == RAW_SUFFIX:
        return [partial(np.fromfile, path, np.uint8)]
    if suffix in FLIR_SUFFIXES:
        return [*read_flir_sequence(path)]
    if np.fromfile(path, np.uint8, 2).tobytes() in _TIFF_SIGNATURES:
        from fusenode.capture.files.stills import tiff  # tifffile takes a while to load

        return [*tiff.list_frames(path, has_scale=has_scale)]
    return [read_flir_jpeg(path) or partial(read_image, path)]
