"""Tracks objects in video, by using each frame's detections as the prior for the next."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.boxes import overlap
from fusenode.objects.detection import Detection, Expectation
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.search.evidence import PictureEvidence
from fusenode.objects.tracking.parameters import TRACKING


@dataclass
class _ObjectTrack:
    found: Detection
    seen_ns: int
    evidence: float  # a decaying sum of its scores
    velocity: Floats = field(default_factory=lambda: np.zeros(2))  # network units a second

    def predicted(self, stamp_ns: int, unit: float) -> Detection:
        shift = self.velocity * (stamp_ns - self.seen_ns) / 1e9
        pixels = shift * unit
        x, y, width, height = self.found.box or (0, 0, 0, 0)
        return replace(
            self.found,
            box=(x + float(pixels[0]), y + float(pixels[1]), width, height),
            view_pose=self.found.view_pose + np.pad(shift, (0, 5)),
            parts=[
                part._replace(position=(part.position + pixels).round(1).tolist(), seen=False)
                for part in self.found.parts
            ],
        )


class ObjectTracker:
    """Follows objects from frame to frame, and gives each a track number.

    A track's score is `1 - exp(-s)`, where `s` is a decaying sum of its scores in single frames. A
    hidden object keeps moving at its last velocity for 1.5 seconds, with all parts inferred.

    Attributes:
        finder: The finder that searches each frame. It is the constructor's only argument.
    """

    def __init__(self, finder: ObjectFinder) -> None:
        self.finder = finder
        self._tracks: list[_ObjectTrack] = []
        self._frames = self._last_track = self._search_at = 0

    def update(
        self, pixels: Pixels, stamp_ns: int, expectations: Sequence[Expectation] = ()
    ) -> list[Detection]:
        """Processes the next frame, and returns the tracked objects, best first.

        Args:
            pixels: An 8-bit grey or BGR picture.
            stamp_ns: When it was taken, in nanoseconds. Tracks last seen after this time are
                dropped.
            expectations: Objects or regions to search with extra effort and a lower threshold.

        Raises:
            InputError: As for `ObjectFinder.find`.
        """
        finder = self.finder
        self._tracks = [
            t for t in self._tracks if 0 <= stamp_ns - t.seen_ns <= TRACKING.max_hidden_ns
        ]
        priors = [track.predicted(stamp_ns, finder.model.unit) for track in self._tracks]
        evidence = finder.observe(pixels)
        tops = self._predicted_particles(evidence, priors)
        found = finder.interpret(evidence, tops)
        if more := self._search_lost_and_new(evidence, priors, found, expectations):
            for particles in more:
                tops = tops.joined(particles)
            found = finder.interpret(evidence, tops)
        self._frames += 1

        reports = []
        for track, prior in zip(self._tracks, priors, strict=True):
            track.evidence *= TRACKING.evidence_decay
            if match := self._match(prior, found):
                found.remove(match)
                self._correct(track, match, stamp_ns)
            reports.append(
                replace(track.found if match else prior, score=_track_score(track.evidence))
            )
        for each in found:
            if each.score >= finder.threshold_for(each, expectations):
                self._last_track += 1
                self._search_at = self._frames  # search again, in case it hid a weaker object
                new = replace(each, track=self._last_track)
                self._tracks.append(_ObjectTrack(new, stamp_ns, new.score))
                reports.append(replace(new, score=_track_score(new.score)))
        return sorted(reports, key=lambda each: -each.score)

    def _predicted_particles(self, evidence: PictureEvidence, priors: list[Detection]) -> Particles:
        """Samples poses near each prediction, with a few other views in case the object turned."""
        if not priors:
            return Particles.none()
        model, random = self.finder.model, np.random.default_rng(self._frames)
        views = np.array(
            [random.choice(model.views_of(p.label), TRACKING.particles) for p in priors]
        )
        views[:, : TRACKING.same_view_particles] = [[prior.view] for prior in priors]
        noise = random.normal(size=(*views.shape, 4)) * TRACKING.motion_sigma
        noise[:, TRACKING.same_view_particles - 1 :] = 0
        moves = poses.planar(noise[..., 0], noise[..., 1], noise[..., 2], 1 + noise[..., 3])
        view_poses = poses.compose(np.array([[prior.view_pose] for prior in priors]), moves)
        tops = model.particles_at(views, view_poses)
        evidence.weigh(tops, steps=3)
        best = np.argsort(-tops.weight.reshape(views.shape), kind="stable")[
            :, : TRACKING.kept_particles
        ]
        tops = tops.take((best + TRACKING.particles * np.arange(len(priors))[:, None]).ravel())
        evidence.weigh(tops, steps=2)
        evidence.sweep(tops)
        return self.finder.within_limits(tops)

    def _search_lost_and_new(
        self,
        evidence: PictureEvidence,
        priors: list[Detection],
        found: list[Detection],
        expectations: Sequence[Expectation],
    ) -> list[Particles]:
        """Searches around one lost track, and periodically searches everywhere for new objects."""
        searches = []
        matches = [self._match(prior, found) for prior in priors]
        if not priors or self._frames >= self._search_at:
            self._search_at = self._frames + TRACKING.search_interval_frames
            followed = [match.box for match in matches if match and match.box]
            searches = [self.finder.search(evidence, explained=followed)]
            searches += [self.finder.search(evidence, each) for each in expectations]
        if lost := [prior for prior, match in zip(priors, matches, strict=True) if not match]:
            prior = lost[self._frames % len(lost)]
            x, y, width, height = prior.box or (0, 0, 0, 0)
            nearby = Expectation(prior.label, (x - width, y - height, 3 * width, 3 * height))
            searches.append(self.finder.search(evidence, nearby, TRACKING.lost_track_budget))
        return searches

    def _match(self, prior: Detection, found: list[Detection]) -> Detection | None:
        def fits(each: Detection) -> bool:
            if each.label != prior.label or not (each.box and prior.box):
                return False
            threshold = self.finder.threshold_for(each)
            if overlap(each.box, prior.box) > TRACKING.match_overlap:
                return each.score >= TRACKING.threshold_factor * threshold
            taken = any(
                other.found.track != prior.track
                and overlap(each.box, other.found.box or each.box) > TRACKING.match_overlap
                for other in self._tracks
            )
            near = distance(each) * self.finder.model.unit < TRACKING.max_jump * max(prior.box[2:])
            return near and not taken and each.score >= threshold

        def distance(each: Detection) -> float:
            return float(np.linalg.norm(each.view_pose[:2] - prior.view_pose[:2]))

        return min(filter(fits, found), key=distance, default=None)

    def _correct(self, track: _ObjectTrack, match: Detection, stamp_ns: int) -> None:
        if elapsed_s := (stamp_ns - track.seen_ns) / 1e9:
            measured = (match.view_pose[:2] - track.found.view_pose[:2]) / elapsed_s
            track.velocity = track.velocity + TRACKING.velocity_gain * (measured - track.velocity)
        track.found, track.seen_ns = replace(match, track=track.found.track), stamp_ns
        track.evidence += match.score


def _track_score(evidence: float) -> float:
    return float(1 - np.exp(-evidence))
