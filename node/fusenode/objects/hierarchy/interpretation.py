"""From a picture's top particles to its detections."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.boxes import Box, overlap
from fusenode.objects.detection import Detection, parts_of
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.beliefs import Beliefs
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.model import ObjectModel, View

# Plain shapes and small ones turn up in clutter by chance, so they count for less.
_AMPLE_VARIETY, _AMPLE_SIDE = 20, 130
# Things mostly stand as they were taught, and at that size.
_AS_TAUGHT_BONUS, _USUAL_TURN, _USUAL_ZOOM = 0.15, 0.25, 0.15
_SURE = 0.2  # below this, a lesser find beside a better one of its label is doubted
_BACKING = 0.1
_NEIGHBOUR_DEG = 46
_PATCH_WEIGHT = 0.09
_VIEW_SAY = 0.3  # in the box of a sighting
_UNSIGHTED = 0.6  # the share of its score that a view keeps where its patches are not found
_PLACES = 16  # that a kind's vertex examines closely


class _Candidate(NamedTuple):
    view: int
    frame: Floats
    score: float
    outline: Floats
    box: Box
    sighted: bool = False  # the patches of its label back it


def interpret(
    beliefs: Beliefs, tops: Particles, colour_weight: float, limits: Floats, least: float
) -> list[Detection]:
    """One detection for each place, best first: the best particle there explains the rest away.

    `limits` (2, 4) bounds x, y, angle and scale. Scores under `least` are left out.
    """
    model = beliefs.model
    for sighting in beliefs.sightings:
        tops = tops.joined(beliefs.beneath(sighting, limits))
    views, frames = model.frames_of(tops)
    scores = _scores(beliefs, tops, views, frames, colour_weight)
    for label in model.kinds:
        own = np.flatnonzero(np.isin(views, model.views_of(label)))
        frames[own], scores[own] = _judged_as_kind(beliefs, label, frames[own], limits)
    candidates = [
        _candidate(model, view, frame, score)
        for view, frame, score in zip(views.tolist(), frames, scores.tolist(), strict=True)
        if score > least / 2 or model.views[view].framed
    ]

    found, best_of = [], dict[str, float]()
    for rivals in _by_place(_with_sightings(beliefs, candidates), least / 2):
        best = rivals[0]
        label, score = model.views[best.view].label, min(best.score, 1.0)
        score *= min(score / best_of.setdefault(label, min(score, _SURE)), 1) ** 2
        if score >= least:
            found.append(_detection(beliefs, rivals, score))
    return sorted(found, key=lambda each: -each.score)


def _candidate(model: ObjectModel, view: int, frame: Floats, score: float) -> _Candidate:
    outline = _outline(model.views[view], frame)
    (left, top), (right, bottom) = outline.min(0).tolist(), outline.max(0).tolist()
    return _Candidate(view, frame, score, outline, (left, top, right - left, bottom - top))


def _with_sightings(beliefs: Beliefs, candidates: list[_Candidate]) -> list[_Candidate]:
    """An object's vertex adds its patches' message to that of the view that agrees best."""
    model = beliefs.model
    weighed = [
        each._replace(score=_UNSIGHTED * each.score) if model.views[each.view].framed else each
        for each in candidates
    ]
    for label, strength, box in beliefs.sightings:
        own = [each for each in candidates if model.label_numbers[each.view] == label]
        messages = [max(each.score, 1e-3) * overlap(each.box, box) for each in own]
        if own:
            best = own[int(np.argmax(messages))]
            between = tuple(np.average([best.box, box], 0, [_VIEW_SAY, 1 - _VIEW_SAY]).tolist())
            score = max(messages) + _PATCH_WEIGHT * strength
            weighed.append(best._replace(score=score, box=between, sighted=True))
    return weighed


def _by_place(candidates: list[_Candidate], least: float) -> list[list[_Candidate]]:
    """The rivals for each place, best first."""
    places: list[list[_Candidate]] = []
    for each in sorted(candidates, key=lambda each: -each.score):
        if each.score <= least:
            break
        if rivals := next((rivals for rivals in places if _compete(rivals[0], each)), None):
            rivals.append(each)
        else:
            places.append([each])
    return places


def _compete(a: _Candidate, b: _Candidate) -> bool:
    """Each patch serves one label, so an object that they back may stand in another's box."""
    if a.sighted and b.sighted:
        return overlap(a.box, b.box) > 0.5
    return _covered(a.outline, b.outline) > 0.5


def _detection(beliefs: Beliefs, rivals: list[_Candidate], score: float) -> Detection:
    model, best = beliefs.model, rivals[0]
    top = poses.compose(best.frame, model.top_poses[best.view]).astype(np.float32)
    x, y, width, height = (side * model.unit for side in best.box)
    return Detection(
        model.views[best.view].label,
        score,
        parts_of(beliefs, int(model.tops[best.view]), top, model.unit),
        (x, y, width, height),
        -math.degrees(poses.angle_of(best.frame)),
        float(poses.scale_of(best.frame)),
        _viewpoint(model, rivals),
        view=best.view,
        frame=best.frame,
    )


def _scores(
    beliefs: Beliefs, tops: Particles, views: Ints, frames: Floats, colour_weight: float
) -> Floats:
    model = beliefs.model
    variety = np.array([model.views[view].variety for view in views])
    shape = tops.weight / np.array([beliefs.ceiling(vertex) for vertex in tops.vertex])
    evidence = shape * np.minimum(variety / _AMPLE_VARIETY, 1)
    backed = np.clip(shape / _BACKING, 0.3, 1)  # colours alone are not enough
    evidence += colour_weight * backed * beliefs.contrast(views, frames)
    sides = model.sides[views] * poses.scale_of(frames)
    evidence *= np.sqrt(np.minimum(sides / _AMPLE_SIDE, 1))
    turn, zoom = poses.angle_of(frames) / _USUAL_TURN, np.log(poses.scale_of(frames)) / _USUAL_ZOOM
    return np.asarray(evidence * (1 + _AS_TAUGHT_BONUS * np.exp(-(turn**2 + zoom**2) / 2)))


def _judged_as_kind(
    beliefs: Beliefs, label: str, frames: Floats, limits: Floats
) -> tuple[Floats, Floats]:
    """A view only proposes a place. The kind's vertex judges it, by all the views' parts."""
    kind, scores, tried = beliefs.model.kinds[label], np.zeros(len(frames)), np.zeros((0, 2))
    starts = np.clip(np.c_[frames[:, :2], poses.angle_of(frames), poses.scale_of(frames)], *limits)
    for n in kind.ranked(beliefs, poses.planar(*starts.T)):
        if len(tried) < _PLACES and (np.abs(tried - starts[n, :2]).max(1) > 8).all():
            tried = np.vstack([tried, starts[n, :2]])
            frames[n], scores[n] = kind.climbed(beliefs, starts[n], limits)
    return frames, scores


def _outline(view: View, frame: Floats) -> Floats:
    x, y, _, w, _, _, k = frame.tolist()
    cosine, sine = w * w - k * k, 2 * w * k
    corners = np.array(view.outline) @ [[cosine, sine], [-sine, cosine]]
    return np.asarray(corners + np.array([x + 0.5, y + 0.5]), np.float32)


def _covered(a: Floats, b: Floats) -> float:
    """The share of the smaller convex outline that lies in the other."""
    return cv2.intersectConvexConvex(a, b)[0] / max(min(cv2.contourArea(a), cv2.contourArea(b)), 1)


def _viewpoint(model: ObjectModel, rivals: list[_Candidate]) -> float | None:
    """Between the best view, which comes first, and its neighbours, as their scores have it."""
    best = model.views[rivals[0].view]
    if best.view_deg is None:
        return None
    support: dict[float, float] = {}
    for each in rivals:
        other = model.views[each.view]
        if other.label == best.label and other.view_deg is not None:
            turn = (other.view_deg - best.view_deg + 180) % 360 - 180
            if abs(turn) < _NEIGHBOUR_DEG:
                support.setdefault(turn, (each.score / rivals[0].score) ** 4)
    return float(best.view_deg + np.average(list(support), weights=list(support.values()))) % 360
