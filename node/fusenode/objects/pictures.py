"""Pictures: reading them on demand, checking them, and scaling them to network units."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np

from fusenode.core.arrays import Pixels
from fusenode.core.errors import InputError

_MAX_PIXELS = 4096 * 4096


@dataclass(frozen=True, eq=False)
class LazyPicture:
    """A picture that is read only when needed, so that training holds few in memory.

    `np.asarray` returns the pixels, and calls `read` each time.
    """

    shape: tuple[int, ...]
    read: Callable[[], Pixels]
    digest: str = ""  # as `digest_of` gives it, if it is known

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self.read(), dtype)


Picture: TypeAlias = Pixels | LazyPicture


class Cutout(NamedTuple):
    """A rectangular window of a picture, stored without the rest."""

    values: Pixels
    window: tuple[slice, slice]
    size: tuple[int, ...]  # the whole picture's height and width

    def whole(self) -> Pixels:
        """Returns a picture of the original size, which is zero outside the window."""
        pixels = np.zeros((*self.size, *self.values.shape[2:]), self.values.dtype)
        pixels[self.window] = self.values
        return pixels


def digest_of(picture: Picture) -> str:
    """Returns a short hash of the pixels."""
    if isinstance(picture, LazyPicture) and picture.digest:
        return picture.digest
    return hashlib.sha256(np.ascontiguousarray(picture).data).hexdigest()[:16]


def working_picture(picture: Picture, unit: float) -> Pixels:
    """Checks a picture, and shrinks it so that one pixel is one network unit."""
    pixels = np.asarray(picture)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (3,)) or pixels.ndim < 2:
        raise InputError(
            f"a {pixels.dtype} array {pixels.shape} is not a picture; give 8-bit grey or BGR"
        )
    height, width = pixels.shape[:2]
    if not 0 < height * width <= _MAX_PIXELS * unit**2:
        raise InputError(f"cannot search {width}x{height} pixels; give 1 to 16 million")
    if unit == 1:
        return np.ascontiguousarray(pixels)
    return cv2.resize(pixels, working_size(pixels, unit), interpolation=cv2.INTER_AREA)


def working_size(picture: Picture, unit: float) -> tuple[int, int]:
    """Returns the picture's width and height in network units."""
    return max(round(picture.shape[1] / unit), 1), max(round(picture.shape[0] / unit), 1)


def in_colour(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
