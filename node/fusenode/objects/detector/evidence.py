"""Combines the detector's boxes in several pictures into sightings.

Each raw score first becomes the probability p that its picture alone gives the object. A picture in
which the object cannot be seen says nothing against it, so the object is there unless every picture
is wrong: 1 - (1 - p1)(1 - p2)..., which is the noisy OR.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fusenode.objects.boxes import Box, covered, overlap
from fusenode.objects.detector.labels import VEHICLES, WARM_BLOODED, family_of
from fusenode.objects.detector.parameters import EVIDENCE, Reliability


class Vote(NamedTuple):
    """One raw box, in pixels of the view."""

    picture: str
    label: str
    box: Box
    probability: float


class Sighting(NamedTuple):
    """One object. `probabilities` has those of the pictures that show it."""

    label: str
    box: Box
    probabilities: Mapping[str, float]

    @property
    def probability(self) -> float:
        return noisy_or(self.probabilities.values())


def noisy_or(probabilities: Iterable[float]) -> float:
    return 1 - math.prod(1 - each for each in probabilities)


def log_odds(probability: float) -> float:
    clipped = min(max(probability, 1e-4), 0.999)
    return math.log(clipped / (1 - clipped))


def from_log_odds(odds: float) -> float:
    return 1 / (1 + math.exp(-odds))


def reliability_of(label: str) -> Reliability:
    if label in WARM_BLOODED:
        return EVIDENCE.warm_blooded
    return EVIDENCE.vehicles if label in VEHICLES else EVIDENCE.others


def calibrated(score: float, reliability: Reliability, kind: str, height_px: float) -> float:
    """Returns the probability that a box with DETR's `score`, in a picture of `kind`, is right."""
    smallness = math.log(max(EVIDENCE.full_height_px / height_px, 1))
    offset = reliability.offsets[kind] - reliability.smallness * smallness
    return from_log_odds(reliability.slope * log_odds(score) + offset)


def still_score(probability: float) -> float:
    """Calibrates DETR's combined probability in a still. A track has its own corrections."""
    return from_log_odds(EVIDENCE.still_slope * log_odds(probability) + EVIDENCE.still_offset)


def witnesses(probabilities: Mapping[str, float]) -> tuple[str, ...]:
    """Returns the pictures that saw an object, best first. The best one always counts."""
    best, *others = sorted(probabilities, key=lambda name: -probabilities[name])
    return best, *(name for name in others if probabilities[name] >= EVIDENCE.saw_it)


def combine(votes: Iterable[Vote]) -> list[Sighting]:
    """Groups the votes by object, and returns the sightings, best first."""
    families: dict[str, list[list[Vote]]] = {}
    for vote in sorted(votes, key=lambda each: -each.probability):
        groups = families.setdefault(family_of(vote.label), [])
        same = (g for g in groups if overlap(g[0].box, vote.box) > EVIDENCE.same_object_overlap)
        if group := next(same, None):
            group.append(vote)
        else:
            groups.append([vote])
    found = [each for g in families.values() for each in _without_duplicates(map(_merged, g))]
    return sorted(found, key=lambda each: -each.probability)


def distinct(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Takes sightings, best first, and leaves out each that may be a second box on a likelier one.

    In video, such a box would feed a second track on one object. If it is really a neighbour, its
    track lasts without it, as a hidden one.
    """
    kept: list[Sighting] = []
    for each in sightings:
        family = (k.box for k in kept if family_of(k.label) == family_of(each.label))
        if not any(may_be_one_object(each.box, box) or _encloses(each, box) for box in family):
            kept.append(each)
    return kept


def may_be_one_object(first: Box, second: Box) -> bool:
    return overlap(first, second) > EVIDENCE.second_box_overlap


def _encloses(sighting: Sighting, box: Box) -> bool:
    """A doubtful box around a likelier one is mostly that object, with a neighbour or a shadow."""
    is_larger = math.prod(sighting.box[2:]) > math.prod(box[2:])
    is_around = is_larger and covered(sighting.box, box) > EVIDENCE.enclosed_share
    return is_around and sighting.probability < EVIDENCE.doubtful


def _merged(votes: Sequence[Vote]) -> Sighting:
    """The votes are sorted best first. Each picture counts once, and the boxes are averaged."""
    weights = [each.probability / (1.1 - each.probability) for each in votes]
    box = np.average([each.box for each in votes], 0, weights)
    probabilities = {each.picture: each.probability for each in reversed(votes)}
    return Sighting(votes[0].label, tuple(box.tolist()), probabilities)


def _without_duplicates(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Lowers the odds of a sighting that overlaps a likelier one. It may still be a neighbour."""
    kept: list[Sighting] = []
    for each in sorted(sightings, key=lambda each: -each.probability):
        shared = max((overlap(each.box, k.box) * k.probability for k in kept), default=0)
        penalty = EVIDENCE.duplicate_penalty * shared**2
        lowered = {n: from_log_odds(log_odds(p) - penalty) for n, p in each.probabilities.items()}
        kept.append(each._replace(probabilities=lowered))
    return kept
