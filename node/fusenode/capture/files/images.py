"""Plays a folder of images in natural order, or a single image."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.source_types import RAW_SUFFIX, is_still
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.imaging.stills import read_image
from fusewire import Image

DEFAULT_RATE_HZ = 30.0


def list_images(path: Path) -> list[Path]:
    """Returns a folder's images in natural order, or the one file that `path` names.

    Raises:
        InputError: The folder holds no images.
    """
    if not path.is_dir():
        return [path]
    found = [file for file in path.iterdir() if is_still(file) and not file.name.startswith(".")]
    if not found:
        raise InputError(f"{path} holds no images; name the folder with the pictures themselves")
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | float], str]:
    """Sorts 2 before 10. Names that are decimal time stamps sort by value: 1.25 before 1.5."""
    number = r"(\d+\.\d+)" if re.fullmatch(r"\d+\.\d+", path.stem) else r"(\d+)"
    pieces = re.split(number, path.stem.casefold())
    return [
        piece if index % 2 == 0 else float(piece) if "." in piece else int(piece)
        for index, piece in enumerate(pieces)
    ], path.name


class ImageFiles(PictureSource):
    """Plays the file or folder `source` at `rate_hz`. Other arguments are as for `PictureSource`.

    Raises:
        InputError: The folder holds no images. `read` raises it for a damaged image.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        rate_hz: float = DEFAULT_RATE_HZ,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms, intrinsics)
        self.paths = list_images(Path(source))
        self.rate_hz = rate_hz
        self.count = len(self.paths)
        self.duration_ns = round(self.count * 1e9 / rate_hz)

    def read(self, clock: Clock) -> Iterator[Image]:
        for index, path in enumerate(self.paths):
            stamp_ns = clock.start_ns + round(index * 1e9 / self.rate_hz)
            if stamp_ns < self.skip_to_ns:
                continue
            is_raw = path.suffix.lower() == RAW_SUFFIX
            if is_raw and not self._profile:
                raise InputError(f"{path} is a raw frame; name its camera with --ir-profile")
            pixels = np.fromfile(path, np.uint8) if is_raw else read_image(path)
            try:
                yield self._image(pixels, stamp_ns)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
