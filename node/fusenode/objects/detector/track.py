"""What is known about one object in a video."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fusenode.objects.boxes import Box, bounds, centre_of, intersection, overlap, padded
from fusenode.objects.detection import Detection
from fusenode.objects.detector import evidence
from fusenode.objects.detector.evidence import Sighting
from fusenode.objects.detector.finder import Look, is_cut_off
from fusenode.objects.detector.follower import Follower
from fusenode.objects.detector.labels import INANIMATE, WARM_BLOODED, family_of
from fusenode.objects.detector.moment import Moment
from fusenode.objects.detector.parameters import WATCH
from fusenode.objects.detector.planning import Request, serves, zoom_for
from fusenode.objects.tracking.tracker import Track

_TRIAL_LOOKS = 3  # a new track that is not reported yet gets this many looks at once
_BLIND_WEIGHT = 0.1  # in following, of a sensor in which the detector has not seen the object


class DetectedTrack(Track[Sighting]):
    """A look's result comes some frames late, so it is applied to the moment of the look.

    `begin_look` notes that moment. After the correction, `catch_up` follows the frames since.

    Attributes:
        has_changed: Whether its pixels have changed since it was last sighted.
    """

    def __init__(self, sighting: Sighting, moment: Moment, look: Look, threshold: float) -> None:
        self._threshold, self._moment, self._look = threshold, moment, look
        self._labels = Counter({sighting.label: sighting.probability})
        self._probabilities = dict(sighting.probabilities)
        self._origin = self._looked_box = self._prior = sighting.box
        self._sighted_ns = self._looked_ns = self._all_pictures_ns = moment.stamp_ns
        self._hits, self._misses, self._looks = 1, 0, 1
        self._has_travelled = self._had_changed = self.has_changed = False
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

    def follow(self, moment: Moment) -> None:
        if self.has_changed:
            self._follower.follow(moment)
        else:
            self._follower.stay(moment.stamp_ns)

    def report(self, moment: Moment) -> Detection | None:
        """Returns None unless it is to be reported, and mostly in view."""
        box = intersection(self.box, moment.view)
        if not self.is_reported or box[2] * box[3] < 0.4 * self.box[2] * self.box[3]:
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
        self._had_changed |= self.has_changed

    def distance(self, found: Sighting) -> float:
        """Of similar pairs, it prefers a reported track and a likely sighting."""
        if family_of(found.label) != family_of(self.label):
            return math.inf
        prior, doubt = self._prior, 0.3 * (2 - found.probability - self._is_reported)
        if (shared := overlap(prior, found.box)) >= WATCH.match_overlap:
            return 1 - shared + doubt
        jump = math.dist(centre_of(prior), centre_of(found.box)) / max(prior[2:])
        is_alike = 0.6 < found.box[3] / prior[3] < 1 / 0.6
        could_jump = self._had_changed and self.is_in_look() and jump < WATCH.max_jump
        return 1 + jump + doubt if is_alike and could_jump else math.inf

    def rules_out(self, found: Sighting) -> bool:
        """Whether a sighting that it was not given is probably a second box on this object."""
        return (
            family_of(found.label) == family_of(self.label)
            and overlap(self._prior, found.box) > 0.4
        )

    def correct(self, found: Sighting | None, stamp_ns: int) -> bool:
        if found or self.is_in_look():
            self._weigh(found)
            self._looked_ns, self._looked_box = stamp_ns, self._prior
            if found:
                self._move_to(found)
            least = self._threshold * (WATCH.keep_factor if self._is_reported else 1)
            self._is_reported = self.score >= least
        in_view = intersection(self._prior, self._moment.view)
        is_gone = self._is_missing or min(in_view[2:]) < 0.4 * min(self._prior[2:])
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
        return is_close and not is_cut_off(box, look, moment)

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
        share = min(0.3 + found.probability, 0.9 if self._had_changed else 0.4)
        box = tuple((np.multiply(found.box, share) + np.multiply(self._prior, 1 - share)).tolist())
        travel = math.dist(centre_of(self._origin), centre_of(box))
        self._has_travelled |= travel > min(box[2:])
        velocity = self._follower.velocity
        if self._follower.is_lost or overlap(self._prior, found.box) < WATCH.match_overlap:
            elapsed_s = max((self._moment.stamp_ns - self._sighted_ns) / 1e9, WATCH.moving_s)
            velocity = velocity + (centre_of(box) - centre_of(self._prior)) / elapsed_s
        self._sighted_ns, self._looked_box, self._had_changed = self._moment.stamp_ns, box, False
        self._corrected = self._new_follower(box, velocity)

    def _new_follower(self, box: Box, velocity: np.ndarray) -> Follower:
        weights = {
            name: max(self._probabilities.get(name, 0), _BLIND_WEIGHT) ** 2
            for name in self._moment.sensors
        }
        return Follower(self._moment, box, weights, velocity)
