"""Adds the evidence of the backbone's patches to that of the hierarchy's edges.

A candidate's score is its score from the edges, plus `vote_weight` times the amount by which the
strength of its votes exceeds `neutral_strength`. So the votes can raise it or lower it.
"""

import numpy as np

from fusenode.objects.boxes import covered, overlap
from fusenode.objects.model import ObjectModel
from fusenode.objects.patches.voter import Peak, Role
from fusenode.objects.search.candidates import ViewCandidate, compete
from fusenode.objects.search.evidence import PictureEvidence
from fusenode.objects.search.parameters import SEARCH


def with_votes(evidence: PictureEvidence, candidates: list[ViewCandidate]) -> list[ViewCandidate]:
    """Rescores the candidates whose views have a voter, and adds one for each peak."""
    model = evidence.model
    at_peaks: list[ViewCandidate] = []
    for peak in sorted(evidence.voted_peaks, key=lambda each: -each.strength):
        best = _at_peak(evidence, peak, candidates)
        if best and not _is_piece_of(model, best, at_peaks, SEARCH.same_place_overlap):
            at_peaks.append(best)

    def needs_check(each: ViewCandidate) -> bool:
        is_proposed = model.role_of(each.view) in (Role.CLOSE_UP, Role.FRAMED)
        return is_proposed and not _is_piece_of(model, each, at_peaks, SEARCH.piece_coverage)

    unchanged = [each for each in candidates if model.role_of(each.view) is None]
    return [*unchanged, *at_peaks, *_checked(evidence, [*filter(needs_check, candidates)])]


def _is_piece_of(
    model: ObjectModel, candidate: ViewCandidate, others: list[ViewCandidate], coverage: float
) -> bool:
    """Says whether one of the `others` has its label, and covers more than `coverage` of it."""
    label = model.label_numbers[candidate.view]
    same = (each for each in others if model.label_numbers[each.view] == label)
    return any(covered(candidate.box, each.box) > coverage for each in same)


def _at_peak(
    evidence: PictureEvidence, peak: Peak, candidates: list[ViewCandidate]
) -> ViewCandidate | None:
    """Combines a peak with the view that agrees best. The box is the peak's."""
    model, box = evidence.model, peak.box
    own = [
        each
        for each in candidates
        if model.label_numbers[each.view] == peak.label and model.role_of(each.view) is not None
    ]
    messages = [max(each.score, 1e-3) * overlap(each.box, box) for each in own]
    if not any(messages):
        return None
    best, score = own[int(np.argmax(messages))], SEARCH.vote_weight * peak.strength
    role = model.role_of(best.view)
    if role == Role.CLOSE_UP:
        score += max(messages) - SEARCH.vote_weight * SEARCH.neutral_peak_strength
        box = best.box if overlap(best.box, box) > SEARCH.agreeing_overlap else box
        return best._replace(score=score, box=box) if score >= SEARCH.threshold else None
    if role == Role.FRAMED:  # a category's new member resembles no taught one's edges
        score += SEARCH.peak_edge_weight * max(messages) - SEARCH.peak_cost
    return best._replace(score=score, box=box, has_peak=True)


def _checked(evidence: PictureEvidence, candidates: list[ViewCandidate]) -> list[ViewCandidate]:
    """Checks the best candidate at each place, and a rival there if the votes reject it.

    A check takes milliseconds, so weak candidates are checked only until an object is found.
    """
    model, accepted, rejected = evidence.model, list[ViewCandidate](), list[ViewCandidate]()
    leaders: list[tuple[ViewCandidate, float]] = []  # each with the factor of its score
    for each in sorted(candidates, key=lambda each: -each.score):
        if each.score < SEARCH.min_checked_score:
            break
        label = model.label_numbers[each.view]
        if leader := next((pair for pair in leaders if compete(pair[0], each)), None):
            if model.label_numbers[leader[0].view] == label:  # it helps to estimate the viewpoint
                accepted.append(each._replace(score=each.score * leader[1]))
            continue
        found = [other for other, _ in leaders]
        if each.score < SEARCH.decisive_score and _is_piece_of(
            model, each, found, SEARCH.piece_coverage
        ):
            continue  # the votes would come from the object that is already found
        is_spent = leaders or len(rejected) >= SEARCH.weak_checks
        if (is_spent and each.score < SEARCH.weak_score) or any(
            model.label_numbers[other.view] == label and compete(other, each) for other in rejected
        ):
            continue
        score = each.score + SEARCH.vote_weight * (
            _strength(evidence, each) - SEARCH.neutral_strength
        )
        if score >= SEARCH.threshold:
            leaders.append((each, score / each.score))
            accepted.append(each._replace(score=score))
        else:
            rejected.append(each._replace(score=score))
    return accepted + rejected


def _strength(evidence: PictureEvidence, candidate: ViewCandidate) -> float:
    if candidate.score >= SEARCH.decisive_score:
        return SEARCH.usual_strength
    if candidate.score >= SEARCH.weak_score and not evidence.is_searched:
        return SEARCH.neutral_strength  # it is being tracked, and was checked when it was found
    return evidence.vote_strength(candidate.view, candidate.view_pose)
