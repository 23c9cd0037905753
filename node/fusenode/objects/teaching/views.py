"""Extracts what is learned from each example: its edge points, outline and colours."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.hierarchy import colours
from fusenode.objects.hierarchy.edges import PROBES, observe_picture
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import PointSet, farthest_points
from fusenode.objects.hierarchy.parameters import INFERENCE
from fusenode.objects.hierarchy.reuse import with_reused_parts
from fusenode.objects.model import TaughtView
from fusenode.objects.pictures import working_picture
from fusenode.objects.teaching import masks
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.parameters import TEACHING

_MARGIN = 16  # around an object, in network units; more than the probes reach


class ViewSample(NamedTuple):
    """What was extracted from one example."""

    seen: PointSet  # every point on the object
    quality: Floats
    view: TaughtView
    palette: Floats

    def point_set_for(self, network: MarkovNetwork) -> PointSet:
        return with_reused_parts(network, self.seen, self.quality, TEACHING.max_primitives)


def samples_of(examples: Sequence[Example], unit: float) -> Iterator[ViewSample]:
    """Yields a sample for each example that shows enough edges."""
    for each in masked(examples, unit):
        yield from _sample(*each)


def masked(
    examples: Sequence[Example], unit: float
) -> Iterator[tuple[Example, Pixels, Pixels, Box | None]]:
    """Yields each example with its pixels in network units, the object's mask, and its box."""
    boxed = []
    for each in examples:
        pixels = working_picture(each.pixels, unit)
        if box := each.box_in(unit):
            boxed.append((each, *surroundings(pixels, box)))
        else:
            yield each, pixels, masks.mask_on_plain_background(pixels), None
    found = masks.masks_in_boxes([masks.cut_boxes(pixels, [box])[0] for _, pixels, box in boxed])
    for (each, pixels, box), mask in zip(boxed, found, strict=True):
        yield each, pixels, mask.whole(), box


def surroundings(pixels: Pixels, box: Box) -> tuple[Pixels, Box]:
    """Cuts out the box with a margin, and returns that crop and the box within it."""
    x, y, width, height = box
    if not (0 <= x + width / 2 < pixels.shape[1] and 0 <= y + height / 2 < pixels.shape[0]):
        raise InputError("a box lies outside its picture; give x, y, width and height in pixels")
    if not (0 < width < np.inf and 0 < height < np.inf):
        raise InputError("a box is empty; give x, y, width and height in pixels")
    margin = max(_MARGIN, 0.3 * max(width, height))
    left, top = max(int(x - margin), 0), max(int(y - margin), 0)
    crop = pixels[top : int(y + height + margin), left : int(x + width + margin)]
    return crop.copy(), (x - left, y - top, width, height)


def _sample(
    example: Example, pixels: Pixels, mask: Pixels, box: Box | None
) -> Iterator[ViewSample]:
    seen, contrast = observe_picture(pixels, np.ones(1, np.float32))
    place, normal = (seen.points[:, n] + 1j * seen.points[:, n + 1] for n in (0, 3))
    probes = place[:, None] + normal[:, None] * (PROBES[:, 0] + 1j * PROBES[:, 1])
    rows, columns = (np.rint(each).astype(int) + _MARGIN for each in (probes.imag, probes.real))
    on_object = np.pad(mask, _MARGIN)[rows, columns].mean(1)
    usable = on_object == 1
    if usable.sum() < TEACHING.max_primitives // 2:  # a thin object
        usable = on_object > 0.7
    if usable.sum() < TEACHING.min_primitives:
        return
    x, y, width, height = box or cv2.boundingRect(mask)
    centre = np.array([x + width / 2, y + height / 2])
    hull = cv2.approxPolyDP(cv2.convexHull(cv2.findNonZero(mask)), 1, True).reshape(-1, 2)
    # The outline is stretched to fill the box, which is more reliable than the mask.
    outline = ((hull - hull.min(0)) / np.maximum(np.ptp(hull, axis=0), 1) - 0.5) * [width, height]
    points = seen.points[usable]
    points[:, :2] -= centre - 0.5
    quality = np.sqrt(np.minimum(contrast[usable], 100) + 1)
    selected = farthest_points(points, seen.appearance[0, usable], quality, TEACHING.max_primitives)
    spots = colours.sample_points_of(mask, centre.tolist()).round().tolist()
    view = TaughtView(
        example.label, outline.round(1).tolist(), example.view_deg, _variety(selected), spots
    )
    yield ViewSample(
        PointSet(points, seen.appearance[0, usable]),
        quality,
        view,
        colours.palette_of(pixels, mask),
    )


def _variety(selected: PointSet) -> float:
    """Counts the independent primitives. Similar ones with the same direction count as one."""
    normals, appearance = selected.points[:, 3:], selected.appearance
    distance = np.linalg.norm(appearance[:, None] - appearance, axis=2)
    similarity = np.exp((normals @ normals.T - 1) / INFERENCE.normal_sigma**2 - (distance / 4) ** 2)
    return round(float((1 / similarity.sum(1)).sum()), 2)
