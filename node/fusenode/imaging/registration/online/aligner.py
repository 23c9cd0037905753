"""Finds a rig's alignment while it runs, and keeps it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

from fusenode.imaging.calibration import Calibration, Size
from fusenode.imaging.registration.mapping import RadialHomography
from fusenode.imaging.registration.matching.coarse_search import SWEEPS, Sweep
from fusenode.imaging.registration.matching.estimate import (
    RegistrationError,
    calibrated,
    estimate,
    refine_and_rank,
)
from fusenode.imaging.registration.matching.tile_fit import MappingFit
from fusenode.imaging.registration.online.backoff import SearchBackoff
from fusenode.imaging.registration.online.drift_tracker import DriftTracker
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import Image, PreparedPair
from fusenode.imaging.thermal import ThermalSettings


class Aligner:
    """Finds the mapping between a running rig's cameras, and follows it if they move.

    Give it about one pair of frames a second. Each pair is checked against the present mapping,
    which takes milliseconds. If the check fails, it searches for a new mapping, which can take
    seconds. Searches that keep failing become rarer, and the old mapping stays meanwhile.

    Args:
        calibration: The mapping to start from. None means that both cameras show the same view.
        thermal: The thermal camera's palette and masks.

    Attributes:
        calibration: The present mapping. It stays None until one is needed and found.
        status: "searching", "aligned", "realigning", or "holding: " followed by the reason why the
            frames cannot be checked.
    """

    def __init__(
        self, calibration: Calibration | None = None, thermal: ThermalSettings | None = None
    ) -> None:
        self.calibration = calibration
        self.status = "searching"
        self._thermal = thermal
        self._sizes: tuple[Size, Size] | None = None
        self._tracker: DriftTracker
        self._is_trusted = calibration is not None  # The mapping was given, or confirmed once.
        self._candidate: MappingFit | None = None
        self._unconfirmed: deque[PreparedPair] = deque(maxlen=REGISTRATION.searched_pairs)
        self._backoff = SearchBackoff()
        self._last_ir_thumbnail, self._repeats = b"", 0

    def update(self, visible: Image, ir: Image) -> Calibration | None:
        """Checks one pair of frames, and updates `calibration` and `status`.

        Args:
            visible: A uint8 grey or BGR picture.
            ir: The thermal frame of the same moment, as uint16 counts or a uint8 picture.

        Returns:
            The new calibration if this pair changed it, and otherwise None.

        Raises:
            InputError: A frame has the wrong type or shape.
        """
        known = self.calibration
        lenses = (known.visible_lens, known.ir_lens) if known else (None, None)
        pair = PreparedPair.of(visible, ir, *lenses, self._thermal)
        if reason := pair.why_unusable():
            self.status = f"holding: {reason}"
            self._backoff.shorten()
            return None
        if pair.sizes != self._sizes:
            self._track(pair)

        heat, self._last_ir_thumbnail = self._last_ir_thumbnail, pair.ir.thumbnail().tobytes()
        self._repeats = self._repeats + 1 if heat == self._last_ir_thumbnail else 0
        if self._candidate and 0 < self._repeats <= REGISTRATION.max_frozen_updates:
            self.status = "holding: the IR picture is frozen"
            return None
        return self._check(pair)

    def _check(self, pair: PreparedPair) -> Calibration | None:
        """Tries the present mapping, then the last search's candidate, and then a new search."""
        candidate, self._candidate = self._candidate, None
        if self._tracker.confirms(pair):
            self._mark_aligned()
            drift = self._tracker.drift
            if drift is None or self._is_close(pair, drift):
                return None
            return self._adopt(pair, drift)
        if candidate and DriftTracker(pair, candidate.mapping).confirms(pair):
            return self._adopt(pair, candidate)

        self.status = "holding: too few shared edges" if self._is_trusted else "searching"
        self._unconfirmed.appendleft(pair)
        return self._search(pair) if self._backoff.is_due(pair) else None

    def _search(self, pair: PreparedPair) -> Calibration | None:
        if self.calibration is None and self._is_roughly_aligned(pair):
            self._mark_aligned()
            return None
        try:
            found = estimate(list(self._unconfirmed), self._sweeps(pair), self._tracker.mapping)
        except RegistrationError:
            return None
        if self._is_close(pair, found):
            self.status = "aligned"
            return None
        if not self._is_trusted:
            return self._adopt(pair, found)
        # One odd pair, such as a late IR frame during a pan, must not undo a good mapping.
        self.status, self._candidate = "realigning", found
        return None

    def _is_roughly_aligned(self, pair: PreparedPair) -> bool:
        fits = refine_and_rank([pair], [self._tracker.mapping])
        return any(
            fit.significance > REGISTRATION.nearby_significance and self._is_close(pair, fit)
            for fit in fits
        )

    def _is_close(self, pair: PreparedPair, fit: MappingFit) -> bool:
        """Returns whether the fit is so near to the present mapping that no change is needed."""
        proposed = fit.mapping.applied_to(self._calibration_for(pair))
        distance = self._tracker.overlap.distance(proposed.ir_to_visible)
        if self.calibration is None:
            return distance < (
                REGISTRATION.exact_aligned_distance
                if self._tracker.has_been_exact
                else REGISTRATION.aligned_distance
            )
        return distance < REGISTRATION.min_drift and bool(proposed.ir_lens) == bool(
            self.calibration.ir_lens
        )

    def _sweeps(self, pair: PreparedPair) -> Sequence[Sweep]:
        """Chooses what to search: the likeliest range on every second try, and the rest in turn."""
        turn, is_likeliest = divmod(self._backoff.tries, 2)
        if not is_likeliest:
            return [SWEEPS[(turn - bool(self.calibration)) % len(SWEEPS)]]
        if self.calibration:
            return [Sweep.around(pair, self._tracker.mapping.homography)]
        if turn or self._is_trusted:
            return SWEEPS[:1]
        # A still gets only this try, so search widely, unless equal sizes suggest it is aligned.
        return SWEEPS[:2] if pair.visible.size == pair.ir.size else SWEEPS

    def _adopt(self, pair: PreparedPair, fit: MappingFit) -> Calibration:
        self.calibration = calibrated(self._calibration_for(pair), fit)
        self._track(pair)
        self._mark_aligned()
        return self.calibration

    def _track(self, pair: PreparedPair) -> None:
        self._sizes = pair.sizes
        self._tracker = DriftTracker(
            pair, RadialHomography(self._calibration_for(pair).ir_to_visible)
        )
        self._candidate, self._backoff = None, SearchBackoff()
        self._unconfirmed.clear()

    def _mark_aligned(self) -> None:
        self.status, self._is_trusted, self._backoff = "aligned", True, SearchBackoff()
        self._unconfirmed.clear()

    def _calibration_for(self, pair: PreparedPair) -> Calibration:
        return (self.calibration or Calibration.stretched(*pair.sizes)).resized(*pair.sizes)
