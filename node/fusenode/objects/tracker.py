"""Follows objects through a stream: each frame's beliefs are the next one's prior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.boxes import overlap
from fusenode.objects.detection import Detection, Expectation
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.beliefs import Beliefs
from fusenode.objects.hierarchy.propagation import Budget, Particles

_SEARCH_EVERY = 15  # frames, while there is something to follow
_HIDDEN_NS = 1_500_000_000
_KEEPS = 0.6  # a followed object needs this share of the evidence that a new one does
_MEMORY = 0.7  # how much of a track's belief carries over to the next frame
_PARTICLES, _OWN_VIEW, _KEPT = 12, 7, 3  # for each track
_NEARBY = Budget(observations=1500, particles=800)


@dataclass
class _Track:
    found: Detection
    seen_ns: int
    evidence: float  # a leaky sum of its scores
    velocity: Floats = field(default_factory=lambda: np.zeros(2))  # network units a second

    def predicted(self, stamp_ns: int, unit: float) -> Detection:
        shift = self.velocity * (stamp_ns - self.seen_ns) / 1e9
        pixels = shift * unit
        x, y, width, height = self.found.box or (0, 0, 0, 0)
        return replace(
            self.found,
            box=(x + float(pixels[0]), y + float(pixels[1]), width, height),
            frame=self.found.frame + np.pad(shift, (0, 5)),
            parts=[
                part._replace(position=(part.position + pixels).round(1).tolist(), seen=False)
                for part in self.found.parts
            ],
        )


class ObjectTracker:
    """A track's score firms up as frames agree. A hidden track coasts, with every part inferred."""

    def __init__(self, finder: ObjectFinder) -> None:
        self.finder = finder
        self._tracks: list[_Track] = []
        self._frames = self._issued = self._search_at = 0

    def update(
        self, pixels: Pixels, stamp_ns: int, expectations: Sequence[Expectation] = ()
    ) -> list[Detection]:
        finder = self.finder
        self._tracks = [t for t in self._tracks if 0 <= stamp_ns - t.seen_ns <= _HIDDEN_NS]
        priors = [track.predicted(stamp_ns, finder.model.unit) for track in self._tracks]
        beliefs = finder.observe(pixels)
        tops = self._followed(beliefs, priors)
        found = finder.interpret(beliefs, tops)
        if more := self._searched(beliefs, priors, found, expectations):
            for particles in more:
                tops = tops.joined(particles)
            found = finder.interpret(beliefs, tops)
        self._frames += 1

        reports = []
        for track, prior in zip(self._tracks, priors, strict=True):
            track.evidence *= _MEMORY
            if match := self._match(prior, found):
                found.remove(match)
                self._correct(track, match, stamp_ns)
            reports.append(replace(track.found if match else prior, score=_belief(track.evidence)))
        for each in found:
            if each.score >= finder.threshold_for(each, expectations):
                self._issued += 1
                self._search_at = self._frames  # it may have drawn the particles from a fainter one
                self._tracks.append(_Track(replace(each, track=self._issued), stamp_ns, each.score))
                reports.append(replace(each, track=self._issued, score=_belief(each.score)))
        return sorted(reports, key=lambda each: -each.score)

    def _followed(self, beliefs: Beliefs, priors: list[Detection]) -> Particles:
        """Each prior's own view, diffused, and a few others, in case that it has turned."""
        if not priors:
            return Particles.none()
        model, random = self.finder.model, np.random.default_rng(self._frames)
        views = np.array([random.choice(model.views_of(p.label), _PARTICLES) for p in priors])
        views[:, :_OWN_VIEW] = [[prior.view] for prior in priors]
        noise = random.normal(size=(*views.shape, 4)) * [6, 6, 0.08, 0.03]
        noise[:, _OWN_VIEW - 1 :] = 0
        moves = poses.planar(noise[..., 0], noise[..., 1], noise[..., 2], 1 + noise[..., 3])
        frames = poses.compose(np.array([[prior.frame] for prior in priors]), moves)
        tops = model.particles_at(views, frames)
        beliefs.weigh(tops, steps=3)
        best = np.argsort(-tops.weight.reshape(views.shape), kind="stable")[:, :_KEPT]
        tops = tops.take((best + _PARTICLES * np.arange(len(priors))[:, None]).ravel())
        beliefs.weigh(tops, steps=2)
        beliefs.sweep(tops)
        return self.finder.within_limits(tops)

    def _searched(
        self,
        beliefs: Beliefs,
        priors: list[Detection],
        found: list[Detection],
        expectations: Sequence[Expectation],
    ) -> list[Particles]:
        """Around what has been lost; and now and then everywhere else, for what is new."""
        searches = []
        matches = [self._match(prior, found) for prior in priors]
        if not priors or self._frames >= self._search_at:
            self._search_at = self._frames + _SEARCH_EVERY
            followed = [match.box for match in matches if match and match.box]
            searches = [self.finder.search(beliefs, explained=followed)]
            searches += [self.finder.search(beliefs, each) for each in expectations]
        if lost := [prior for prior, match in zip(priors, matches, strict=True) if not match]:
            prior = lost[self._frames % len(lost)]
            x, y, width, height = prior.box or (0, 0, 0, 0)
            nearby = Expectation(prior.label, (x - width, y - height, 3 * width, 3 * height))
            searches.append(self.finder.search(beliefs, nearby, _NEARBY))
        return searches

    def _match(self, prior: Detection, found: list[Detection]) -> Detection | None:
        def fits(each: Detection) -> bool:
            if each.label != prior.label or not (each.box and prior.box):
                return False
            threshold = self.finder.threshold_for(each)
            if overlap(each.box, prior.box) > 0.4:
                return each.score >= _KEEPS * threshold
            taken = any(
                other.found.track != prior.track
                and overlap(each.box, other.found.box or each.box) > 0.4
                for other in self._tracks
            )
            near = distance(each) * self.finder.model.unit < 1.5 * max(prior.box[2:])
            return near and not taken and each.score >= threshold

        def distance(each: Detection) -> float:
            return float(np.linalg.norm(each.frame[:2] - prior.frame[:2]))

        return min(filter(fits, found), key=distance, default=None)

    def _correct(self, track: _Track, match: Detection, stamp_ns: int) -> None:
        if elapsed_s := (stamp_ns - track.seen_ns) / 1e9:
            measured = (match.frame[:2] - track.found.frame[:2]) / elapsed_s
            track.velocity = track.velocity + 0.35 * (measured - track.velocity)
        track.found, track.seen_ns = replace(match, track=track.found.track), stamp_ns
        track.evidence += match.score


def _belief(evidence: float) -> float:
    return float(1 - np.exp(-evidence))
