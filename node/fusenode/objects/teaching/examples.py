"""The example pictures from which objects are taught."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.pictures import Picture, digest_of, working_size

_MAX_OBJECT_PIXELS = 2_500_000  # in network units, where an object is usually under 160 across


class Example(NamedTuple):
    """A picture of one object, for `train_objects`.

    Attributes:
        label: The object's name.
        pixels: An 8-bit grey or BGR picture. `read_examples` leaves it on disk, and
            `np.asarray(example.pixels)` then reads it.
        view_deg: The viewpoint, such as a turntable's angle, if it is known.
        box: The object's x, y, width and height in pixels. Without a box, the picture must be
            cropped closely or have a plain background.
    """

    label: str
    pixels: Picture
    view_deg: float | None = None
    box: Box | None = None

    def box_in(self, unit: float) -> Box | None:
        """Returns the box in network units, where one unit is `unit` pixels."""
        return self.box and tuple(np.divide(self.box, unit).tolist())


def example_digests(examples: Sequence[Example]) -> list[tuple[str, str]]:
    return [(each.label, digest_of(each.pixels)) for each in examples]


def check_size(example: Example, unit: float) -> None:
    """Raises InputError if the object is too large to be learned at the model's unit."""
    width, height = size = working_size(example.pixels, unit)
    if box := example.box_in(unit):
        width, height = np.minimum(box[2:], size)
    if width * height > _MAX_OBJECT_PIXELS:
        raise InputError(
            f"a picture of {example.label!r} is {max(width, height) * unit:.0f} pixels across, far "
            "larger than the model's other objects; shrink it to match them, or give it a box"
        )
