"""What is known about one object in a video."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fusenode.objects.boxes import Box, bounds, centre_of, covered, intersection, overlap, padded
from fusenode.objects.detection import Detection
from fusenode.objects.detector import evidence
from fusenode.objects.detector.evidence import Sighting
from fusenode.objects.detector.finder import Look, is_cut_off
from fusenode.objects.detector.follower import Follower
from fusenode.objects.detector.labels import INANIMATE, RIDDEN, WARM_BLOODED, family_of
from fusenode.objects.detector.moment import Moment
from fusenode.objects.detector.parameters import EVIDENCE, WATCH
from fusenode.objects.detector.planning import Request, serves, zoom_for
from fusenode.objects.tracking.tracker import Track

_TRIAL_LOOKS = 3  # a new track that is not reported yet gets this many looks at once
_LAST_CHOICE = 100  # more than the cost of any match
_BLIND_WEIGHT = 0.1  # in following, of a sensor in which the detector has not seen the object


class DetectedTrack(Track[Sighting]):
    """A look's result comes some frames late, so it is applied to the moment of the look.

    `begin_look` notes that moment. After the correction, `catch_up` follows the frames since.

    Attributes:
        has_changed: Whether its pixels have changed since it was last sighted.
        is_hidden: Whether it has gone behind another track since then.
    """

    def __init__(self, sighting: Sighting, moment: Moment, look: Look, threshold: float) -> None:
        self._threshold, self._moment, self._look = threshold, moment, look
        self._labels = Counter({sighting.label: sighting.probability})
        self._probabilities = dict(sighting.probabilities)
        self._origin = self._looked_box = self._prior = sighting.box
        self._sighted_ns = self._looked_ns = self._all_pictures_ns = moment.stamp_ns
        self._changed_ns = moment.stamp_ns
        self._hits, self._misses, self._looks = 1, 0, 1
        self._has_travelled = self._had_changed = self._is_touched = self._is_crossed = False
        self.has_changed = self.is_hidden = False
        self._in_front: list[Box] = []  # the boxes of the tracks that hide it
        self._was_behind: list[Box] = []  # the same, at the last look
        self._cover = sighting.box  # the group of tracks behind which it last was
        self._celsius: tuple[int, float | None] | None = None  # with its time
        self._is_reported = self.score >= threshold
        self._follower = self._new_follower(sighting.box, np.zeros(2))
        self._corrected: Follower | None = self._follower

    @property
    def label(self) -> str:
        return self._labels.most_common(1)[0][0]

    @property
    def box(self) -> Box:
        return self._follower.box

    @property
    def reach(self) -> Box:
        """Where it may have changed the picture since its last look."""
        return padded(bounds([self._looked_box, self.box]), 0.25 * min(self.box[2:]))

    @property
    def score(self) -> float:
        """Looks at one object tend to make the same mistake, so repeats add only bounded odds."""
        odds = evidence.log_odds(self._probability) + WATCH.persistence_odds[: self._hits][-1]
        return evidence.from_log_odds(odds + WATCH.travel_odds * self._has_travelled)

    @property
    def _probability(self) -> float:
        return evidence.noisy_or(self._probabilities.values())

    @property
    def is_reported(self) -> bool:
        return self._is_reported and not self._is_missing

    @property
    def explains_change(self) -> bool:
        """A change in front of a parked car or a bench may be somebody else."""
        return self.is_reported and (self._has_travelled or self.label in WARM_BLOODED)

    @property
    def _is_missing(self) -> bool:
        """A slow machine looks rarely, so time alone does not make a track missing."""
        is_overdue = self._looked_ns - self._sighted_ns > WATCH.max_unseen_s * 1e9
        return self._had_changed and (is_overdue or self._misses >= WATCH.max_misses)

    def note_neighbours(self, tracks: "Sequence[DetectedTrack]") -> None:
        """Of two things on the ground, the nearer one has its foot lower in the picture."""
        _, y, width, height = self.box
        if not (self.has_changed or self._is_moving_at(self._follower.stamp_ns)):
            return
        neighbours = [each for each in tracks if each is not self and each.label not in RIDDEN]
        self._is_crossed = any(map(self._is_crossed_by, neighbours))
        others = [track.box for track in neighbours if track.is_reported]
        shares = [_share_behind(self.box, box) for box in others]
        self._is_touched = any(shares)
        self._in_front = [
            box
            for box, share in zip(others, shares, strict=True)
            if share > WATCH.hidden_share and box[1] + box[3] > y + 1.05 * height and self._hits > 1
        ]
        if self._in_front and self.has_changed:
            beside = [
                b for b in others if any(covered(padded(b, width), f) for f in self._in_front)
            ]
            self._cover, self.is_hidden = bounds(beside), True

    def _is_crossed_by(self, other: "DetectedTrack") -> bool:
        """Something that passes it quickly would drag its template along.

        A hidden track's box is only extrapolated, so it may be anywhere behind its cover.
        """
        if not (other.is_hidden or other.is_reported):
            return False
        own, others = self._follower.velocity, other._follower.velocity
        is_faster = math.hypot(*others) > math.hypot(*own)
        is_near = _share_behind(self.box, other._cover if other.is_hidden else other.box) > 0
        return is_near and is_faster and math.dist(own, others) > WATCH.crossing_speed * self.box[2]

    def follow(self, moment: Moment) -> None:
        if self.has_changed:
            self._changed_ns = max(self._changed_ns, moment.stamp_ns)
        if self._is_moving_at(moment.stamp_ns):
            coasts = bool(self._in_front) or self._is_crossed
            self._follower.follow(moment, is_touched=self._is_touched, coasts=coasts)
        else:
            self._follower.stay(moment.stamp_ns)

    def _is_moving_at(self, stamp_ns: int) -> bool:
        return stamp_ns - self._changed_ns < WATCH.settling_s * 1e9

    def report(self, moment: Moment) -> Detection | None:
        """Returns None unless it is to be reported, and mostly in view.

        A hidden track's box is only extrapolated, so one look that misses it there withholds it.
        """
        box = intersection(self.box, moment.view)
        if not self.is_reported or box[2] * box[3] < 0.4 * self.box[2] * self.box[3]:
            return None
        if self.is_hidden and self._misses:
            return None
        now_ns = moment.stamp_ns
        if not self._celsius or now_ns - self._celsius[0] >= WATCH.temperature_period_s * 1e9:
            self._celsius = now_ns, moment.celsius_of(box)
        sensors, celsius = evidence.witnesses(self._probabilities), self._celsius[1]
        return Detection(
            self.label, self.score, [], box, track=self.number, sensors=sensors, celsius=celsius
        )

    def request(self, moment: Moment, haste: float) -> Request:
        """`haste` divides the time between looks."""
        is_inanimate = self.label in INANIMATE
        is_on_trial = not (self._is_reported or is_inanimate) and self._looks < _TRIAL_LOOKS
        period_s = WATCH.inanimate_s if is_inanimate or self._is_missing else WATCH.moving_s
        urgency = haste * (moment.stamp_ns - self._looked_ns) / 1e9 / period_s
        if is_on_trial:
            urgency += 1 + self._probability * (1 + self.has_changed)
        elif not self.has_changed:
            urgency = 0
        known = {name: self._probabilities.get(name, 0) for name in moment.pictures}
        pictures = [max(known, key=known.__getitem__)]
        is_overdue = haste * (moment.stamp_ns - self._all_pictures_ns) > WATCH.all_pictures_s * 1e9
        if is_on_trial and self._probability < self._threshold:
            pictures = moment.sensors
        elif self._is_reported and (is_overdue or self._misses):
            pictures = list(known)
        box = intersection(padded(self.box, 0.15 * max(self.box[2:])), moment.view)
        zoom = zoom_for(self.box, moment.view)
        return Request(
            padded(box, 1), zoom, pictures, urgency if min(box[2:]) else 0, is_track=True
        )

    def begin_look(self, moment: Moment, look: Look) -> None:
        self._moment, self._look, self._prior, self._corrected = moment, look, self.box, None
        self._was_behind = self._in_front
        self._had_changed |= self.has_changed

    def distance(self, found: Sighting) -> float:
        """Established tracks choose first, so a new one cannot take over an old one's object.

        A doubtful sighting is taken only if no likely one fits, as in ByteTrack.
        """
        if family_of(found.label) != family_of(self.label) or not self._is_whole_in_look():
            return math.inf
        prior, shared = self._prior, overlap(self._prior, found.box)
        nearer = (box for box in self._was_behind if overlap(box, found.box) > shared)
        if any(evidence.may_be_one_object(box, found.box) for box in nearer):
            return math.inf
        # The longer it has not been seen, the more it may have moved and grown.
        unseen_s = (self._moment.stamp_ns - self._sighted_ns) / 1e9
        freedom = 1 + self._had_changed * min(unseen_s, 1)
        jump = math.dist(centre_of(prior), centre_of(found.box)) / max(prior[2:])
        growth = abs(math.log(found.box[3] / prior[3]))
        could_jump = self._had_changed and jump < WATCH.max_jump * freedom
        is_alike = growth < WATCH.max_growth * freedom
        if self.is_hidden and covered(found.box, padded(self._cover, prior[2])):
            could_jump = jump < WATCH.max_jump + WATCH.hidden_speed * unseen_s
        if not (is_alike and could_jump) and (self._was_behind or shared < WATCH.match_overlap):
            return math.inf
        cost = 1 - shared + jump + growth + 0.3 * (2 - found.probability - self._is_reported)
        is_new, is_doubtful = (
            self._hits < WATCH.established_hits,
            found.probability < EVIDENCE.doubtful,
        )
        return cost + _LAST_CHOICE * (2 * is_new + is_doubtful)

    def rules_out(self, found: Sighting) -> bool:
        """Whether a sighting that it was not given is probably a second box on this object."""
        if family_of(found.label) != family_of(self.label):
            return False
        is_part = not self._is_whole_in_look() and covered(self._prior, found.box) > 0.6
        return is_part or evidence.may_be_one_object(self._prior, found.box)

    def correct(self, found: Sighting | None, stamp_ns: int) -> bool:
        if found or self.is_in_look():
            behind = sum(_share_behind(self._prior, box) for box in self._was_behind)
            if found or behind < WATCH.invisible_share:
                self._weigh(found)
            self._looked_ns, self._looked_box = stamp_ns, self._prior
            if found:
                self._move_to(found)
            least = self._threshold * (WATCH.keep_factor if self._is_reported else 1)
            self._is_reported = self.score >= least
        in_view = intersection(self._prior, self._moment.view)
        is_gone = (
            self._is_missing or self.is_hidden or min(in_view[2:]) < 0.4 * min(self._prior[2:])
        )
        is_long_gone = is_gone and stamp_ns - self._sighted_ns > WATCH.max_hidden_s * 1e9
        is_refuted = self._misses and (self._hits == 1 or self._probability < WATCH.end_probability)
        return not (is_refuted or is_long_gone)

    def catch_up(self, moments: Sequence[Moment], *, has_changed: bool) -> None:
        """`has_changed` says whether the pixels of its `looked_box` differ from the look's."""
        if self._corrected:
            self._follower, self.has_changed = self._corrected, has_changed
            for moment in moments:
                self.follow(moment)

    @property
    def looked_box(self) -> Box:
        """Where it was at its last look."""
        return self._looked_box

    def is_in_look(self) -> bool:
        """Whether the look could have found it."""
        moment, look = self._moment, self._look
        box = intersection(self._prior, moment.view)
        wanted = zoom_for(self._prior, moment.view)
        is_close = (
            serves(look.zoom, wanted) or max(box[2] / look.region[2], box[3] / look.region[3]) > 0.2
        )
        return is_close and self._is_whole_in_look()

    def _is_whole_in_look(self) -> bool:
        return not is_cut_off(self._prior, self._look, self._moment)

    def _weigh(self, found: Sighting | None) -> None:
        seen = found.probabilities if found else {}
        for name in self._look.pictures:
            new = seen.get(name, 0)
            old = self._probabilities.setdefault(name, new)
            gain = WATCH.gain if self._had_changed or new > old else WATCH.unchanged_gain
            self._probabilities[name] = old + gain * (new - old)
        if len(self._look.pictures) == len(self._moment.pictures):
            self._all_pictures_ns = self._moment.stamp_ns
            for name in self._probabilities.keys() - self._moment.pictures.keys():
                self._probabilities[name] *= 1 - WATCH.gain  # its sensor has stopped
        self._looks += 1
        self._misses = 0 if found else self._misses + 1

    def _move_to(self, found: Sighting) -> None:
        self._hits += found.probability >= WATCH.start_probability
        self._labels.update({found.label: found.probability})
        elapsed_s = (self._moment.stamp_ns - self._sighted_ns) / 1e9
        # A box is trusted less if it is unlikely, if the last one is recent, or if it overlaps.
        trust = found.probability * min(0.5 + elapsed_s, 1) * (0.7 if self._is_touched else 1)
        share = max(trust, 0.3) if self._had_changed else 0.3
        if not overlap(self._prior, found.box):
            share = 1
        box = tuple((np.multiply(found.box, share) + np.multiply(self._prior, 1 - share)).tolist())
        travel = math.dist(centre_of(self._origin), centre_of(box))
        self._has_travelled |= travel > min(box[2:])
        error = centre_of(box) - centre_of(self._prior)
        velocity = self._follower.velocity + error / (elapsed_s + 2 * WATCH.moving_s)
        self._sighted_ns, self._looked_box, self._had_changed = self._moment.stamp_ns, box, False
        self._corrected, self.is_hidden = self._new_follower(box, velocity), False

    def _new_follower(self, box: Box, velocity: np.ndarray) -> Follower:
        weights = {
            name: max(self._probabilities.get(name, 0), _BLIND_WEIGHT) ** 2
            for name in self._moment.sensors
        }
        return Follower(self._moment, box, weights, velocity)


def _share_behind(box: Box, other: Box) -> float:
    return math.prod(intersection(box, other)[2:]) / (box[2] * box[3])
