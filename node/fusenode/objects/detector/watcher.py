"""Tracks a detector's objects in video, and runs the detector only where and when it is needed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

from fusenode.objects.boxes import Box, covered, intersection, padded
from fusenode.objects.detection import Detection
from fusenode.objects.detector import evidence
from fusenode.objects.detector.attention import Attention, Change
from fusenode.objects.detector.evidence import Sighting
from fusenode.objects.detector.finder import Detector, Look
from fusenode.objects.detector.labels import INANIMATE
from fusenode.objects.detector.moment import Moment
from fusenode.objects.detector.parameters import LOOKS, WATCH
from fusenode.objects.detector.planning import Request, plan_look, zoom_for
from fusenode.objects.detector.track import DetectedTrack
from fusenode.objects.tracking.tracker import Tracker

_KEPT_MOMENTS = 8  # for catching up after a look
_MAX_GAP_NS = 5_000_000_000  # tracks do not outlast a longer gap between frames
_TRIED_PLANS = 5
_MAX_HASTE = 4
_SPOT_ZOOM = 1.5  # relative to a look at the whole view


@dataclass
class _RunningLook:
    look: Look
    moment: Moment
    sightings: Callable[[], list[Sighting]]
    is_first: bool
    later: list[Moment] = field(default_factory=list)


class Watcher:
    """Call `advance` with each frame, and then `objects`.

    `advance` is quick. When it wants a look, it sets `task`. Call that on any thread while frames
    keep coming, and then call `collect`. `update` does all of this at once.

    Args:
        detector: What runs the looks.
        threshold: The probability from which a track is reported.
        effort: The share of the video's time for which the detector may run. Above 1, it also
            searches every picture in each look.
    """

    _moment: Moment
    _attention: Attention
    _running: _RunningLook | None
    _attended_s: float
    _paid_s: float  # the time by which the budget will have paid for all looks so far

    def __init__(
        self, detector: Detector, threshold: float | None = None, effort: float | None = None
    ) -> None:
        self._detector = detector
        self._threshold = WATCH.threshold if threshold is None else threshold
        self._effort = effort or WATCH.effort
        self._haste = min(max(self._effort / WATCH.effort, 1), _MAX_HASTE)
        self._canvas = detector.network.size or LOOKS.canvas
        self._tracker: Tracker[DetectedTrack, Sighting] = Tracker()
        self._restart(Moment(0, (1, 1), {}))
        self.looks, self._took_s = 0, 0.0

    @property
    def task(self) -> Callable[[], object] | None:
        """The slow part of the look that has begun, if there is one."""
        return self._running.sightings if self._running else None

    @property
    def delay_s(self) -> float:
        """How long the last look took, or the present one if that is longer already."""
        started = self._running.moment if self._running else self._moment
        return max(self._took_s, (self._moment.stamp_ns - started.stamp_ns) / 1e9)

    def update(self, moment: Moment) -> list[Detection]:
        """Takes the next frame, waits for any look at it, and returns the objects, best first."""
        self.advance(moment)
        self.collect()
        return self.objects()

    def advance(self, moment: Moment) -> None:
        elapsed_ns = moment.stamp_ns - self._moment.stamp_ns
        if moment.size != self._moment.size or not 0 <= elapsed_ns <= _MAX_GAP_NS:
            self._restart(moment)
        self._moment, now_s = moment, self._now_s(moment)
        if is_attending := now_s - self._attended_s >= WATCH.attention_period_s:
            self._attended_s = now_s
            self._attention.update(moment, now_s)
        for track in self._tracker.tracks:
            if is_attending:
                track.has_changed = track.has_changed or self._attention.has_changed(track.box)
                track.note_neighbours(self._tracker.tracks)
            track.follow(moment)
        if running := self._running:
            kept = running.later[1::2] if len(running.later) >= _KEPT_MOMENTS else running.later
            running.later = [*kept, moment]
        elif is_attending and (look := self._next_look(now_s)):
            self._begin(look, moment)

    def collect(self) -> None:
        """Applies the result of `task`, which it runs first if nobody has."""
        running, self._running = self._running, None
        if not running:
            return
        moment, look = running.moment, running.look
        self._took_s = took_s = (self._moment.stamp_ns - moment.stamp_ns) / 1e9
        passes = len(look.pictures) * max(math.prod(look.size) / math.prod(self._canvas), 1)
        self._looked_s = self._now_s(moment)
        cost_s = 0 if running.is_first else max(took_s, passes * WATCH.canvas_s) / self._effort
        limit_s = self._looked_s + cost_s + WATCH.reserve_s / self._effort
        self._paid_s = min(max(self._paid_s, self._looked_s) + cost_s, limit_s)

        def start(found: Sighting) -> DetectedTrack | None:
            least = self._threshold if found.label in INANIMATE else WATCH.start_probability
            if found.probability < min(least, self._threshold):
                return None
            if any(track.rules_out(found) for track in self._tracker.tracks):
                return None
            return DetectedTrack(found, moment, look, self._threshold)

        least = min(WATCH.hit_probability, self._threshold)
        sightings = evidence.distinct(e for e in running.sightings() if e.probability >= least)
        self._tracker.update(sightings, moment.stamp_ns, start)
        for track in self._tracker.tracks:
            track.catch_up(running.later, has_changed=self._attention.has_changed(track.looked_box))
        tracks = (each for each in self._tracker.tracks if each.label not in INANIMATE)
        self._attention.note_objects([each.looked_box for each in tracks if each.is_reported])

    def objects(self) -> list[Detection]:
        """Returns the objects in the latest frame, best first."""
        wanted = (
            each for each in self._tracker.tracks if each.label in self._detector.network.labels
        )
        reports = filter(None, (track.report(self._moment) for track in wanted))
        return sorted(reports, key=lambda each: -each.score)

    @property
    def hidden(self) -> set[int]:
        """The numbers of the tracks whose boxes are only extrapolated, as they are hidden."""
        return {track.number for track in self._tracker.tracks if track.is_hidden}

    def _restart(self, moment: Moment) -> None:
        self._moment, self._start_ns = moment, moment.stamp_ns
        self._attention = Attention(moment.size)
        self._tracker.tracks.clear()
        self._running = None
        self._attended_s = self._looked_s = -math.inf
        self._paid_s = 0.0

    @property
    def _whole_view_zoom(self) -> float:
        return self._detector.whole_view(self._moment, ()).zoom

    def _now_s(self, moment: Moment) -> float:
        return (moment.stamp_ns - self._start_ns) / 1e9

    def _next_look(self, now_s: float) -> Look | None:
        moment, debt_s = self._moment, (self._paid_s - now_s) * self._effort
        if debt_s > WATCH.reserve_s:
            return None
        requests = sorted(self._requests(), key=lambda each: -each.urgency)
        due = [r for r in requests if r.urgency >= (WATCH.borrowing_urgency if debt_s > 0 else 1)]
        if not due and debt_s <= 0 and (idle := self._idle_request(now_s)):
            due = [idle]
        if not due:
            return None
        plans = (
            plan_look(each, requests, moment.view, self._canvas) for each in due[:_TRIED_PLANS]
        )
        region, zoom, pictures, _ = max(plans, key=lambda plan: plan.worth)
        names = [name for name in moment.pictures if name in pictures or self._effort > 1]
        return self._detector.look_at(region, zoom, names)

    def _requests(self) -> Iterator[Request]:
        tracks = self._tracker.tracks
        yield from (track.request(self._moment, self._haste) for track in tracks)
        explained = [track.reach for track in tracks if track.explains_change]
        for change in self._attention.changes(explained):
            yield self._request_for(change, explained)

    def _request_for(self, change: Change, tracked: list[Box]) -> Request:
        view, (*_, width, height) = self._moment.view, change.box
        moment = self._moment
        # What touches a track is probably its limb or its shadow. What changes in the camera alone,
        # beside a thermal camera, is probably light, smoke or leaves.
        is_attached = any(covered(padded(change.box, 4), b) and 2 * height < b[3] for b in tracked)
        is_telling = not moment.thermal or change.sensor in moment.thermal
        is_new = is_telling and not is_attached and change.fruitless_looks <= 1
        period_s = WATCH.newcomer_s if is_new else WATCH.moving_s
        if self._haste * change.waited_s < period_s * 1.6**change.fruitless_looks:
            urgency = 0.5
        elif is_new:
            weight = math.log10(change.cells)
            urgency = 1 + weight * min(1 + change.age_s / WATCH.moving_s, 1.5)
        else:
            urgency = 1 + min(change.age_s / WATCH.inanimate_s, 1) * math.log10(change.cells) / 2
        is_retry = is_telling and change.fruitless_looks == 1
        pictures = moment.sensors if is_retry or self._looked_s == -math.inf else [change.sensor]
        if width * height > WATCH.whole_view_share * view[2] * view[3] and is_new:
            return Request(view, 0, pictures, urgency)
        box = intersection(padded(change.box, max(width, height) / 6), view)
        return Request(box, zoom_for(change.box, view), pictures, urgency)

    def _idle_request(self, now_s: float) -> Request | None:
        """Finds what stood still from the start, and checks again what has not moved."""
        moment, tracks = self._moment, self._tracker.tracks
        spot = self._attention.new_warm_spot()
        pictures = moment.thermal
        if not spot and self._haste * (now_s - self._looked_s) >= WATCH.idle_s:
            spot = self._attention.stalest_spot([track.box for track in tracks])
            pictures = moment.sensors
        return spot and Request(spot, _SPOT_ZOOM * self._whole_view_zoom, pictures, 1)

    def _begin(self, look: Look, moment: Moment) -> None:
        is_close = look.region != moment.view and look.zoom > self._whole_view_zoom
        self._attention.note_look(look.region, look.pictures, is_close=is_close)
        for track in self._tracker.tracks:
            track.begin_look(moment, look)
            if track.explains_change and track.is_in_look():
                self._attention.accept(track.reach)
        is_first, detector = self._looked_s == -math.inf, self._detector

        @cache
        def sightings() -> list[Sighting]:
            is_full = is_first and self._effort > 1
            return evidence.combine(
                detector.search(moment) if is_full else detector.votes(moment, look)
            )

        self._running = _RunningLook(look, moment, sightings, is_first)
        self.looks += 1
