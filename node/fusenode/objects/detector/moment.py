"""The pictures that a rig took at one instant."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.imaging.calibration import Size, size_of
from fusenode.objects.boxes import Box


class Picture(NamedTuple):
    kind: str  # camera, thermal or fused
    pixels: Pixels  # 8-bit grey or BGR


@dataclass(frozen=True)
class Moment:
    """Pictures that all show the same view, though their resolutions may differ.

    Attributes:
        stamp_ns: When they were taken.
        size: The view's (width, height). All boxes are in pixels of this size.
        pictures: By their sensors' names.
        celsius_of: Gives the temperature of the object in a box, or None if it is not known.
    """

    stamp_ns: int
    size: Size
    pictures: Mapping[str, Picture]
    celsius_of: Callable[[Box], float | None] = lambda box: None

    @property
    def view(self) -> Box:
        return 0, 0, *self.size

    @property
    def sensors(self) -> list[str]:
        """The names of the pictures, without the fused one unless it is the only one."""
        names = [name for name, picture in self.pictures.items() if picture.kind != "fused"]
        return names or list(self.pictures)

    @property
    def thermal(self) -> list[str]:
        """The names of the thermal pictures."""
        return [name for name, picture in self.pictures.items() if picture.kind == "thermal"]

    def cut(self, name: str, region: Box, size: Size) -> Pixels:
        """Returns a region of a picture, resampled to `size`. The border is repeated outside."""
        pixels = self.pictures[name].pixels
        x, y, width, height = np.multiply(region, np.tile(np.divide(size_of(pixels), self.size), 2))
        oversampling = min(max(round(width / size[0] + 0.25), 1), 3)  # against aliasing
        fine = oversampling * size[0], oversampling * size[1]
        dx, dy = width / fine[0], height / fine[1]
        to_source = np.array([[dx, 0, x + (dx - 1) / 2], [0, dy, y + (dy - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cut = cv2.warpAffine(pixels, to_source, fine, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cut if fine == size else cv2.resize(cut, size, interpolation=cv2.INTER_AREA)


def in_grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
