"""Scores a picture's top particles, and turns them into detections."""

import math

import numpy as np

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.boxes import overlap
from fusenode.objects.detection import Detection, parts_of
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.parameters import CATEGORY
from fusenode.objects.patches.voter import Role
from fusenode.objects.search.candidates import ViewCandidate, candidate_at, compete
from fusenode.objects.search.evidence import PictureEvidence
from fusenode.objects.search.parameters import SEARCH
from fusenode.objects.search.votes import with_votes


def interpret(
    evidence: PictureEvidence,
    tops: Particles,
    colour_weight: float,
    limits: Floats,
    min_score: float,
) -> list[Detection]:
    """Returns the best detection at each place, best first.

    `limits` (2, 4) bounds x, y, angle and scale. Scores under `min_score` are left out.
    """
    model = evidence.model
    evidence.follow_by_votes(tops)
    candidates = _candidates(evidence, tops, colour_weight, limits, min_score)
    # The hierarchy is enough for most close-ups, so the votes search only if it is in doubt.
    if all(each.score < SEARCH.decisive_score for each in candidates) and evidence.add_close_ups():
        candidates = _candidates(evidence, tops, colour_weight, limits, min_score)
    if model.voters:
        candidates = with_votes(evidence, candidates)

    found, best_of = [], dict[str, float]()
    for competitors in _group_by_place(_with_hough_peaks(evidence, candidates), min_score / 2):
        best = competitors[0]
        label, score = model.views[best.view].label, min(best.score, 1.0)
        # A label's further detections are penalised if they are much weaker than its best.
        if model.role_of(best.view) != Role.CATEGORY:
            reference = best_of.setdefault(label, min(score, SEARCH.confident_score))
            score *= min(score / reference, 1) ** 2
        if score >= min_score:
            found.append(_detection(evidence, competitors, score))
    return sorted(found, key=lambda each: -each.score)


def _candidates(
    evidence: PictureEvidence,
    tops: Particles,
    colour_weight: float,
    limits: Floats,
    min_score: float,
) -> list[ViewCandidate]:
    """Scores the `tops`, and the views at the peaks of votes, by their edges and colours."""
    model = evidence.model
    tops = tops.joined(evidence.particles_at_peaks())
    views, view_poses = model.view_poses_of(tops)
    scores = _scores(evidence, tops, views, view_poses, colour_weight)
    for label in model.category_templates:
        own = np.flatnonzero(np.isin(views, model.views_of(label)))
        view_poses[own], scores[own] = _scored_as_category(evidence, label, view_poses[own], limits)
    return [
        candidate_at(model, view, view_pose, score)
        for view, view_pose, score in zip(views.tolist(), view_poses, scores.tolist(), strict=True)
        if score > min_score / 2 or model.views[view].framed or view in model.voter_of_view
    ]


def _with_hough_peaks(
    evidence: PictureEvidence, candidates: list[ViewCandidate]
) -> list[ViewCandidate]:
    """Adds a candidate for each Hough peak, which combines it with the view that agrees best."""
    model = evidence.model
    weighed = [
        each._replace(score=SEARCH.no_peak_factor * each.score)
        if model.views[each.view].framed
        else each
        for each in candidates
    ]
    for label, strength, box in evidence.peaks:
        own = [each for each in candidates if model.label_numbers[each.view] == label]
        messages = [max(each.score, 1e-3) * overlap(each.box, box) for each in own]
        if own:
            best = own[int(np.argmax(messages))]
            weights = SEARCH.view_box_weight, 1 - SEARCH.view_box_weight
            box_between = tuple(np.average([best.box, box], 0, weights).tolist())
            score = max(messages) + SEARCH.peak_weight * strength
            weighed.append(best._replace(score=score, box=box_between, has_peak=True))
    return weighed


def _group_by_place(candidates: list[ViewCandidate], min_score: float) -> list[list[ViewCandidate]]:
    """Groups the candidates that compete for the same place, best first."""
    places: list[list[ViewCandidate]] = []
    for each in sorted(candidates, key=lambda each: -each.score):
        if each.score <= min_score:
            break
        if competitors := next((group for group in places if compete(group[0], each)), None):
            competitors.append(each)
        else:
            places.append([each])
    return places


def _detection(
    evidence: PictureEvidence, competitors: list[ViewCandidate], score: float
) -> Detection:
    model, best = evidence.model, competitors[0]
    top = poses.compose(best.view_pose, model.top_poses[best.view]).astype(np.float32)
    x, y, width, height = (side * model.unit for side in best.box)
    return Detection(
        model.views[best.view].label,
        score,
        parts_of(evidence, int(model.tops[best.view]), top, model.unit),
        (x, y, width, height),
        -math.degrees(poses.angle_of(best.view_pose)),
        float(poses.scale_of(best.view_pose)),
        _viewpoint(model, competitors),
        view=best.view,
        view_pose=best.view_pose,
    )


def _scores(
    evidence: PictureEvidence,
    tops: Particles,
    views: Ints,
    view_poses: Floats,
    colour_weight: float,
) -> Floats:
    """Combines the evidence from edges and colours with priors on size and pose."""
    model = evidence.model
    variety = np.array([model.views[view].variety for view in views])
    edge_score = tops.weight / np.array([evidence.max_weight(vertex) for vertex in tops.vertex])
    score = edge_score * np.minimum(variety / SEARCH.full_score_variety, 1)
    # Colour counts less without edges.
    colour_factor = np.clip(edge_score / SEARCH.full_colour_edge_score, SEARCH.min_colour_factor, 1)
    score += colour_weight * colour_factor * evidence.contrast(views, view_poses)
    sides = model.sides[views] * poses.scale_of(view_poses)
    score *= np.sqrt(np.minimum(sides / SEARCH.full_score_side, 1))
    turn = poses.angle_of(view_poses) / SEARCH.taught_angle_sigma
    zoom = np.log(poses.scale_of(view_poses)) / SEARCH.taught_scale_sigma
    return np.asarray(score * (1 + SEARCH.taught_pose_bonus * np.exp(-(turn**2 + zoom**2) / 2)))


def _scored_as_category(
    evidence: PictureEvidence, label: str, view_poses: Floats, limits: Floats
) -> tuple[Floats, Floats]:
    """Refines and scores the most promising poses with the label's category template."""
    template = evidence.model.category_templates[label]
    scores, tried = np.zeros(len(view_poses)), np.zeros((0, 2))
    starts = np.clip(
        np.c_[view_poses[:, :2], poses.angle_of(view_poses), poses.scale_of(view_poses)], *limits
    )
    for n in template.ranked(evidence, poses.planar(*starts.T)):
        if len(tried) < CATEGORY.refined_poses and (np.abs(tried - starts[n, :2]).max(1) > 8).all():
            tried = np.vstack([tried, starts[n, :2]])
            view_poses[n], scores[n] = template.refined(evidence, starts[n], limits)
    return view_poses, scores


def _viewpoint(model: ObjectModel, competitors: list[ViewCandidate]) -> float | None:
    """Averages the viewpoints of the best view and its neighbours, weighted by their scores."""
    best = model.views[competitors[0].view]
    if best.view_deg is None:
        return None
    support: dict[float, float] = {}
    for each in competitors:
        other = model.views[each.view]
        if other.label == best.label and other.view_deg is not None:
            turn = (other.view_deg - best.view_deg + 180) % 360 - 180
            if abs(turn) < SEARCH.neighbour_view_deg:
                support.setdefault(turn, (each.score / competitors[0].score) ** 4)
    return float(best.view_deg + np.average(list(support), weights=list(support.values()))) % 360
