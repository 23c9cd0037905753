"""Pictures whose pixels are made only when they are needed, so that teaching holds few at once."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fusenode.core.arrays import Pixels


@dataclass(frozen=True, eq=False)
class LazyPicture:
    """`np.asarray` gives the pixels, and calls `read` each time."""

    shape: tuple[int, ...]
    read: Callable[[], Pixels]
    digest: str = ""  # as `digest_of` gives it, if it is known

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self.read(), dtype)


Picture: TypeAlias = Pixels | LazyPicture


class Cutout(NamedTuple):
    """The one window of a picture that matters."""

    values: Pixels
    window: tuple[slice, slice]
    size: tuple[int, ...]  # the whole picture's height and width

    def whole(self) -> Pixels:
        """It is zero outside the window."""
        pixels = np.zeros((*self.size, *self.values.shape[2:]), self.values.dtype)
        pixels[self.window] = self.values
        return pixels


def digest_of(picture: Picture) -> str:
    """Equal for equal pixels."""
    if isinstance(picture, LazyPicture) and picture.digest:
        return picture.digest
    return hashlib.sha256(np.ascontiguousarray(picture).data).hexdigest()[:16]
