"""From coarse guesses to one mapping that can be trusted, or the reason why there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.registration.evidence import Tiling
from fusenode.imaging.registration.fit import BROAD, SHARP, Fit, fit_tiles
from fusenode.imaging.registration.mapping import Mapping
from fusenode.imaging.registration.search import Sweep, search
from fusenode.imaging.registration.view import Views

# Each round is a canvas extent in pixels, and how many of the best guesses are refined on it.
_ROUNDS = ((96, 32), (128, 12), (192, 6), (256, 4), (256, 4))
SEARCHED_PAIRS = 3
_SAME_MAPPING = 0.03  # Of the overlap's extent.
MIN_SIGNIFICANCE = 9.5  # The best of all guesses for unrelated pictures is about 6, at worst 8.
_MIN_LEAD = 1.4
_MIN_LEAD_OVER_VARIANT = 1.15
_VARIANT = 0.08  # Of the overlap's extent.
_MIN_SPREAD = 0.22


class RegistrationError(InputError):
    """The pictures do not settle the mapping. The text says why, and what to try."""


def estimate(clip: Sequence[Views], sweeps: Sequence[Sweep], guess: Mapping) -> Fit:
    """The first mapping that the sweeps find and the evidence settles."""

    def widened(fits: list[Fit], sweep: Sweep, *guesses: Mapping) -> list[Fit]:
        found = search(clip[:SEARCHED_PAIRS], sweep, _ROUNDS[0][1])
        return _ranked(clip[0], fits + compete(clip, [*guesses, *map(Mapping, found)]))

    fits: list[Fit] = []
    for sweep in sweeps:
        fits = widened(fits, sweep, guess)
        if _objection(clip[0], fits):
            continue
        # A half-symmetric scene matches its mirror image too, which a sweep may have met first.
        fits = widened(fits, Sweep.around(clip[0], fits[0].mapping.homography))
        if not _objection(clip[0], fits):
            return polish(clip, fits[0])
    raise RegistrationError(_objection(clip[0], fits))


def compete(clip: Sequence[Views], guesses: Sequence[Mapping]) -> list[Fit]:
    """Refine the guesses from coarse to fine, dropping the weakest; the best comes first."""
    fits: list[Fit] = []
    for extent_px, count in _ROUNDS:
        frames = clip if extent_px > 128 else clip[:SEARCHED_PAIRS]
        refined = (refine(frames, guess, extent_px) for guess in guesses[:count])
        fits = _ranked(clip[0], [fit for fit in refined if fit])
        guesses = [fit.mapping for fit in fits]
    return fits


def polish(clip: Sequence[Views], fit: Fit) -> Fit:
    for _ in range(2):
        if balanced := refine(clip, fit.mapping, _ROUNDS[-1][0], BROAD):
            fit = fit._replace(mapping=balanced.mapping)
    return fit


def refine(
    clip: Sequence[Views], guess: Mapping, extent_px: float, smoothing_px: Sequence[float] = SHARP
) -> Fit | None:
    tiling = Tiling.over(clip[0], guess, extent_px)
    return fit_tiles(tiling, tiling.correlate(clip), smoothing_px) if tiling else None


def _objection(views: Views, fits: Sequence[Fit]) -> str | None:
    """Why the first of these ranked fits cannot be trusted, if it cannot."""
    if not fits or fits[0].significance < MIN_SIGNIFICANCE:
        return (
            "the two pictures share too few edges to be aligned; check that they show the same "
            "scene, then use a clip of a lit scene with more outlines, or pick point pairs"
        )
    if not all(_leads(views, fits[0], rival) for rival in fits[1:]):
        return (
            "more than one mapping fits, as with a repeating or symmetric scene; "
            "use a clip in which the rig turns slowly, or pick point pairs"
        )
    if fits[0].spread < _MIN_SPREAD:
        return (
            "the pictures match only in one spot or along one line, which leaves the rest open; "
            "use a scene with outlines all over it, or pick point pairs"
        )
    return None


def _leads(views: Views, best: Fit, rival: Fit) -> bool:
    """A rival that is a bent copy of the best scores well on the same edges, and means less."""
    overlap = views.overlap(best.mapping.homography)
    errors = overlap.errors_px(rival.mapping.homography) / overlap.extent_px
    is_variant = errors.mean() < _VARIANT and errors.min() < errors.mean() / 2
    lead = _MIN_LEAD_OVER_VARIANT if is_variant else _MIN_LEAD
    return best.significance >= lead * rival.significance


def calibrated(rig: Calibration, fit: Fit) -> Calibration:
    """Confidence is 0.5 at the least significance that is accepted, and tends to 1 above it."""
    confidence = round(1 / (1 + (MIN_SIGNIFICANCE / fit.significance) ** 4), 3)
    return replace(fit.mapping.applied_to(rig), confidence=confidence)


def _ranked(views: Views, fits: Sequence[Fit]) -> list[Fit]:
    """The fits by falling significance, less those that repeat a better one."""
    distinct: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: -fit.significance):
        overlap = views.overlap(fit.mapping.homography)
        distances = (overlap.distance(better.mapping.homography) for better in distinct)
        if not overlap.is_slight and all(distance > _SAME_MAPPING for distance in distances):
            distinct.append(fit)
    return distinct
