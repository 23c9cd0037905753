"""Chooses the next look, so that it serves the most urgent request and as many others as fit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fusenode.imaging.calibration import Size
from fusenode.objects.boxes import Box, bounds, centred_within
from fusenode.objects.detector.parameters import LOOKS

_SLACK = 0.75  # a request is still served at this share of the zoom that it asks for
_FILL = 0.85  # requests may take this share of each side of the canvas


class Request(NamedTuple):
    """A wish for a look.

    Attributes:
        box: What the look must cover.
        zoom: The zoom that suits it, or 0 for a full look at the whole view.
        pictures: The pictures to search.
        urgency: The time since its last look, over the time that it may wait. It is due from 1.
        is_track: Whether it is for a track, whose pictures are added to any look that covers it.
    """

    box: Box
    zoom: float
    pictures: Sequence[str]
    urgency: float
    is_track: bool = False


def zoom_for(box: Box, view: Box) -> float:
    """Returns the zoom at which the detector sees an object of this size well."""
    closest = max(LOOKS.max_zoom * whole_view_zoom(view), 1.5)
    return min(LOOKS.wanted_height_px / max(box[3], 1), closest)


def whole_view_zoom(view: Box) -> float:
    return math.sqrt(LOOKS.whole_view_px / (view[2] * view[3]))


def serves(zoom: float, wanted: float) -> bool:
    return zoom >= _SLACK * wanted


class Plan(NamedTuple):
    """`worth` grows with the urgencies of the due requests that it serves, and falls with cost."""

    region: Box
    zoom: float
    pictures: set[str]
    worth: float


def plan_look(first: Request, requests: Sequence[Request], view: Box, canvas: Size) -> Plan:
    """Plans a look that serves `first`, and as many of the `requests` as fit, in their order."""
    if not first.zoom:
        return Plan(view, whole_view_zoom(view), {*first.pictures}, first.urgency**2)

    def widest_zoom(box: Box) -> float:
        return min(canvas[0] / box[2], canvas[1] / box[3])

    covered, wanted, pictures = first.box, first.zoom, set(first.pictures)
    served = [first]
    for each in requests:
        if each is first or not each.urgency:
            continue
        if not (each.is_track or pictures.issuperset(each.pictures)):
            continue
        both, closer = bounds([covered, each.box]), max(wanted, each.zoom)
        if serves(max(_FILL * widest_zoom(both), widest_zoom(view)), closer):
            covered, wanted = both, closer
            served.append(each)
            pictures.update(each.pictures if each.is_track and each.urgency > 0.7 else ())
    wanted = max(wanted, whole_view_zoom(view))
    zoom = max(min(wanted, _FILL * widest_zoom(covered)), widest_zoom(view))
    region = centred_within(covered, (canvas[0] / zoom, canvas[1] / zoom), view)
    worth = sum(each.urgency**2 for each in served if each.urgency >= 1) / len(pictures) ** 0.5
    return Plan(region, zoom, pictures, worth)
