"""A view at a pose, which may become a detection."""

from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats
from fusenode.objects.boxes import Box, covered, overlap
from fusenode.objects.model import ObjectModel
from fusenode.objects.search.parameters import SEARCH


class ViewCandidate(NamedTuple):
    view: int
    view_pose: Floats
    score: float
    outline: Floats
    box: Box
    has_peak: bool = False  # whether it was proposed by a peak of votes


def candidate_at(model: ObjectModel, view: int, view_pose: Floats, score: float) -> ViewCandidate:
    x, y, _, w, _, _, k = view_pose.tolist()
    cosine, sine = w * w - k * k, 2 * w * k
    corners = np.array(model.views[view].outline) @ [[cosine, sine], [-sine, cosine]]
    outline = np.asarray(corners + np.array([x + 0.5, y + 0.5]), np.float32)
    (left, top), (right, bottom) = outline.min(0).tolist(), outline.max(0).tolist()
    return ViewCandidate(view, view_pose, score, outline, (left, top, right - left, bottom - top))


def compete(a: ViewCandidate, b: ViewCandidate) -> bool:
    """Says whether two candidates claim the same place.

    A patch votes for one label only, so two objects with peaks may overlap more.
    """
    if a.has_peak and b.has_peak:
        return overlap(a.box, b.box) > SEARCH.same_place_overlap
    if not (a.has_peak or b.has_peak or covered(a.box, b.box)):  # the quick answer for most pairs
        return False
    smaller = max(min(cv2.contourArea(a.outline), cv2.contourArea(b.outline)), 1)
    return cv2.intersectConvexConvex(a.outline, b.outline)[0] / smaller > SEARCH.same_place_overlap
