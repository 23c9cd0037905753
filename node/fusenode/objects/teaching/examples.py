"""From a teaching picture to what the network learns of it: its points, outline and colours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.finder import working_picture, working_size
from fusenode.objects.hierarchy import colours
from fusenode.objects.hierarchy.edges import PROBES, observe_picture
from fusenode.objects.hierarchy.kernels import NORMAL_SIGMA
from fusenode.objects.hierarchy.learning import Exposure
from fusenode.objects.hierarchy.network import Network
from fusenode.objects.hierarchy.observations import spread_out
from fusenode.objects.hierarchy.reuse import parsed
from fusenode.objects.model import View
from fusenode.objects.teaching import masks
from fusenode.objects.teaching.pictures import Picture, digest_of

_MOST_PRIMITIVES, _FEWEST_PRIMITIVES = 128, 16
_MARGIN = 16
_MAX_OBJECT_PIXELS = 2_500_000  # in network units, where an object is usually under 160 across


class Example(NamedTuple):
    """A picture of one object: 8-bit grey or BGR. Without a `box`, it shows nothing else."""

    label: str
    pixels: Picture
    view_deg: float | None = None
    box: Box | None = None

    def box_in(self, unit: float) -> Box | None:
        """In network units."""
        return self.box and tuple(np.divide(self.box, unit).tolist())


class Sample(NamedTuple):
    """What one example gives the model."""

    seen: Exposure  # every point on the object
    merit: Floats
    view: View
    palette: Floats

    def exposure_to(self, network: Network) -> Exposure:
        return parsed(network, self.seen, self.merit, _MOST_PRIMITIVES)


def example_digests(examples: Sequence[Example]) -> list[tuple[str, str]]:
    return [(each.label, digest_of(each.pixels)) for each in examples]


def check_size(example: Example, unit: float) -> None:
    width, height = size = working_size(example.pixels, unit)
    if box := example.box_in(unit):
        width, height = np.minimum(box[2:], size)
    if width * height > _MAX_OBJECT_PIXELS:
        raise InputError(
            f"a picture of {example.label!r} is {max(width, height) * unit:.0f} pixels across, far "
            "larger than the model's other objects; shrink it to match them, or give it a box"
        )


def samples_of(examples: Sequence[Example], unit: float) -> Iterator[Sample]:
    boxed = []
    for each in examples:
        pixels = working_picture(each.pixels, unit)
        if box := each.box_in(unit):
            boxed.append((each, *_surroundings(pixels, box)))
        else:
            yield from _sample(each, pixels, masks.on_plain_ground(pixels), None)
    found = masks.in_boxes([masks.cut_boxes(pixels, [box])[0] for _, pixels, box in boxed])
    for (each, pixels, box), mask in zip(boxed, found, strict=True):
        yield from _sample(each, pixels, mask.whole(), box)


def _surroundings(pixels: Pixels, box: Box) -> tuple[Pixels, Box]:
    x, y, width, height = box
    if not (0 <= x + width / 2 < pixels.shape[1] and 0 <= y + height / 2 < pixels.shape[0]):
        raise InputError("a box lies outside its picture; give x, y, width and height in pixels")
    if not (0 < width < np.inf and 0 < height < np.inf):
        raise InputError("a box is empty; give x, y, width and height in pixels")
    margin = max(_MARGIN, 0.3 * max(width, height))
    left, top = max(int(x - margin), 0), max(int(y - margin), 0)
    crop = pixels[top : int(y + height + margin), left : int(x + width + margin)]
    return crop.copy(), (x - left, y - top, width, height)


def _sample(example: Example, pixels: Pixels, mask: Pixels, box: Box | None) -> Iterator[Sample]:
    seen, contrast = observe_picture(pixels, np.ones(1, np.float32))
    place, normal = (seen.points[:, n] + 1j * seen.points[:, n + 1] for n in (0, 3))
    probes = place[:, None] + normal[:, None] * (PROBES[:, 0] + 1j * PROBES[:, 1])
    rows, columns = (np.rint(each).astype(int) + _MARGIN for each in (probes.imag, probes.real))
    on_object = np.pad(mask, _MARGIN)[rows, columns].mean(1)
    usable = on_object == 1
    if usable.sum() < _MOST_PRIMITIVES // 2:  # a thin object
        usable = on_object > 0.7
    if usable.sum() < _FEWEST_PRIMITIVES:
        return
    x, y, width, height = box or cv2.boundingRect(mask)
    centre = np.array([x + width / 2, y + height / 2])
    hull = cv2.approxPolyDP(cv2.convexHull(cv2.findNonZero(mask)), 1, True).reshape(-1, 2)
    # Stretched to touch the box, which the user knows better than the mask does.
    outline = ((hull - hull.min(0)) / np.maximum(np.ptp(hull, axis=0), 1) - 0.5) * [width, height]
    points = seen.points[usable]
    points[:, :2] -= centre - 0.5
    merit = np.sqrt(np.minimum(contrast[usable], 100) + 1)
    exposure = spread_out(points, seen.appearance[0, usable], merit, _MOST_PRIMITIVES)
    spots = colours.spots_of(mask, centre.tolist()).round().tolist()
    view = View(
        example.label, outline.round(1).tolist(), example.view_deg, _variety(exposure), spots
    )
    yield Sample(
        Exposure(points, seen.appearance[0, usable]), merit, view, colours.palette_of(pixels, mask)
    )


def _variety(exposure: Exposure) -> float:
    """Primitives that look alike and face the same way, as along a line, count as one."""
    normals, appearance = exposure.points[:, 3:], exposure.appearance
    unlike = np.linalg.norm(appearance[:, None] - appearance, axis=2)
    alike = np.exp((normals @ normals.T - 1) / NORMAL_SIGMA**2 - (unlike / 4) ** 2)
    return round(float((1 / alike.sum(1)).sum()), 2)
