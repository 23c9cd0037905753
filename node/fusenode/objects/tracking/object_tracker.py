"""Tracks objects in video, by using each frame's detections as the prior for the next."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.boxes import overlap
from fusenode.objects.detection import Detection, Expectation
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.propagation import Particles
from fusenode.objects.search.evidence import PictureEvidence
from fusenode.objects.tracking.parameters import TRACKING
from fusenode.objects.tracking.tracker import Track, Tracker


class _ObjectTrack(Track[Detection]):
    """`prior` is its prediction for the present frame, and `report` is its result there."""

    def __init__(self, found: Detection, stamp_ns: int, finder: ObjectFinder) -> None:
        self.prior = self._shown = self._found = found
        self.seen_ns, self._finder = stamp_ns, finder
        self._evidence = found.score  # a decaying sum of its scores
        self._velocity: Floats = np.zeros(2)  # network units a second

    @property
    def report(self) -> Detection:
        return replace(self._shown, score=float(1 - np.exp(-self._evidence)), track=self.number)

    def predict(self, stamp_ns: int, finder: ObjectFinder) -> None:
        shift, found = self._velocity * (stamp_ns - self.seen_ns) / 1e9, self._found
        pixels = shift * finder.model.unit
        x, y, width, height = found.box or (0, 0, 0, 0)
        self._finder, self.prior = (
            finder,
            replace(
                found,
                box=(x + float(pixels[0]), y + float(pixels[1]), width, height),
                view_pose=found.view_pose + np.pad(shift, (0, 5)),
                parts=[
                    part._replace(position=(part.position + pixels).round(1).tolist(), seen=False)
                    for part in found.parts
                ],
            ),
        )

    def distance(self, found: Detection) -> float:
        """A detection that does not overlap the prior needs the full score, and comes last."""
        prior = self.prior
        if found.label != prior.label or not (found.box and prior.box):
            return math.inf
        threshold = self._finder.threshold_for(found)
        shift = float(np.linalg.norm(found.view_pose[:2] - prior.view_pose[:2]))
        jump = shift * self._finder.model.unit / max(prior.box[2:])
        if overlap(found.box, prior.box) > TRACKING.match_overlap:
            return jump if found.score >= TRACKING.threshold_factor * threshold else math.inf
        return 1 + jump if jump < TRACKING.max_jump and found.score >= threshold else math.inf

    def correct(self, found: Detection | None, stamp_ns: int) -> bool:
        self._evidence *= TRACKING.evidence_decay
        self._shown = found or self.prior
        if found:
            if elapsed_s := (stamp_ns - self.seen_ns) / 1e9:
                measured = (found.view_pose[:2] - self._found.view_pose[:2]) / elapsed_s
                self._velocity += TRACKING.velocity_gain * (measured - self._velocity)
            self._found, self.seen_ns = found, stamp_ns
            self._evidence += found.score
        return True


class ObjectTracker:
    """Follows objects from frame to frame, and gives each a track number.

    A track's score is `1 - exp(-s)`, where `s` is a decaying sum of its scores in single frames. A
    hidden object keeps moving at its last velocity for 1.5 seconds, with all parts inferred.

    Attributes:
        finder: The finder that searches each frame. It is the constructor's only argument.
    """

    def __init__(self, finder: ObjectFinder) -> None:
        self.finder = finder
        self._tracker: Tracker[_ObjectTrack, Detection] = Tracker()
        self._frames = self._search_at = 0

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
        self._tracker.keep(lambda track: 0 <= stamp_ns - track.seen_ns <= TRACKING.max_hidden_ns)
        for track in self._tracker.tracks:
            track.predict(stamp_ns, finder)
        priors = [track.prior for track in self._tracker.tracks]
        evidence = finder.observe(pixels)
        tops = self._predicted_particles(evidence, priors)
        found = finder.interpret(evidence, tops)
        if more := self._search_lost_and_new(evidence, priors, found, expectations):
            for particles in more:
                tops = tops.joined(particles)
            found = finder.interpret(evidence, tops)
        self._frames += 1

        def start(each: Detection) -> _ObjectTrack | None:
            if each.score < finder.threshold_for(each, expectations):
                return None
            self._search_at = self._frames  # search again, in case it hid a weaker object
            return _ObjectTrack(each, stamp_ns, finder)

        self._tracker.update(found, stamp_ns, start)
        return sorted((track.report for track in self._tracker.tracks), key=lambda e: -e.score)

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
        matches = self._tracker.matches(found)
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
